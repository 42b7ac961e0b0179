"""The workflow and the commands on plain paths give the same keys and the same bytes."""

import shlex
from contextlib import chdir
from pathlib import Path

import pytest
from typer.testing import CliRunner

import rollbook
from rollbook.cli.app import app
from rollbook.core.registry import STAGES
from tests.pipeline.running import run
from tests.suites.robosuite.demos import write_demos

pytestmark = pytest.mark.slow

PARAMS = """
tasks: [handle-press-v3]
collect: {episodes: 3}
render: {size: 16, cameras: [corner4]}
export: {formats: [rlds, hdf5], for: [diffusion_policy]}
overrides:
  handle-press-v3:
    export: {for: {diffusion_policy: {render: {size: 16}}}}
sources:
  copy: {path: copy, export: {formats: [zarr], for: null}}
  people: {path: demo.hdf5, simulate: {mode: states}, export: {formats: [], for: null}}
datasets:
  short:
    from: [copy]
    exclude: [1]
    transforms: [trim_idle]
    export: {formats: []}
  more: {from: [handle-press-v3], generate: {episodes: 1}, export: {formats: [], for: null}}
report: {episodes: 0}
agents:
  cloned:
    steps: 5
    width: 8
    evaluate: {episodes: 1, videos: 0}
    record: {episodes: 1}
  unplayed: {steps: 5, width: 8, data: {from: [copy]}}
  game:
    kind: dqn
    env: {max_frames: 100}
    steps: 16
    num_envs: 2
    capacity: 50
    evaluate: {episodes: 1, videos: 0}
    record: {episodes: 1, max_steps: 5}
  meta:
    kind: maml
    env: {horizon: 3}
    hidden_sizes: [4]
    iterations: 1
    meta_batch_size: 2
    episodes: 2
    evaluate: {batches: 1, meta_batch_size: 2}
"""
EPISODES, FRAMES = "data/episodes/handle-press-v3.zarr", "data/datasets/handle-press-v3.zarr"
COMMANDS = {
    EPISODES: "collect handle-press-v3 --episodes 3",
    FRAMES: f"render {EPISODES} --size 16 --cameras corner4",
    "data/validation/episodes/handle-press-v3": f"validate {EPISODES}",
    "data/validation/datasets/handle-press-v3": f"validate {FRAMES}",
    "data/validation/sources/copy": "validate copy",
    "data/episodes/simulated/people.zarr": "simulate demo.hdf5",
    "data/episodes/generated/more.zarr": f"generate {EPISODES} --episodes 1",
    "data/datasets/derived/short.zarr": "derive copy --exclude 1 --transforms trim_idle",
    "data/replay/handle-press-v3": f"export {EPISODES} --format yarr",
    "data/rlds/handle_press_v3": f"export {FRAMES}",
    "data/exports/hdf5/handle_press_v3": f"export {FRAMES} --format hdf5",
    "data/zarr/copy.zarr": "export copy --format zarr",
    "data/exports/for_diffusion_policy/handle_press_v3": "export --for diffusion_policy "
    "data/datasets/handle-press-v3-for-diffusion_policy.zarr",
    "data/models/cloned/seed-0": f"train bc {EPISODES} --steps 5 --width 8",
    "data/models/unplayed/seed-0": "train bc copy --steps 5 --width 8",
    "data/models/game/seed-0": "train dqn --max-frames 100 --steps 16 --num-envs 2 --capacity 50",
    "data/models/meta/seed-0": "train maml --horizon 3 --hidden-sizes 4 --iterations 1 "
    "--meta-batch-size 2 --episodes 2",
    "data/evaluations/cloned/seed-0": "evaluate data/models/cloned/seed-0 --episodes 1 --videos 0",
    "data/evaluations/unplayed/seed-0": "evaluate data/models/unplayed/seed-0 --data copy "
    "--held-out",
    "data/evaluations/game/seed-0": "evaluate data/models/game/seed-0 --episodes 1 --videos 0",
    "data/evaluations/meta/seed-0": "evaluate data/models/meta/seed-0 --episodes 2",
    "data/recordings/cloned/seed-0/tasks/handle-press-v3/episodes.zarr": "record "
    "data/models/cloned/seed-0 --episodes 1",
    "data/recordings/game/seed-0/episodes.zarr": "record data/models/game/seed-0 --episodes 1 "
    "--max-steps 5",
}
# No project runs the first, and no command the second: pages there link to each other.
ONLY_ON_PATHS = {"unpack", "write", "repair", "evaluate_policy", "rollouts_of_policy"}
ONLY_IN_PROJECTS = {"last_round", "data_page", "unchecked_page", "page", "report"}


@pytest.fixture(scope="module")
def project(tmp_path_factory, dataset):
    root = tmp_path_factory.mktemp("one_planner")
    with chdir(root):
        recorded = [
            rollbook.Episode({"state": each.observations["state"]}, each.action, each.frames)
            for each in rollbook.Store(dataset).episodes()
        ]
        rollbook.write_dataset(recorded, "copy", "hdf5")
        write_demos("demo.hdf5", steps=5)
        return root, run(PARAMS)


@pytest.mark.parametrize("artifact", COMMANDS)
def test_a_command_gives_the_key_and_the_bytes_of_the_workflow(project, artifact, tmp_path):
    with chdir(project[0]):
        out = tmp_path / "out"
        result = CliRunner().invoke(app, [*shlex.split(COMMANDS[artifact]), "--out", str(out)])
        assert result.exit_code == 0, result.exception
        (by_hand,) = out.rglob("manifest-*.json")
        ours, theirs = map(rollbook.read_manifest, (by_hand.parent, artifact))
    assert (ours.params, ours.inputs) == (theirs.params, theirs.inputs)
    assert (ours.key, ours.files) == (theirs.key, theirs.files)


def test_every_stage_is_compared(project):
    compared = {project[1].jobs[Path(artifact)].stage.name for artifact in COMMANDS}
    built_in = {name for name in STAGES.all() if not STAGES.source_of(name)}
    assert compared == built_in - ONLY_ON_PATHS - ONLY_IN_PROJECTS
