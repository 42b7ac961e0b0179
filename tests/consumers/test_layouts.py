"""What each program's own code was seen to accept."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import zarr
from scipy.spatial.transform import Rotation

import rollbook
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.stages.render import config_for_consumer

RVT_CAMERAS = ("front", "left_shoulder", "right_shoulder", "wrist")
RVT_SHAPES = {
    f"{camera}_{kind}": shape
    for camera in RVT_CAMERAS
    for kind, shape in {
        "rgb": (3, 128, 128),
        "depth": (1, 128, 128),
        "point_cloud": (3, 128, 128),
        "camera_extrinsics": (4, 4),
        "camera_intrinsics": (3, 3),
    }.items()
} | {
    "low_dim_state": (4,),
    "trans_action_indicies": (3,),
    "rot_grip_action_indicies": (4,),
    "ignore_collisions": (1,),
    "gripper_pose": (7,),
    "lang_goal_embs": (77, 512),
    "lang_goal": (1,),
    "action": (8,),
    **dict.fromkeys(["reward", "terminal", "timeout", "demo", "episode_idx", "sample_frame"], ()),
    **dict.fromkeys(["keypoint_idx", "keypoint_frame", "next_keypoint_frame"], ()),
}


@pytest.fixture(scope="module")
def for_rvt(episodes):
    path = episodes.with_name("for-rvt.zarr")
    rollbook.render(episodes, path, config_for_consumer("rvt"))
    text = rollbook.Store(path).episode(0, ()).instruction
    np.savez(path.with_suffix(".npz"), **{text: np.arange(77 * 512).reshape(77, 512)})
    return path, {"language": str(path.with_suffix(".npz"))}


def records_of(folder):
    count = len(list(folder.glob("*.replay")))
    return [pickle.loads((folder / f"{n}.replay").read_bytes()) for n in range(count)]


def test_rvts_records_have_just_the_declared_keys_and_agree_on_where_things_are(for_rvt, tmp_path):
    rollbook.export_dataset(for_rvt[0], tmp_path, consumer="rvt", options=for_rvt[1])
    assert rollbook.validate(tmp_path).ok
    for record in records_of(tmp_path):
        assert {key: np.shape(value) for key, value in record.items()} == RVT_SHAPES
        centre = (record["trans_action_indicies"] + 0.5) * 0.012 + (-0.6, 0.1, -0.1)
        np.testing.assert_allclose(centre, record["gripper_pose"][:3], atol=0.0061)
        assert record["rot_grip_action_indicies"].tolist() == [0, 36, 0, record["action"][7]]
        assert record["lang_goal_embs"][1, 2] == 514
        for camera in RVT_CAMERAS[:3]:  # the table's top, at height 0, fills much of each picture
            assert np.mean(np.abs(record[f"{camera}_point_cloud"][2]) < 0.002) > 0.15


def test_each_demo_has_a_chain_for_the_temporal_sampler(for_rvt, tmp_path):
    rollbook.export_dataset(for_rvt[0], tmp_path, consumer="sam2act", options=for_rvt[1])
    assert all(each.keys() == {*RVT_SHAPES, "initial_frame"} for each in records_of(tmp_path))
    index = pickle.loads((tmp_path / "init_frame_to_idx.pkl").read_bytes())
    assert [len(chains[0]) for chains in index.values()] == [10, 10, 10]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": "0,0,0,0.1,0.1,0.1"}, "outside the option `bounds`"),
        ({"bounds": "1,1,1,0,0,0"}, "not the lowest corner"),
        ({"language": "absent.npz"}, "absent.npz gives no numbers"),
        ({"bound": 1}, "did you mean 'bounds'"),
    ],
)
def test_bad_options_are_named(for_rvt, tmp_path, options, message):
    with pytest.raises(rollbook.UsageError, match=message):
        rollbook.export_dataset(for_rvt[0], tmp_path, consumer="rvt", options=for_rvt[1] | options)


def test_dp3s_cloud_lies_in_its_frame_whichever_way_up_it_was_drawn(episodes, tmp_path):
    clouds = []
    for orientation in ("flip_vertical", "upright"):
        view = config_for_consumer("dp3", {"orientation": orientation, "size": 32})
        rollbook.render(episodes, tmp_path / "drawn.zarr", view)
        options = {"points": 1024}  # all that it sees
        rollbook.export_dataset(
            tmp_path / "drawn.zarr", tmp_path / "dp3", consumer="dp3", options=options
        )
        data = zarr.open_group(tmp_path / "dp3", mode="r")["data"]
        clouds.append(data["point_cloud"][0][:, :3])
    shapes = {"img": (32, 32, 3), "depth": (32, 32), "state": (9,), "full_state": (39,)}
    assert {key: data[key].shape[1:] for key in shapes} == shapes
    assert np.linalg.norm(clouds[0][:, None] - clouds[1], axis=2).min(axis=1).max() < 1e-4
    assert np.all((clouds[0] >= (-0.5, -1.5, -0.795)) & (clouds[0] <= (1, -0.4, 100)))
    hand, right, left = data["state"][0].reshape(3, 3)
    # DP3's own way, from MuJoCo's picture, which is the upright one turned round.
    depth = data["depth"][0][::-1, ::-1].ravel()
    down, across = (np.indices((32, 32)).reshape(2, -1) - 16) * np.tan(np.radians(30)) / 16
    seen = np.c_[across * depth, -down * depth, -depth]
    theirs = Rotation.from_euler("yx", (-7, -61.4), degrees=True).apply(seen)
    assert np.linalg.norm(clouds[0][:, None] - theirs, axis=2).min(axis=1).max() < 1e-4
    assert left[1] - right[1] == pytest.approx(0.1, abs=0.01)
    np.testing.assert_allclose((left + right) / 2, hand - (0, 0, 0.045), atol=0.005)


@pytest.mark.parametrize("program", ["openvla", "octo"])
def test_open_x_gets_no_step_without_an_action_and_its_entry(program, dataset, tmp_path):
    config = rollbook.ExportConfig(val_share=0)
    rollbook.export_dataset(dataset, tmp_path, config=config, consumer=program, name="mine")
    pairs = (each.episodes() for each in map(rollbook.open_dataset, (tmp_path, dataset)))
    for made, source in zip(*pairs, strict=True):
        assert made.rows == len(source)
        np.testing.assert_array_equal(made.action, source.expert_action)
    module = (tmp_path / f"mine/{program}_mine.py").read_text()
    compile(module, "entry", "exec")
    assert "IMAGES = {'primary': 'rgb', 'secondary': None, 'wrist': 'rgb_wrist'}" in module
    assert "rgb_wrist" in (tmp_path / "mine/1.0.0/features.json").read_text()


def test_diffusion_policy_gets_a_row_for_each_action(dataset, tmp_path):
    rollbook.export_dataset(dataset, tmp_path, consumer="diffusion_policy")
    root, first = zarr.open_group(tmp_path, mode="r"), rollbook.Store(dataset).episode(0)
    assert {each.shape[0] for _, each in root["data"].arrays()} == {
        root["meta/episode_ends"][:][-1]
    }
    np.testing.assert_array_equal(root["data/img"][: len(first)], first.frames["corner4"][:-1])
    np.testing.assert_array_equal(root["data/state"][0], first.observations["state"][0, :4])


def test_lerobot_without_cameras_sees_the_world_apart_from_the_robot(episodes, tmp_path):
    (tmp_path / "texts.json").write_text('{"TASK_DESCRIPTIONS": {"handle-press-v3": "Down"}}')
    options = {"texts": str(tmp_path / "texts.json")}
    made = rollbook.export_dataset(episodes, tmp_path / "out", consumer="lerobot", options=options)
    features = json.loads((tmp_path / "out/meta/info.json").read_text())["features"]
    observed = {key: each["shape"] for key, each in features.items() if key.startswith("obs")}
    assert observed == {"observation.state": [4], "observation.environment_state": [35]}
    assert rollbook.open_dataset(tmp_path / "out").episode(0).instruction == "Down"
    assert "qpos" in made.summary["left_out"]


@pytest.mark.parametrize(
    ("consumer", "has_pictures", "words"),
    [
        ("dp3", True, ["corner4_depth", "render.modalities"]),
        ("dp3", False, ["point_cloud", "render.modalities"]),
        ("lerobot", True, ["corner2", "render.cameras"]),
        ("openvla", False, ["no camera", "render.cameras"]),
        ("rvt", True, ["needs the option `language`"]),
        ("dp4", True, ["did you mean 'dp3'"]),
    ],
)
def test_what_is_missing_is_named_with_its_parameter(
    consumer, has_pictures, words, episodes, dataset, tmp_path
):
    source, out = dataset if has_pictures else episodes, tmp_path / "out"
    command = [sys.executable, "-m", "rollbook", "export", source, "--for", consumer, "--out", out]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, list(out.glob("*"))) == (2, [])
    assert all(each in done.stderr for each in words), done.stderr


def test_a_users_consumer_runs_in_a_project_on_pictures_of_its_own(tmp_path, monkeypatch):
    def convert(episode, columns: int = 7):
        joints = episode.observations["proprio"][:, :columns]
        frames = {"eye": episode.frames["corner"]}
        return replace(episode, observations={"joints": joints}, frames=frames)

    rollbook.register_consumer("lab", "hdf5", convert, render={"cameras": "corner", "size": 64})
    monkeypatch.chdir(tmp_path)
    (tmp_path / "params.yaml").write_text(
        "{tasks: [handle-press-v3, drawer-close-v3], collect: {episodes: 1}, render: {cameras: []},"
        " export: {formats: [], for: {lab: {merged: true, options: {columns: 2},"
        " render: {size: 16}}}}}"
    )
    for job in Plan(load_params()).jobs.values():
        if job.out.parts[0] == "data":
            job.run()
    made = rollbook.open_dataset("data/exports/for_lab/merged")
    assert (len(made), made.features["joints"].shape) == (2, (2,))
    assert made.frames(1, "eye").shape[1:] == (16, 16, 3)
