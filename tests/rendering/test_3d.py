"""Depth, segmentation, clouds, placed cameras and looks, from a store to a policy."""

import json
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import maximum_filter, minimum_filter

import rollbook
from rollbook.rendering.config import Points
from rollbook.rendering.cpu.points import Scan, point_cloud
from rollbook.sim.cameras import Cameras
from rollbook.suites.metaworld.simulator import MetaWorld
from tests.comparing import FORMATS, convert
from tests.folders import contents
from tests.pipeline.running import run

ALL = "rgb,depth,segmentation,points"
BOX = [[-0.6, 0.2, 0.005], [0.6, 1.1, 0.6]]
CAMERAS = [
    "corner4",
    "gripperPOV",
    {"name": "corner2", "position": [0.75, 0.075, 0.7]},
    {
        "name": "side",
        "position": [0.5, 1, 0.3],
        "target": [0, 0.6, 0],
        "fovy": 40,
        "size": [70, 90],
    },
    {
        "name": "wrist",
        "body": "hand",
        "position": [0.1, 0, -0.05],
        "target": [0, 0, 0.2],
        "fovy": 80,
    },
]
SMALL = {
    "cameras": ["corner4", "gripperPOV"],
    "size": 24,
    "modalities": ALL,
    "points": {"count": 64},
}


@pytest.fixture(scope="module")
def simulator():
    simulator = MetaWorld("pick-place-v3")
    simulator.reset(3)
    for _ in range(12):
        simulator.step(simulator.expert_action())
    return simulator


@pytest.fixture(scope="module")
def store(episodes):
    path = episodes.with_name("in-3d.zarr")
    rollbook.render(episodes, path, rollbook.RenderConfig(**SMALL))
    return path


def drawn(simulator, seed=0, **config):
    config = {"cameras": CAMERAS, "size": (128, 150), "modalities": ALL} | config
    with closing(Cameras(simulator, rollbook.RenderConfig(**config))) as cameras:
        return {
            k: rows[0]
            for k, rows in cameras.draw([cameras.shoot(simulator, seed, "the Red puck")]).items()
        }


@pytest.mark.parametrize("orientation", ["upright", "raw", "flip_vertical"])
@pytest.mark.parametrize("look", [None, {"camera": 0.03, "camera_degrees": 3}])
def test_the_matrices_lead_from_the_object_to_its_pixels_and_its_depth(
    simulator, orientation, look
):
    seen = drawn(simulator, orientation=orientation, look=look)
    body, place = simulator.model.body("obj").id, simulator.env.get_body_com("obj")
    for name in ("corner4", "corner2", "side", "wrist"):
        local = (np.linalg.inv(seen[f"{name}_extrinsics"]) @ [*place, 1])[:3]
        column, row, _ = np.rint(seen[f"{name}_intrinsics"] @ local / local[2]).astype(int)
        assert seen[f"{name}_segmentation"][row, column] == body, name
        assert 0.01 < local[2] - seen[f"{name}_depth"][row, column] < 0.04, name
    assert seen["side"].shape == (70, 90, 3)
    is_upright = seen["corner4_extrinsics"][2, 1] < 0
    assert is_upright == (orientation != "raw")


def test_both_back_ends_agree(simulator, opengl):
    config = {"look": {"seed": 1}, "points": {"crop": BOX}}
    ours, stock = (drawn(simulator, backend=each, **config) for each in ("cpu", "mujoco"))
    for name in ("corner4", "gripperPOV", "corner2", "side", "wrist"):
        depth = stock[f"{name}_depth"]
        is_smooth = maximum_filter(depth, 3) - minimum_filter(depth, 3) < 0.05 * depth
        assert (np.abs(ours[f"{name}_depth"] - depth) < 1e-3)[is_smooth].mean() > 0.99
        assert (ours[f"{name}_segmentation"] == stock[f"{name}_segmentation"]).mean() > 0.99
        assert np.abs(ours[name].astype(int) - stock[name]).mean() < 1.5


