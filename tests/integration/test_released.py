"""What users wrote against a release, and what they stored with it, still works."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

import rollbook
from tests.folders import REPOSITORY, array, contents
from tests.integration.project import Project

pytestmark = pytest.mark.slow

FIRST, LATEST = RELEASES = ["5e7625c", "a01b399"]
TASK = "handle-press-v3"
FAMILIES = """\
import gymnasium as gym
import numpy as np


class Line(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def sample_tasks(self, count):
        return [{"goal": goal} for goal in self.np_random.uniform(-1, 1, count)]

    def reset_task(self, task):
        self.goal = task["goal"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return action, -abs(action[0] - self.goal), False, False, {}


gym.register("Line-v0", Line, max_episode_steps=3)
"""
BUILD = """\
from rollbook.pipeline.params import load_params
from rollbook.pipeline.plan import Plan
for job in Plan(load_params()).jobs.values():
    job.run()
"""
BUILD_MORE = """\
import rollbook
store = "data/episodes/handle-press-v3.zarr"
for way in ("jpeg", "on_demand"):
    rollbook.render(store, f"more/{way}", rollbook.RenderConfig(size=32, frames=way))
rollbook.export_dataset(store, "more/packed", "yarr", replay=rollbook.ReplayConfig(packed=True))
"""
# What CHANGELOG.md gives an upgrade step for.
REMOVED = re.compile(
    r"wordings|takes --field$|record takes --tasks|(takes|without) families|"
    r"^Episode .* (rand_vec|attempt|noisy)\b|^PixelConfig.*(window|chunk|execute)|"
    r"^Task .*layout|^(Episode|Task) takes \w+ \(\d+\)"
)
# Members and names of positional arguments that no manual has shown.
UNDOCUMENTED = re.compile(
    r"has (sight|numbers|game|restores|simulators|check_is_built_in)$|takes (family|env_id)$"
)
ACT = """\
import rollbook
episode = rollbook.Store("data/datasets/handle-press-v3.zarr").episode(0)
policy = rollbook.load_policy("data/models/pixels/seed-0")
policy.reset("handle-press-v3")
seen = {name: each[:4] for name, each in episode.frames.items()}
print(policy.act(seen | {"state": episode.observations["state"][:4]}).tolist())
"""


class Released(Project):
    @property
    def environment(self):
        return super().environment | {"PYTHONPATH": str(self.root.parent / "installed")}


@pytest.fixture(scope="module", params=RELEASES)
def old(request, tmp_path_factory):
    """A project that the release set up and built."""
    base = tmp_path_factory.mktemp("released")
    git = ["git", "-C", REPOSITORY, "archive", "--output", base / "source.tar", request.param]
    subprocess.run(git, check=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
    subprocess.run([*pip, base / "installed", base / "source.tar"], check=True)
    (base / "project").mkdir()
    project = Released(base / "project")
    assert str(base) in project.run("python -c 'import rollbook; print(rollbook.__file__)'")
    project.run("python -m rollbook init .")
    text = subprocess.check_output(["git", "show", f"{LATEST}:tests/tiny.yaml"], cwd=REPOSITORY)
    text = text.decode().replace(", hdf5, minari", "") if request.param == FIRST else text.decode()
    own = text.replace("env: {horizon: 10}", "env: {family: Line-v0}")
    (project.root / "params.yaml").write_text(own)
    (project.root / "workflow/families.py").write_text(FAMILIES)
    project.run(f"python -c {shlex.quote(BUILD)}")
    project.release = request.param
    if request.param == LATEST:
        project.run(f"python -c {shlex.quote(BUILD_MORE)}")
    return project


@pytest.fixture(scope="module")
def upgraded(old):
    """The same project after the steps of CHANGELOG.md, and a run on today's code."""
    project = Project(shutil.copytree(old.root, old.root.with_name("upgraded")))
    assert "rollbook init . --force" in project.attempt("rollbook run").stderr
    project.run("rollbook init . --force")
    project.run("mv workflow/families.py workflow/plugins/")
    project.edit("params.yaml", "val_share:", "expose_privileged: true, val_share:")
    project.edit("params.yaml", "wordings", "instruction_set")
    project.edit("params.yaml", ", chunk: 50, execute: 50}", "}\n    chunk: 50\n    execute: 50")
    assert f"collect/{TASK}" in project.jobs_run_by("rollbook run")
    return project


def assert_only_gains_columns(before, after):
    for old, new in zip(before.splitlines(), after.splitlines(), strict=True):
        assert (new + b",").startswith(old + b",")


def assert_same_scores(before, after):
    """An interval of no width has since become none, and one is cut to the possible scores."""
    for key, value in before.items():
        if isinstance(value, dict):
            assert_same_scores(value, after[key])
        elif key in ("ci_low", "ci_high") and before["ci_low"] == before["ci_high"]:
            assert after[key] is None
        elif key == "ci_high":
            assert after[key] == min(value, after.get("highest_possible", value))
        elif key == "ci_low":
            assert after[key] == max(value, after.get("lowest_possible", value))
        else:
            assert after[key] == value


def assert_look_alike(before, after):
    """The renderer's version has risen since, so its pictures agree to 35 dB and not to the bit."""
    assert np.mean((before - after.astype(float)) ** 2) < 255**2 / 10**3.5


def without_pictures(values):
    return {key: each for key, each in values.items() if "observation.images" not in key}


def test_every_name_argument_flag_and_key_is_still_there(old):
    script = f"python {shlex.quote(str(REPOSITORY / 'tests/integration/surface.py'))}"
    before, now = (set(each.run(script).splitlines()) for each in (old, Project(old.root)))
    assert len(before) > 900
    lost = [
        fact for fact in before - now if not (REMOVED.search(fact) or UNDOCUMENTED.search(fact))
    ]
    assert not lost, "; ".join(lost)


def test_every_artifact_is_whole_and_every_store_is_proven(old):
    manifests = [
        each
        for folder in ("data", "reports")
        for each in (old.root / folder).rglob("manifest-*.json")
    ]
    assert len(manifests) > 25
    for manifest in manifests:
        report = rollbook.validate(manifest.parent)
        assert (report.ok, report.checks["digests"]) == (True, "passed"), manifest
        if manifest.parent.suffix == ".zarr":
            assert report.checks["resimulation"] == "passed"
        assert rollbook.lineage(manifest)["artifacts"]


def test_its_stores_feed_todays_stages(old, tmp_path):
    rollbook.render(
        old.root / f"data/episodes/{TASK}.zarr", tmp_path / "drawn", rollbook.RenderConfig(size=32)
    )
    stored, drawn = map(
        rollbook.Store, (old.root / f"data/datasets/{TASK}.zarr", tmp_path / "drawn")
    )
    assert stored.features == drawn.features
    assert_look_alike(stored.frames(2, "corner4"), drawn.frames(2, "corner4"))
    rollbook.export_dataset(stored.path, tmp_path / "zarr", "zarr")
    assert rollbook.validate(tmp_path / "zarr").checks["resimulation"] == "passed"
    for name in ("rlds/handle_press_v3", "lerobot/handle_press_v3", "zarr/handle_press_v3.zarr"):
        config = rollbook.LoaderConfig(batch_size=2, observations=("state",), split="all")
        batch = next(iter(rollbook.Loader([old.root / "data" / name], config)))
        assert batch["observations"]["state"].shape == (2, 1, 39)
    assert rollbook.inspect(old.root / f"data/replay/{TASK}")["demos"] == 3


@pytest.mark.parametrize("agent", ["state", "pixels", "game", "meta"])
def test_its_checkpoints_load_and_score_as_they_did(old, agent, tmp_path):
    model, scored = (old.root / f"data/{each}/{agent}/seed-0" for each in ("models", "evaluations"))
    then = rollbook.read_manifest(scored)
    assert rollbook.load_policy(model).act
    if agent == "meta":
        test = rollbook.MetaTestConfig(**then.params["config"])
        script = (
            f"python -m rollbook meta-test --policy {model} --families workflow/families.py --json"
        )
        sizes = f"--num-batches {test.batches} --meta-batch-size {test.meta_batch_size}"
        found = Project(old.root).run(
            f"{script} {sizes} --num-workers 1 --output {tmp_path / 'r.npz'}"
        )
        assert_same_scores(then.summary["steps"], json.loads(found)["steps"])
    else:
        settings = dict(then.params["config"])
        config = rollbook.EvaluateConfig(instruction_set=settings.pop("wordings"), **settings)
        assert_same_scores(then.summary, rollbook.evaluate(model, config, out=tmp_path))
        if (
            agent != "pixels"
        ):  # whose rewards follow the pictures; the next test holds it to the bit
            assert_only_gains_columns(
                *((each / "episodes.csv").read_bytes() for each in (scored, tmp_path))
            )


def test_its_policy_from_pixels_gives_the_same_actions_for_the_same_frames(old):
    then, now = (each.run(f"python -c {shlex.quote(ACT)}") for each in (old, Project(old.root)))
    assert then == now


def test_its_upgraded_project_rebuilds_once_and_to_the_same_values(old, upgraded):
    assert upgraded.jobs_run_by("snakemake") == set()
    before, after = (contents(each.root / "data") for each in (old, upgraded))
    # These describe the values, and say more than they did.
    descriptions = (
        ".rollbook",
        ".zattrs",
        "checkpoint.json",
        "features.json",
        "info.json",
        "report.json",
        "rollbook.json",
        "scores.json",
        "tested.json",
        ".hdf5",
    )
    copies = [f"{each}/{TASK.replace('-', '_')}" for each in ("rlds", "lerobot")]
    copies += [f"datasets/{TASK}.zarr", f"zarr/{TASK.replace('-', '_')}.zarr"]
    if old.release == LATEST:
        copies += [f"exports/{each}/{TASK.replace('-', '_')}" for each in ("hdf5", "minari")]
    for folder in copies:
        was, now = (rollbook.open_dataset(p.root / "data" / folder) for p in (old, upgraded))
        for one, other in zip(was.episodes(), now.episodes(), strict=True):
            np.testing.assert_equal(*([e.per_action, dict(e.observations)] for e in (one, other)))
            for camera, frames in one.frames.items():
                assert_look_alike(frames, other.frames[camera])
    for name, content in before.items():
        is_drawn = re.search("corner4|gripperPOV|/pixels/|^rlds/.*(tfrecord|dataset_info)", name)
        if is_drawn or name.endswith((".mp4", ".jpg")):  # or a video, which is now larger
            assert name in after or "manifest-" in name
        elif name.endswith(".safetensors"):
            np.testing.assert_equal(*(load_file(p.root / "data" / name) for p in (old, upgraded)))
        elif name.endswith("episodes.csv"):
            assert_only_gains_columns(content, after[name])
        elif name.endswith(".parquet"):
            was, now = (pq.read_table(p.root / "data" / name).to_pydict() for p in (old, upgraded))
            now["__index_level_0__"] = now.get("task")  # LeRobot has since named that index
            assert without_pictures(was) == {key: now[key] for key in without_pictures(was)}, name
        elif (
            name.startswith("recordings") and "/rlds/" in name
        ):  # it now says if a game was cut off
            was, now = (
                rollbook.open_dataset((p.root / "data" / name).parent).episode(0)
                for p in (old, upgraded)
            )
            np.testing.assert_equal(*([e.per_action, dict(e.frames), e.flags] for e in (was, now)))
        elif name.endswith("meta/stats.json"):
            assert without_pictures(json.loads(content)) == without_pictures(
                json.loads(after[name])
            )
        elif "/screen/" in name:  # which now has zarr's delta filter
            store, _, place = name.partition(".zarr/")
            stores = (p.root / "data" / f"{store}.zarr" for p in (old, upgraded))
            np.testing.assert_equal(*(array(s, f"{place.split('/')[0]}/screen")[:] for s in stores))
        elif name.startswith(f"replay/{TASK}"):
            continue  # it has the new rule's keyframes; see below
        elif "manifest-" not in name and not name.endswith(descriptions):
            assert after[name] == content, name


def test_what_the_latest_release_first_wrote_opens_whole(old):
    if old.release == FIRST:
        assert not (old.root / "more").exists()
        return
    stored = rollbook.Store(old.root / f"data/datasets/{TASK}.zarr")
    names = [f"data/exports/{each}/handle_press_v3" for each in ("hdf5", "minari")]
    for name in (*names, "more/jpeg", "more/on_demand"):
        assert rollbook.validate(old.root / name).ok
        opened = rollbook.open_dataset(old.root / name)
        for ours, theirs in zip(stored.episodes(), opened.episodes(), strict=True):
            np.testing.assert_equal(ours.action, theirs.action)
            error = ours.frames["corner4"].astype(float) - theirs.frames["corner4"]
            assert np.abs(error).mean() <= (8 if name.endswith("jpeg") else 0)
    assert rollbook.inspect(old.root / "more/packed")["demos"] == 3


def test_its_rule_for_keyframes_still_gives_its_records(old, tmp_path):
    folder = old.root / f"data/replay/{TASK}"
    config = rollbook.ReplayConfig(
        **{"keyframes": "commands"} | rollbook.read_manifest(folder).params["config"]
    )
    rollbook.export_dataset(
        old.root / f"data/datasets/{TASK}.zarr", tmp_path, "yarr", replay=config
    )
    before, after = (
        {each.name: each.read_bytes() for each in path.glob("*.replay")}
        for path in (folder, tmp_path)
    )
    assert before
    assert before == after
