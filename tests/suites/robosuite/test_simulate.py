"""`simulate` on people's demonstrations, and all that can be done with its store."""

import json
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import rollbook
from rollbook import SimulateConfig
from rollbook.core.tables import read_csv
from rollbook.sim.simulate import run as simulating
from tests.folders import contents
from tests.pipeline.running import run
from tests.suites.robosuite.demos import write_demos

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp_path")]

ACTIONS = SimulateConfig(mode="actions")


@pytest.fixture
def demo_file(tmp_path):
    return write_demos(tmp_path / "demo.hdf5", steps=150)  # each with its grasp


def edited(path, change):
    with h5py.File(path, "r+") as file:
        change(file["data"])
    return path


def replaced(name, key, change):
    def edit(data):
        rows = change(data[name][key][()])
        del data[name][key]
        data[name][key] = rows

    return edit


def in_xml(old, new, name="demo_2"):
    def edit(data):
        xml = data[name].attrs["model_file"]
        assert old in xml
        data[name].attrs["model_file"] = xml.replace(old, new, 1)

    return edit


def in_settings(**changes):
    def edit(data):
        data.attrs["env_info"] = json.dumps(json.loads(data.attrs["env_info"]) | changes)

    return edit


def with_splits(data):
    data.file["mask/train"] = np.array(["demo_1", "demo_3"], "S")
    data.file["mask/valid"] = np.array(["demo_2"], "S")
    data.file["mask/better"] = np.array(["demo_3"], "S")
    data["demo_1"].attrs["ep_meta"] = json.dumps({"lang": "pick the red block up"})


def test_splits_masks_instructions_identity_and_actions_carry_over(demo_file):
    source = list(rollbook.open_dataset(edited(demo_file, with_splits)).episodes())
    rollbook.simulate(demo_file, "store")
    rollbook.render("store", "frames", rollbook.RenderConfig(size=16, frames="on_demand"))
    rollbook.export_dataset("store", "buffer", "zarr")
    for path in ("store", "frames", "buffer"):
        episodes = list(rollbook.open_dataset(path).episodes(cameras=()))
        assert (
            [e.split for e in episodes] == [e.split for e in source] == ["train", "valid", "train"]
        )
        assert [e.provenance for e in episodes] == [e.provenance for e in source]
        assert [e.metadata["mask/better"] for e in episodes] == [False, False, True]
        assert [e.instruction for e in episodes[:2]] == ["pick the red block up", "Lift the cube"]
        for ours, theirs in zip(episodes, source, strict=True):
            np.testing.assert_array_equal(ours.action, theirs.action, strict=True)
            np.testing.assert_array_equal(ours.extras["states"][:-1], theirs.observations["states"])
    assert rollbook.Store("store").attributes["format_version"] == 3


@pytest.mark.parametrize("mode", ["states", "actions"])
def test_any_workers_give_the_same_bytes_and_each_format_is_simulated_again(
    demo_file, tmp_path, mode
):
    config = SimulateConfig(mode=mode, keep_failures=True)
    for workers in (1, 2):
        rollbook.simulate(demo_file, f"by-{workers}", config, workers=workers)
    assert contents(tmp_path / "by-1") == contents(tmp_path / "by-2")
    for format in ("hdf5", "lerobot", "rlds", "minari", "zarr"):
        rollbook.export_dataset("by-1", format, format)
        report = rollbook.validate(format)
        assert (report.ok, report.checks["resimulation"]) == (True, "passed"), format


@pytest.mark.parametrize("config", [SimulateConfig(), ACTIONS], ids=["states", "actions"])
def test_validation_finds_a_stored_number_that_the_simulator_does_not_give(demo_file, config):
    import zarr

    rollbook.simulate(demo_file, "store", config.model_copy(update={"keep_failures": True}))
    assert rollbook.validate("store").checks["resimulation"] == "passed"
    zarr.open_array("store/data/states", mode="r+")[170, 10] += 0.01  # the cube's x
    found = [f for f in rollbook.validate("store").findings if f.check == "resimulation"]
    assert [(finding.episode, finding.step) for finding in found] == [(1, 20)]


FOREIGN = {
    "backwards": lambda actions: actions[::-1],
    "one step late": lambda actions: np.roll(actions, 1, axis=0),
    "gripper inverted": lambda actions: actions * [1, 1, 1, 1, 1, 1, -1],
}


