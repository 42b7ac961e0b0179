from pathlib import Path

import pytest

import rollbook
from rollbook.core.documents import read_yaml
from rollbook.project.building import build_artifact
from rollbook.project.folders import TARGETS
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.project.snakemake import Workflow
from rollbook.project.status import status
from tests.buffers import pusht_buffer
from tests.folders import REPOSITORY, array, contents

PARAMS = """
tasks: [handle-press-v3]
collect: {episodes: 3, noise: {share: 0.5}}
render: {cameras: [corner4]}
agents: {bc: {steps: 5}}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def project(text=PARAMS):
        Path("params.yaml").write_text(text)
        return Workflow(Path("params.yaml"))

    return project


def build(workflow, *stages):
    for stage in stages:
        job = next(job for job in workflow.plan.jobs.values() if job.stage.name == stage)
        build_artifact(workflow.plan, job.artifact.manifest, workers=1)


def changed_stages(before, after):
    old = {job.artifact for job in before.plan.jobs.values()}
    return [job.stage.name for job in after.plan.jobs.values() if job.artifact not in old]


def test_a_camera_change_collects_and_trains_nothing(project):
    after = project(PARAMS.replace("corner4", "topview"))
    assert changed_stages(project(), after) == [
        "render",
        "validate",
        "export",
        "data_page",
        "report",
    ]


def test_a_camera_change_retrains_a_policy_from_pixels_and_a_device_does_not(project):
    text = PARAMS.replace("steps: 5", "inputs: pixels, device: auto")
    assert "train" in changed_stages(project(text), project(text.replace("corner4", "topview")))
    assert changed_stages(project(text), project(text.replace("auto", "cpu"))) == []


def test_a_further_evaluation_takes_what_it_leaves_from_the_first(project):
    more = "evaluate: {episodes: 7, seed: 1}, more_evaluations: {again: {seed: 2}}"
    job = project(PARAMS.replace("steps: 5", more)).plan.jobs[
        Path("data/evaluations/bc/seed-0-again")
    ]
    assert job.params["config"] == rollbook.EvaluateConfig(episodes=7, seed=2)


def test_held_out_instructions_reach_no_episode(project):
    def instructions(hold_out):
        text = PARAMS.replace("episodes: 3", f"instructions: {{hold_out: {hold_out}}}")
        return next(iter(project(text).plan.jobs.values())).params["instructions"]

    assert instructions(2) == instructions(0)[:-2]
    with pytest.raises(rollbook.UsageError, match="none of its 6 instructions"):
        instructions(6)


def test_spelling_out_a_default_changes_no_key(project):
    assert changed_stages(project(), project(PARAMS + "validate: {tolerance: 1e-5}")) == []


def test_keys_follow_the_wordings_and_not_their_file(project):
    def with_file(name, text):
        Path(name).write_text(f'[{{"env": "handle-press-v3", "description": "{text}"}}]')
        return project(PARAMS.replace("episodes: 3", f"instructions: {{file: {name}}}"))

    first = with_file("a.json", "press")
    assert changed_stages(first, with_file("b.json", "press")) == []
    assert "collect" in changed_stages(first, with_file("a.json", "push"))


def test_an_outside_dataset_is_keyed_by_its_content(project):
    pusht_buffer(Path("push.zarr"))
    text = PARAMS + "sources: {push: push.zarr}"
    before = project(text)
    Path("push.zarr/data/action/0.0").touch()
    assert changed_stages(before, project(text)) == []
    array(Path("push.zarr"), "data/action")[0] = 1
    assert changed_stages(before, project(text)) == ["validate", "export", "data_page", "report"]
    with pytest.raises(rollbook.DataError, match="changed during the run"):
        before.plan.jobs[Path("data/validation/sources/push")].run()


def test_a_format_is_rebuilt_only_for_its_own_parameters(project):
    text = PARAMS + "export: {formats: [rlds, lerobot, zarr], merged: [rlds], video_crf: 18}"
    assert changed_stages(project(text), project(text.replace("18", "20"))) == ["export"]


def test_the_workflow_writes_what_the_command_writes(project, episodes):
    build(project(), "collect")
    assert contents(Path("data/episodes/handle-press-v3.zarr")) == contents(episodes)


def test_a_job_refuses_a_key_that_no_longer_matches(project):
    manifest = Path(project().manifests("datasets")[0])
    with pytest.raises(rollbook.UsageError, match="start the run again"):
        build_artifact(
            project(PARAMS.replace("episodes: 3", "episodes: 4")).plan, manifest, workers=1
        )


def test_data_that_changed_after_its_validation_is_not_read(project):
    workflow = project()
    build(workflow, "collect", "validate")
    array(Path("data/episodes/handle-press-v3.zarr"), "data/action")[0] = 0
    with pytest.raises(rollbook.DataError, match="changed after it was written"):
        build(workflow, "train")


@pytest.mark.parametrize("params", ["params.yaml", "workflow/presets/atari_10m.yaml"])
def test_every_job_asks_for_memory_and_a_replay_memory_counts(params):
    plan = Plan(load_params(REPOSITORY / params))
    most = max(job.stage.cost(job).memory_mb for job in plan.jobs.values())
    assert (most > 7000) == ("10m" in params)


def test_status_says_what_is_stale_and_why(project):
    build(project(), "collect", "validate")
    assert [each.state for each in status(project().plan)[:3]] == ["fresh", "fresh", "missing"]
    collect, validate, *_ = status(project(PARAMS.replace("episodes: 3", "episodes: 4")).plan)
    assert (collect.state, collect.reasons) == ("stale", ["episodes: 3 -> 4"])
    assert validate.reasons == [f"upstream changed: {collect.path}"]


@pytest.mark.parametrize("params", ["params.yaml", "workflow/presets/mt10.yaml"])
def test_dvc_yaml_matches_the_workflow(params):
    stages = read_yaml(REPOSITORY / "dvc.yaml")["stages"]
    plan = Plan(load_params(REPOSITORY / params))
    assert list(stages) == list(TARGETS)
    assert sum(len(plan.under(target)) for target in TARGETS) == len(plan.jobs)
    for target, stage in stages.items():
        assert f"snakemake {target}" in stage["cmd"]
        outs = {
            path: flags
            for out in stage["outs"]
            if ".watched" not in str(out)
            for path, flags in out.items()
        }
        folders = [Path(out) for out in outs if out != "reports/index.html"]
        assert folders == list(TARGETS[target])
        assert all(flags == {"persist": True} for flags in outs.values())
        known = [*outs, *stage.get("deps", [])]
        for needed in (artifact for job in plan.under(target) for artifact in job.upstream):
            assert any(map(needed.path.is_relative_to, known))
    assert stages["reports"]["metrics"] == [{"reports/metrics.json": {"persist": True}}]