def test_the_goal_marker_is_in_the_cloud_only_if_asked_for(simulator):
    goal = simulator.goal_sites()["goal"]
    for is_asked in (False, True):
        cloud = drawn(simulator, markers_in_depth=is_asked, points={"crop": BOX})["point_cloud"]
        assert ((cloud[:, :3] >= BOX[0]) & (cloud[:, :3] <= BOX[1])).all()
        assert (np.linalg.norm(cloud[:, :3] - goal, axis=1).min() < 0.03) == is_asked


@pytest.mark.parametrize("count", [1, 50, 700])
def test_each_point_is_the_farthest_from_those_before_it(count):
    rng, eye = np.random.default_rng(count), np.eye(4, dtype=np.float32)
    depth, (rows, columns) = rng.random((19, 31), np.float32), np.indices((19, 31))
    colours = np.stack([rows, columns, rows], axis=-1).astype(np.uint8)
    cloud = point_cloud([Scan(colours, depth, eye[:3, :3].copy(), eye)], Points(count=count), 10)
    points = np.stack([columns * depth, rows * depth, depth], axis=-1)
    np.testing.assert_allclose(cloud[:, :3], points[tuple(cloud[:, 3:5].T.astype(int))], rtol=1e-6)
    nearest = np.full(depth.shape, np.inf)
    for before, point in pairwise(cloud[: depth.size]):
        nearest = np.minimum(nearest, np.linalg.norm(points - before[:3], axis=-1))
        assert nearest[int(point[3]), int(point[4])] == pytest.approx(nearest.max(), rel=1e-4)
    assert len(np.unique(cloud, axis=0)) == min(count, depth.size)


def test_a_look_changes_by_episode_and_keeps_the_goal_and_what_is_named(simulator):
    config = {"cameras": CAMERAS[3:4], "markers_in_depth": True, "quality": "fast"}
    plain = drawn(simulator, **config)
    first, again, second = (
        drawn(simulator, seed, look={"colours": 1, "textures": 1}, **config) for seed in (0, 0, 1)
    )
    np.testing.assert_equal(first, again)
    np.testing.assert_array_equal(first["side_depth"], plain["side_depth"])
    is_changed = (first["side"] != second["side"]).any(axis=-1)
    assert is_changed[plain["side_segmentation"] >= 0].mean() > 0.9  # the wooden table too
    puck = minimum_filter(plain["side_segmentation"] == simulator.model.body("obj").id, 3)
    assert puck.any()
    np.testing.assert_array_equal(second["side"][puck], plain["side"][puck])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"cameras": ["corner9"]}, "unknown camera 'corner9'"),
        ({"cameras": [{"name": "new", "position": [0, 0, 1]}]}, "needs a position and a target"),
        ({"cameras": [CAMERAS[4] | {"body": "hands"}]}, "did you mean 'hand'"),
        ({"cameras": [CAMERAS[3] | {"size": 5000}]}, "4096"),
        ({"modalities": "rgb,dept"}, "did you mean 'depth'"),
        ({"points": {"crop": "0,0,0,1,0,1"}}, "crop box is empty: its y"),
        ({"points": {"crop": "0,0,50,1,1,51"}}, "see no point in the crop box"),
        ({"points": {"count": 10**6}}, "65536"),
        ({"points": {"cameras": "nowhere"}}, "unknown camera 'nowhere'"),
    ],
)
def test_bad_settings_are_named(simulator, config, message):
    with pytest.raises(rollbook.RollbookError, match=message):
        drawn(
            simulator,
            **rollbook.RenderConfig.parse({"size": 8, "modalities": ALL} | config).model_dump(),
        )


@pytest.mark.parametrize("format", FORMATS)
def test_all_of_it_passes_the_gate_each_format_and_the_loader(store, format, tmp_path):
    source, (copy, _) = rollbook.open_dataset(store), convert(store, tmp_path, format)
    keys = ["corner4_depth", "gripperPOV_segmentation", "gripperPOV_extrinsics", "point_cloud"]
    config = rollbook.LoaderConfig(cameras=(), observations=keys, sequence_length=2, shuffle=False)
    batch = next(iter(rollbook.Loader(copy.path, config)))["observations"]
    for key in keys:
        assert copy.features[key] == source.features[key]
        np.testing.assert_array_equal(batch[key][9], source.episode(0).observations[key][8:10])
    assert rollbook.validate(copy.path).findings == []