@pytest.mark.parametrize("fault", FOREIGN)
def test_actions_that_do_not_belong_to_their_states_are_reported_and_a_finding(demo_file, fault):
    edited(demo_file, replaced("demo_2", "actions", FOREIGN[fault]))
    report = rollbook.simulate(demo_file, "store").summary["replay_report"]
    assert report["mismatched"] == [1]
    assert report["recorded_with"] == {"robosuite": "1.4.0"}
    assert report["played_with"]["mujoco"] == "3.3.0"
    row = read_csv(Path("store/replay_report.csv"))[1]
    assert (row["name"], row["recording_succeeds"]) == ("demo_2", True)
    assert row["drift"] > 0.01
    assert row["leaves_at_step"] != ""
    (finding,) = [f for f in rollbook.validate("store").findings if f.severity == "error"]
    assert (finding.check, finding.episode) == ("action_mismatch", 1)


def test_playing_the_actions_keeps_the_successes_unless_failures_are_wanted(demo_file):
    edited(demo_file, replaced("demo_2", "actions", FOREIGN["gripper inverted"]))
    rollbook.simulate(demo_file, "kept", ACTIONS)
    rollbook.simulate(demo_file, "all", SimulateConfig(mode="actions", keep_failures=True))
    assert [e.provenance.index for e in rollbook.Store("kept").episodes()] == [0, 2]
    assert [e.success for e in rollbook.Store("all").episodes()] == [True, False, True]
    assert [row["stored_as"] for row in read_csv(Path("kept/replay_report.csv"))] == ["0", "", "1"]
    report = rollbook.validate("kept")
    assert report.ok
    assert "episode 1 of the source" in report.describe_findings()


def without(key):
    def edit(data):
        for demo in data.values():
            del (demo.attrs if key in demo.attrs else demo)[key]
            demo["obs/joints"] = demo["actions"][()]

    return edit


