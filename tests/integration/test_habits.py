"""What users of Snakemake and DVC expect to work."""

import json
import shutil
import signal
import time

import pytest

import rollbook
from tests.buffers import pusht_buffer
from tests.extending.conftest import LAB
from tests.folders import array
from tests.integration.project import Project

pytestmark = pytest.mark.slow

SLIDE = """\
tasks: [slide]
collect: {episodes: 2}
render: {cameras: []}
replay: {enabled: false}
export: {formats: []}
report: {episodes: 0}
"""


def with_plugin(root, params):
    project = Project.create(root, params)
    shutil.copy(LAB, root / "workflow/plugins")
    return project


def test_a_name_or_a_folder_builds_that_one_thing(project):
    for folder in ("rlds", "replay", "evaluations"):
        shutil.rmtree(project.root / "data" / folder)
    assert project.jobs_run_by("snakemake data/rlds/coffee_button_v3/") == {
        "export/coffee_button_v3"
    }
    assert project.jobs_run_by("rollbook run handle-press-v3") == {
        "export/handle_press_v3",
        "replay/handle-press-v3",
    }
    assert project.jobs_run_by("snakemake bc") == {"evaluate/bc-0"}
    assert "did you mean 'handle-press-v3'" in project.attempt("rollbook run handle-pres").stderr


@pytest.mark.parametrize("command", ["snakemake", "rollbook run"])
def test_a_file_that_is_cut_short_builds_its_artifact_alone(project, command):
    before = project.artifacts()
    (project.root / "data/episodes/handle-press-v3.zarr/data/state/0/0").write_bytes(b"cut")
    assert "rule collect" in project.run(f"{command} -n")
    assert project.jobs_run_by(command) == {"collect/handle-press-v3"}
    assert project.artifacts() == before


def test_config_and_several_files_reach_the_jobs_and_a_users_rule_follows_its_artifact(tmp_path):
    def episodes_after(options):
        project.run(f"snakemake results/slide.json {options}")
        return json.loads((tmp_path / "results/slide.json").read_text())["episodes"]

    project = with_plugin(tmp_path, SLIDE)
    project.edit(
        "Snakefile", "rollbook.RULES", 'rollbook.RULES\ninclude: "workflow/examples/lengths.smk"'
    )
    (tmp_path / "more.yaml").write_text("collect: {episodes: 3, seed: 1}")
    assert episodes_after("") == 2
    assert "Nothing to be done" in project.attempt("snakemake results/slide.json").stderr
    both = "--configfile params.yaml more.yaml --config 'collect={episodes: 4}' episodes_per_job=9"
    assert episodes_after(both) == 4
    assert rollbook.Store(tmp_path / "data/episodes/slide.zarr").attributes["seed_base"] == 1
    dotted = "--params params.yaml more.yaml --config collect.episodes=4"
    for options, state in {both: "fresh", dotted: "fresh", "": "stale"}.items():
        assert (
            json.loads(project.run(f"rollbook status --json {options}"))["artifacts"][0]["state"]
            == state
        )
    assert project.jobs_run_by(f"rollbook run data/episodes {dotted}") == set()
    assert episodes_after("") == 2


def test_dvc_status_is_true_and_an_experiment_finds_an_untracked_source(tmp_path):
    def changed():
        return set(json.loads(project.run("dvc status --json")))

    project = with_plugin(tmp_path / "project", SLIDE + "sources: {push: downloads/push}\n")
    project.commit()
    pusht_buffer(source := project.root / "downloads/push")
    (source / "data").rename(tmp_path / "elsewhere")
    (source / "data").symlink_to(tmp_path / "elsewhere")
    project.run("dvc repro")
    project.run("dvc status -q")
    array(tmp_path / "elsewhere", "action")[0] = 7
    assert "datasets" in changed()
    assert project.jobs_run_by("dvc repro") == {
        "validate/sources/push",
        "data_page/sources/push",
        "report",
    }
    assert changed() == set()
    for file, old, new in [
        ("workflow/plugins/lab.py", "0.05 *", "0.06 *"),
        ("params.yaml", "s: 2", "s: 3"),
    ]:
        project.edit(file, old, new)
        assert "datasets" in changed()
        project.edit(file, new, old)
    project.run("git add dvc.lock .watched")
    project.run("git commit --message built")
    project.run("dvc exp run --temp --name more -S collect.episodes=3")
    shown = json.loads(project.run("dvc metrics diff HEAD more --json"))["reports/metrics.json"]
    assert shown["tasks.slide.episodes"]["new"] == 3
    assert "downloads" not in project.run(
        "git ls-tree --name-only -r " + project.run("dvc exp list --sha-only").split()[-1]
    )


@pytest.mark.parametrize("command", ["snakemake", "rollbook run"])
def test_sigterm_ends_the_job_and_the_next_run_goes_on(tmp_path, command):
    project = with_plugin(tmp_path, SLIDE.replace("episodes: 2", "episodes: 40"))
    # While the file is there, a step takes so long that the job cannot end by itself.
    slow = "        __import__('time').sleep(0.2 * __import__('os').path.exists('slow'))\n"
    project.edit("workflow/plugins/lab.py", "        miss = np", slow + "        miss = np")
    (tmp_path / "slow").touch()
    with (tmp_path / "log").open("w") as output:
        run = project.start(f"{command} data/episodes", output)
    while not list(tmp_path.glob("data/.staging/*/resume-*/finished")):
        assert run.poll() is None
        time.sleep(0.05)
    run.send_signal(signal.SIGTERM)
    assert run.wait() != 0
    assert not (tmp_path / "data/episodes/slide.zarr").exists()
    (tmp_path / "slow").unlink()
    project.run(f"{command} data/episodes")
    assert "finished episodes" in next(tmp_path.glob("logs/collect/*")).read_text()
