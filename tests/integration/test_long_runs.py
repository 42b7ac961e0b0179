"""What `rollbook run` shows, and how it stops, shares out GPUs and forks the jobs of plugins."""

import json
import os
import pty
import re
import shutil
import signal
from contextlib import suppress

import pytest

from tests.extending.projects import tries
from tests.integration.project import patient_project

pytestmark = pytest.mark.slow

HASH = re.compile(r"[0-9a-f]{8}")


def test_a_failure_is_shown_once_and_a_run_ends_with_its_scores(tmp_path):
    project = patient_project(tmp_path, mine={"kind": "patient", "select": {"episodes": 1}})
    (tmp_path / "fail").touch()
    failed = project.attempt("rollbook run")
    (log,) = tmp_path.glob("logs/train/*.log")
    assert failed.returncode == 1
    for text in ("train mine seed 0 failed", "RuntimeError: the node is on fire", log.name):
        assert failed.stderr.count(text) == 1, failed.stderr
    assert len(HASH.findall(failed.stderr.replace(log.name, ""))) == 0, failed.stderr
    (tmp_path / "fail").unlink()
    done = project.attempt("rollbook run")
    jobs = [line for line in done.stderr.splitlines() if line.startswith("[")]
    assert re.fullmatch(r"\[1/5\] train mine seed 0 \(\d+ s; step 3/3, loss 0.3333, .*\)", jobs[0])
    assert (len(jobs), HASH.search(done.stderr)) == (5, None)
    assert re.search(r"^mine +success 100.0% +43.9% to 100.0% +3 +1$", done.stdout, re.M)
    assert done.stdout.endswith("\nreport: reports/index.html\n")
    assert not (tmp_path / "reports/live").exists()
    assert json.loads(project.run("rollbook run --json"))["scores"][1]["evaluation"] == "last"
    for command in ("rollbook run --verbose", "snakemake"):
        shutil.rmtree(tmp_path / "reports/summary")
        assert "localrule report:" in project.attempt(command).stderr


@pytest.mark.parametrize("whom", ["process", "group"])
def test_a_terminal_shows_a_bar_and_sigterm_gives_time_to_save(tmp_path, whom):
    project = patient_project(tmp_path, mine={"kind": "patient", "options": {"seconds_to_save": 4}})
    (tmp_path / "hold").touch()
    screen, terminal = pty.openpty()
    project.variables |= {"TERM": "xterm", "COLUMNS": "120", "NO_COLOR": "1"}
    run, shown = project.start("rollbook run", terminal), ""
    os.close(terminal)
    while not re.search(r"train mine seed 0 [━╸╺ ]+2/3, loss 0.5", shown):
        shown += os.read(screen, 2**16).decode(errors="ignore")
    (job,) = json.loads(project.run("rollbook status --json"))["running"]
    assert (job["path"], job["done"], job["total"]) == ("data/models/mine/seed-0", 2, 3)
    (os.kill if whom == "process" else os.killpg)(run.pid, signal.SIGTERM)
    with suppress(OSError):  # which ends a terminal's output
        while chunk := os.read(screen, 2**16):
            shown += chunk.decode(errors="ignore")
    assert run.wait() == 128 + signal.SIGTERM
    assert tries(tmp_path)[-1] == {"saved": 2, "signals": 1}
    assert "failed" not in shown
    assert not json.loads(project.run("rollbook status --json"))["running"]


def test_trainings_at_once_have_gpus_of_their_own(tmp_path):
    # Each waits for another, so two run at once, and notes which GPUs it may see.
    train = (
        "mkdir held-$CUDA_VISIBLE_DEVICES; touch started-{seed}; "
        "until [ $(ls started-* | wc -l) -gt 1 ]; do sleep 0.05; done; "
        "echo $CUDA_VISIBLE_DEVICES > {out}/gpu; sleep 0.5; rmdir held-$CUDA_VISIBLE_DEVICES"
    )
    entry = {"kind": "command", "train": train, "serve": "true", "seeds": [0, 1, 2]}
    project = patient_project(tmp_path, theirs=entry | {"resources": {"mem_mb": 100}})
    project.variables["CUDA_VISIBLE_DEVICES"] = "3,5"
    project.run("rollbook run data/models --cores 4 --resources cpus=4")
    given = [file.read_text() for file in tmp_path.glob("data/models/theirs/*/gpu")]
    assert (len(given), set(given)) == (3, {"3\n", "5\n"})


@pytest.mark.parametrize(
    ("top", "is_forked"),
    [("", True), ("held = tempfile.TemporaryDirectory()", False)],
)
def test_a_plugin_is_loaded_once_for_all_jobs_unless_it_holds_more_than_memory(
    tmp_path, top, is_forked
):
    project = patient_project(tmp_path, mine={"kind": "dice", "seeds": [0, 1]})
    (tmp_path / "workflow/plugins/dice.py").write_text(
        "import os, random, sys, tempfile, rollbook\n"
        f"{top}\n"
        "random.seed(7)\n"
        "LOADER, IS_FIRST = os.getpid(), 'torch' not in sys.modules\n"
        "def train(datasets, out, options, seed):\n"
        "    drawn = f'{random.random():.3f} {LOADER != os.getpid()} {IS_FIRST}'\n"
        "    (out / 'drawn').write_text(drawn)\n"
        "rollbook.register_agent('dice', train, print)\n"
    )
    project.run("rollbook run data/models")
    drawn = [file.read_text() for file in tmp_path.glob("data/models/mine/*/drawn")]
    assert drawn == [f"0.324 {is_forked} True"] * 2
