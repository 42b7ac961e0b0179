import io
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr

import pytest

from rollbook.artifacts import staging
from rollbook.artifacts.resuming import resume_folder
from rollbook.artifacts.staging import staged
from rollbook.core.errors import RollbookError, UsageError
from tests.folders import contents


def build(target, text, **options):
    with staged(target, **options) as folder:
        (folder / text).write_text(text)


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_new_folder_replaces_the_old_one_whole(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(staging, "_exchange", lambda *_: False)
    build(tmp_path / "out", "old")
    build(tmp_path / "out", "new")
    assert set(contents(tmp_path)) == {"out/.rollbook", "out/new"}


def test_a_failed_build_leaves_the_old_folder_and_no_litter(tmp_path):
    build(tmp_path / "out", "old")
    before = contents(tmp_path)
    with pytest.raises(FileNotFoundError):
        build(tmp_path / "out", "no/such/folder")
    assert contents(tmp_path) == before


def test_a_folder_stranded_between_two_renames_comes_back(tmp_path):
    build(tmp_path / "out", "old")
    (tmp_path / ".out.staging").mkdir()
    (tmp_path / "out").rename(tmp_path / ".out.staging/old")
    with pytest.raises(FileNotFoundError):
        build(tmp_path / "out", "no/such/folder")
    assert (tmp_path / "out/old").exists()


def test_a_users_folder_is_replaced_only_by_force(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/thesis.tex").write_text("years of work")
    with pytest.raises(UsageError, match="did not write it"):
        build(tmp_path / "out", "new")
    assert (tmp_path / "out/thesis.tex").exists()
    build(tmp_path / "out", "new", force=True)
    assert (tmp_path / "out/new").exists()


def test_a_users_file_inside_an_artifact_protects_it(dataset_copy):
    (dataset_copy / "notes.txt").write_text("mine")
    with pytest.raises(UsageError, match=r"notes\.txt"):
        build(dataset_copy, "new")


def test_not_even_force_replaces_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="working directory"):
        build(tmp_path, "new", force=True)


def test_a_second_writer_is_turned_away(tmp_path):
    with staged(tmp_path / "out") as folder:
        (folder / "first").touch()
        with pytest.raises(RollbookError, match="another process"):
            build(tmp_path / "out", "second")
    assert (tmp_path / "out/first").exists()


def test_work_to_resume_outlives_a_failure_but_not_a_success_or_another_recipe(tmp_path):
    def attempt(name, error):
        with staged(tmp_path / "out") as folder:
            resume = resume_folder(folder.parent, name, keeps=False)
            found.append(len(list(resume.iterdir())))
            (resume / "state").touch()
            if error:
                raise error

    found = []
    for name in "aab":
        with pytest.raises(KeyboardInterrupt):
            attempt(name, KeyboardInterrupt)
    attempt("a", None)
    assert found == [0, 1, 0, 0]
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_job_that_waits_for_a_writer_goes_on_when_that_has_deleted_its_lock(tmp_path):
    target, scratch = tmp_path / "out", tmp_path / "scratch"
    stderr = io.StringIO()  # reading capsys empties it, which can lose another thread's line
    with redirect_stderr(stderr), ThreadPoolExecutor(1) as pool, staged(target, scratch=scratch):
        waiting = pool.submit(staging.wait_for_writer, target, scratch)
        while "waiting for it" not in stderr.getvalue():
            assert not waiting.done()
            time.sleep(0.01)
        time.sleep(0.1)  # it says so just before it starts to poll the lock
    assert waiting.result()
    assert list(scratch.iterdir()) == []