PLUGIN = '<extension><plugin plugin="mujoco.elasticity.cable"/></extension><asset>'
BAD = {
    "unknown robot 'Pandaa'; did you mean 'Panda'": in_settings(robots="Pandaa"),
    "unknown controller 'OSC_POS'": in_settings(controller_configs={"type": "OSC_POS"}),
    "unknown argument 'tabel_friction'": in_settings(tabel_friction=[1, 1, 1]),
    "unknown robosuite environment 'Stack_D1'": in_settings(env_name="Stack_D1"),
    r"episode 0 .*takes \(4,\)": in_settings(
        controller_configs={
            "type": "OSC_POSITION",
            "interpolation": None,
            "output_max": 1,
            "output_min": -1,
        }
    ),
    r"episode 1 \(demo_2\).*the asset .*link9.stl": in_xml("link3.stl", "link9.stl"),
    r"episode 1 .*the asset .*hostname": in_xml("red-wood.png", "../" * 20 + "etc/hostname"),
    "episode 1 .*<extension>": in_xml("<asset>", PLUGIN),
    "episode 1 .*<include>": in_xml("<asset>", '<include file="more.xml"/><asset>'),
    "episode 1 .*not XML": in_xml("</mujoco>", ""),
    "episode 1 .*texels": in_xml('width="256"', 'width="99999"'),
    "episode 1 .*nested": in_xml("<worldbody>", "<worldbody>" + "<body>" * 300 + "</body>" * 300),
    "episode 1 .*MuJoCo cannot compile": in_xml('type="box"', 'type="crate"'),
    "episode 1 .*does not fit robosuite-lift.*cube_main": in_xml('"cube_main"', '"block"'),
    "episode 0 .*no array `states`": without("states"),
    "episode 0 .*no attribute model_file": without("model_file"),
    "episode 1 .*32 numbers, and the model needs 34": in_xml(
        "</worldbody>", '<body><joint/><geom size="1"/></body></worldbody>'
    ),
    "episode 2 .*not finite": replaced("demo_3", "states", lambda rows: rows * np.nan),
    r"needs robosuite 1\.5\.2, and 1\.4\.0 is installed.*--use-conda": lambda data: (
        data.attrs.update(repository_version="1.5.1")
    ),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_refused_with_its_cause_and_episode(tmp_path, message):
    demo_file = write_demos(tmp_path / "demo.hdf5", steps=3)
    with pytest.raises(rollbook.RollbookError, match=message):
        rollbook.simulate(edited(demo_file, BAD[message]), tmp_path / "store")
    assert not (tmp_path / "store").exists()


def test_without_the_extra_the_error_names_it(demo_file, monkeypatch):
    monkeypatch.setattr(
        "rollbook.core.versions.installed_version",
        lambda name: None if name == "robosuite" else "1",
    )
    monkeypatch.setitem(sys.modules, "robosuite", None)
    with pytest.raises(rollbook.MissingPartError, match="the extra `robosuite`"):
        rollbook.simulate(demo_file, "store")


def test_a_task_can_be_named_and_an_old_files_models_are_found_beside_it(demo_file, tmp_path):
    def as_of_old(data):
        (tmp_path / "models").mkdir()
        in_settings(env_name="MyLift")(data)
        for number, demo in enumerate(data.values()):
            xml = demo.attrs["model_file"].replace("/Users/", "C:\\Users\\")
            (tmp_path / f"models/model_{number}.xml").write_text(xml)
            demo.attrs["model_file"] = f"model_{number}.xml"

    config = SimulateConfig(task="robosuite-lift")
    assert rollbook.simulate(edited(demo_file, as_of_old), "store", config).summary["episodes"] == 3
    shutil.rmtree(tmp_path / "models")
    with pytest.raises(rollbook.DataError, match=r"episode 0 .*models/model_0\.xml"):
        rollbook.simulate(demo_file, "store", config)
    assert rollbook.validate("store").checks["resimulation"] == "passed"


def test_episodes_from_seeds_are_simulated_by_their_actions(episodes):
    rollbook.export_dataset(episodes, "export", "hdf5")
    with pytest.raises(rollbook.UsageError, match="use the mode `actions`"):
        rollbook.simulate("export", "store")
    rollbook.simulate("export", "store", ACTIONS)
    for ours, theirs in zip(
        *(rollbook.Store(p).episodes() for p in ("store", episodes)), strict=True
    ):
        np.testing.assert_equal(ours.observations, theirs.observations)
        assert ours.provenance == theirs.provenance


def test_an_agent_is_scored_with_the_robot_and_controller_of_its_data(tmp_path):
    from tests.suites.robosuite import stock

    act = lambda observation, step: stock.lifting(observation, step)[[0, 1, 2, 6]]  # noqa: E731
    stock.record("demo.hdf5", act=act, controller_configs=stock.controller("OSC_POSITION"))
    stock.record("other.hdf5", act=act, controller_configs=stock.controller("OSC_POSITION", kp=90))
    for name in ("demo", "other"):
        rollbook.simulate(f"{name}.hdf5", name)
    config = rollbook.BcConfig(steps=20, width=16)
    with pytest.raises(rollbook.UsageError, match="different `controller_configs`"):
        rollbook.train_bc(["demo", "other"], "model", config)
    rollbook.train_bc(["demo"], "model", config)
    rollbook.record("model", "played", rollbook.RecordConfig(episodes=1, max_steps=5))
    assert rollbook.Store("played").episode(0).action.shape == (5, 4)
    assert rollbook.validate("played").checks["resimulation"] == "passed"


def test_a_store_gets_any_cameras_depth_segmentation_points_and_looks(demo_file):
    rollbook.simulate(demo_file, "store")
    wanted = {"modalities": ["rgb", "depth", "segmentation", "points"], "points": {"count": 64}}
    view = rollbook.RenderConfig(cameras=["frontview"], size=48, look={"colours": 0.2}, **wanted)
    rollbook.render("store", "frames", view)
    rollbook.render(demo_file, "direct", view)
    store = rollbook.Store("frames")
    episode = store.episode(2)
    cube = store.features["frontview_segmentation"].labels.index("cube_main")
    rows, columns = np.nonzero(episode.observations["frontview_segmentation"][0] == cube)
    depth = episode.observations["frontview_depth"][0, rows[0], columns[0]]
    ray = np.linalg.solve(episode.observations["frontview_intrinsics"][0], [columns[0], rows[0], 1])
    seen = episode.observations["frontview_extrinsics"][0] @ [*ray * depth, 1]
    np.testing.assert_allclose(seen[:3], episode.observations["cube_pos"][0], atol=0.04)
    np.testing.assert_array_equal(
        rollbook.Store("direct").frames(2, "frontview"), episode.frames["frontview"]
    )
    assert rollbook.validate("frames").ok


@pytest.mark.slow
def test_parts_and_a_later_run_simulate_each_demonstration_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    played, play = [], simulating._Player.__call__
    monkeypatch.setattr(
        simulating._Player, "__call__", lambda *a: (played.append(a[1]), play(*a))[1]
    )
    with h5py.File(write_demos("demo.hdf5", steps=4), "r+") as file:
        del file["data/demo_3"]
    run("sources: {people: {path: demo.hdf5, simulate: true}}\nepisodes_per_job: 1", "simulate")
    write_demos("demo.hdf5", steps=4)
    run(until="simulate")
    assert played == [0, 1, 2]
    grown = rollbook.read_manifest("data/episodes/simulated/people.zarr")
    assert grown.digest == rollbook.simulate("demo.hdf5", "fresh").digest
