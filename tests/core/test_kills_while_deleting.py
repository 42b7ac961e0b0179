"""Whenever a kill falls into a deletion or a move, it leaves no half folder that looks whole."""

import itertools
import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from rollbook.artifacts.resuming import JOURNAL, resume_folder
from rollbook.artifacts.staging import staged
from rollbook.project import prune
from tests.folders import contents

OUT = Path("data/agents/bc")
FILES = {"snapshot": b"1", "out/weights": b"2", "out/steps/1/weights": b"3"}


@pytest.fixture
def killed_at_each_change(tmp_path, monkeypatch):
    """Prepare a folder, kill `action` at its first deletion or rename, then at its second, ..."""

    def die_at(number, action):
        changes = itertools.count()

        def watch(event, _):
            if event in ("os.remove", "os.rmdir", "os.rename") and next(changes) == number:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(watch)
        action()

    def kills(prepare, action):
        for number in itertools.count():
            (tmp_path / str(number)).mkdir()
            monkeypatch.chdir(tmp_path / str(number))
            prepare()
            process = multiprocessing.get_context("fork").Process(
                target=die_at, args=(number, action)
            )
            process.start()
            process.join()
            if process.exitcode == 0:
                assert number > len(FILES)
                return
            assert process.exitcode == -signal.SIGKILL
            yield

    return kills


def fill(folder):
    for name, content in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def interrupted_try():
    with suppress(KeyboardInterrupt), staged(OUT, scratch=prune.SCRATCH) as folder:
        fill(resume_folder(folder.parent, "first", keeps=False))
        (folder.parent / JOURNAL).touch()
        raise KeyboardInterrupt


def finish(name, keeps=False):
    """Run a job to its end. Give the work that it found, and whether that had its journal."""
    with staged(OUT, scratch=prune.SCRATCH) as folder:
        found = contents(resume_folder(folder.parent, name, keeps=keeps))
        has_journal = (folder.parent / JOURNAL).exists()
        fill(folder)
    return found, has_journal


def prune_unfinished():
    (work,) = prune.SCRATCH.iterdir()
    prune.delete(prune.Leftover(work, 0, ""))


@pytest.mark.parametrize(
    "action",
    [lambda: finish("first"), lambda: finish("second"), prune_unfinished],
    ids=["the job ends", "another job replaces it", "it is pruned"],
)
def test_a_job_resumes_all_of_an_earlier_try_or_nothing(killed_at_each_change, action):
    outcomes = [finish("first") for _ in killed_at_each_change(interrupted_try, action)]
    assert (FILES, True) in outcomes
    assert [each for each in outcomes if each[0] and each != (FILES, True)] == []


def test_work_that_is_set_aside_comes_back_with_its_journal(killed_at_each_change):
    def go_there_and_back():
        with suppress(KeyboardInterrupt), staged(OUT, scratch=prune.SCRATCH) as folder:
            for name in ("second", "first"):
                resume_folder(folder.parent, name, keeps=True)
            raise KeyboardInterrupt

    for _ in killed_at_each_change(interrupted_try, go_there_and_back):
        assert finish("first", keeps=True) == (FILES, True)


def test_a_pruned_artifact_is_whole_or_gone(killed_at_each_change):
    def prune_artifact():
        prune.delete(prune.Leftover(OUT, 0, ""))

    for _ in killed_at_each_change(lambda: finish("first"), prune_artifact):
        assert not OUT.exists() or contents(OUT).keys() == {".rollbook", *FILES}
        assert list(OUT.parent.glob("*")) in ([OUT], [])