def test_rendering_a_rendered_store_gives_what_its_episodes_give(store, episodes, tmp_path):
    config = rollbook.RenderConfig(cameras="topview", size=8, modalities="depth")
    for name, source in {"again": store, "once": episodes}.items():
        rollbook.render(source, tmp_path / name, config)
        next((tmp_path / name).glob("manifest-*")).unlink()
    assert contents(tmp_path / "again") == contents(tmp_path / "once")
    assert rollbook.Store(tmp_path / "once").cameras == ()


def test_merged_segmentations_are_matched_by_name(store, tmp_path):
    rollbook.collect("reach-v3", tmp_path / "e", rollbook.CollectConfig(episodes=1))
    rollbook.render(tmp_path / "e", other := tmp_path / "other", rollbook.RenderConfig(**SMALL))
    merged, _ = convert([store, other], tmp_path, "hdf5")

    def names(episode):
        labels = np.array([*episode.features["corner4_segmentation"].labels, "nothing"])
        return labels[episode.observations["corner4_segmentation"]]

    np.testing.assert_array_equal(names(merged.episode(3)), names(rollbook.Store(other).episode(0)))
    assert "obj" in merged.features["corner4_segmentation"].labels


def test_a_policy_sees_what_its_data_holds(episodes, tmp_path):
    view = rollbook.RenderConfig(**SMALL, look={"seed": 2})
    rollbook.render(episodes, tmp_path / "data", view)
    seen = []

    class Watcher(rollbook.ExpertPolicy):
        def act(self, observations):
            seen.append({key: rows[0] for key, rows in observations.items()})
            return super().act(observations)

    config = rollbook.EvaluateConfig(render=view, batch_size=1)
    rollbook.record(
        Watcher(),
        tmp_path / "played",
        rollbook.RecordConfig(episodes=1),
        task="handle-press-v3",
        played_as=config,
    )
    rollbook.render(tmp_path / "played", tmp_path / "drawn", view)
    episode = rollbook.Store(tmp_path / "drawn").episode(0)
    for key, rows in {**episode.observations, **episode.frames}.items():
        np.testing.assert_array_equal([each[key] for each in seen], rows[:-1], key, strict=True)
    seen.clear()
    once = rollbook.EvaluateConfig(episodes=1, videos=0)
    rollbook.evaluate_policy(
        Watcher(), "handle-press-v3", once, trained_on=[tmp_path / "data"], out=tmp_path / "scores"
    )
    assert seen[0].keys() == {*episode.observations, *episode.frames, "instruction"}
    tested = json.loads((tmp_path / "scores/tested.json").read_text())
    assert tested["pictures"]["handle-press-v3"]["look"]["seed"] == 2


@pytest.mark.slow
def test_looks_are_datasets_to_train_on_and_to_be_tested_under(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan = run("""
tasks: [handle-press-v3]
collect: {episodes: 1}
render: {cameras: [corner4], size: 16, quality: fast}
looks: {varied: {}, unseen: {seed: 1, lights: 1}}
agents:
  a:
    inputs: pixels
    data: {from: [handle-press-v3, varied]}
    steps: 2
    width: 8
    chunk: 100
    execute: 100
    pixels: {size: 16, channels: 2}
    evaluate: {episodes: 1, videos: 0}
    more_evaluations: {new: {look: unseen}}
""")
    assert [
        job.out.stem for job in plan.jobs.values() if job.stage.name in ("collect", "render")
    ] == [
        *["handle-press-v3"] * 2,
        "handle-press-v3-varied",
    ]
    looks = (
        json.loads(Path(f"data/evaluations/a/{run}/tested.json").read_text())["pictures"][
            "handle-press-v3"
        ]["look"]
        for run in ("seed-0", "seed-0-new")
    )
    assert [each and each["lights"] for each in looks] == [None, 1]
    assert "<td>unseen</td>" in Path("reports/pages/agents/a/index.html").read_text()
