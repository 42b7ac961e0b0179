import json
import shutil
import sqlite3
import struct
import sys
from contextlib import closing

import numpy as np
import pytest
from google.protobuf.wrappers_pb2 import DoubleValue
from mcap.writer import Writer
from mcap_protobuf.writer import Writer as ProtobufWriter

import rollbook
from tests.comparing import FORMATS, assert_kept
from tests.data.formats import ros_files as ros

FIELDS = {
    "action": "/cmd_vel.linear.x",
    "observations": "/joint_states.position,/front/depth",
    "cameras": "/front/image_raw,/wrist/compressed",
    "instruction": "/task",
    "rate": 10,
}
NUMBERS = {"action": "/cmd_vel", "observations": "/joint_states", "rate": 10}


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ros") / "cups"
    ros.write(folder / "run_10", ros.session(1200, offset=1), "sqlite3")
    ros.write(folder / "run_2", ros.session())
    return folder


def opened(tmp_path, messages, **fields):
    return rollbook.open_dataset(ros.write(tmp_path / "bag", messages), {"rate": 10, **fields})


@pytest.mark.parametrize("storage", ros.STORAGES)
def test_each_step_has_the_latest_message_at_or_before_it(tmp_path, storage):
    dataset = rollbook.open_dataset(ros.write(tmp_path / "bag", ros.session(), storage), FIELDS)
    (episode,), steps = dataset.episodes(), np.arange(30, 1000, 100)
    np.testing.assert_array_equal(episode.action[:, 0], steps / 1000)
    seconds = steps // 20 * 20 / 1000
    positions = episode.observations["joint_states_position"]
    np.testing.assert_array_equal(positions, np.c_[seconds, -seconds])
    shown = steps // 40 * 40
    for camera in ("front_image_raw", "wrist_compressed"):
        np.testing.assert_array_equal(episode.frames[camera], list(map(ros.picture, shown)))
    np.testing.assert_array_equal(episode.observations["front_depth"], list(map(ros.depth, shown)))
    assert dataset.features["joint_states_position"].names == ("pan", "lift")
    assert dataset.features["front_depth"].unit == "mm"
    assert (dataset.fps, episode.instruction) == (10, "stack the cups")
    assert episode.metadata["start_ns"] == ros.START + 30 * ros.MILLISECOND
    assert not rollbook.validate(dataset).findings


def test_without_fields_the_topics_are_listed(bags):
    with pytest.raises(rollbook.UsageError, match=r"/cmd_vel +46 messages +geometry_msgs/msg/Twi"):
        rollbook.inspect(bags)
    with pytest.raises(rollbook.UsageError, match="Name the rate"):
        rollbook.inspect(bags, {"action": "/cmd_vel"})


def test_a_folder_is_a_dataset_that_says_how_it_was_aligned(bags):
    facts = rollbook.inspect(bags, FIELDS)
    assert (facts["episodes"], facts["steps"]) == (2, 22)
    assert "the latest message at or before it" in facts["alignment"]
    episodes = rollbook.open_dataset(bags, FIELDS).episodes(())
    assert [episode.metadata["recording"] for episode in episodes] == ["run_2", "run_10"]


@pytest.mark.parametrize("format", FORMATS)
def test_a_conversion_keeps_every_value(bags, tmp_path, format):
    rollbook.export_dataset(bags, tmp_path / "out", format, fields=FIELDS)
    copy = rollbook.open_dataset(tmp_path / "out")
    assert_kept(rollbook.open_dataset(bags, FIELDS), copy, lossless=False)
    assert "latest message" in copy.metadata["alignment"]


def test_the_loader_and_the_page_take_recordings(bags, tmp_path):
    config = rollbook.LoaderConfig(
        fields=FIELDS, split="all", shuffle=False, batch_size=22, image_dtype="uint8"
    )
    (batch,) = rollbook.Loader(bags, config)
    np.testing.assert_array_equal(batch["images"][0][1, 0], ros.picture(120))
    assert batch["action"][10, 0, 0] == pytest.approx(1.03)
    rollbook.report(bags, tmp_path / "page", fields=FIELDS)
    assert "stack the cups" in (tmp_path / "page/index.html").read_text()


@pytest.mark.parametrize(("end", "severity"), [(800, "warning"), (1800, "error")])
def test_a_gap_is_reported_with_its_topic_and_place(tmp_path, end, severity):
    messages = [m for m in ros.session(2000) if m[0] != "/joint_states" or not 400 < m[1] < end]
    path = ros.write(tmp_path / "bag", messages)

    def gaps(**more):
        findings = rollbook.validate(path, fields=NUMBERS | more).findings
        return [finding for finding in findings if finding.check == "timestamps"]

    (gap,) = gaps()
    assert (gap.severity, gap.step) == (severity, 4)
    assert (gap.field, gap.value) == ("/joint_states", pytest.approx((end - 400) / 1000))
    assert not gaps(latched="/joint_states")


def test_repair_saves_the_recordings_that_are_whole(tmp_path):
    ros.write(tmp_path / "in/a", ros.session(), "file")
    cut = ros.write(tmp_path / "in/b", ros.session(offset=1), "file")
    cut.write_bytes(cut.read_bytes()[:-500])
    with pytest.raises(rollbook.DataError, match=r"b\.mcap cannot be read: it was cut off"):
        rollbook.open_dataset(tmp_path / "in", FIELDS)
    rollbook.repair(tmp_path / "in", tmp_path / "out", fields=FIELDS)
    assert_kept(
        rollbook.open_dataset(tmp_path / "in/a.mcap", FIELDS),
        rollbook.open_dataset(tmp_path / "out"),
    )


def test_a_topic_that_stops_early_or_is_too_slow_is_reported(tmp_path):
    messages = [m for m in ros.session(2400) if m[0] != "/cmd_vel" or m[1] in (30, 330, 630)]
    dataset = opened(tmp_path, messages, **NUMBERS)
    slow, early = (finding.message for finding in rollbook.validate(dataset).findings)
    assert "/cmd_vel has 3.33 messages a second" in slow
    assert "/cmd_vel ends 1.77 s early" in early
    assert (
        len(rollbook.open_dataset(dataset.path, NUMBERS | {"latched": "cmd_vel"}).episode(0)) == 24
    )


def test_joints_are_matched_by_name_across_messages(tmp_path):
    messages = [
        ("/j", 0, ros.joints(0, pan=1, lift=2)),
        ("/j", 0, ros.joints(0, finger=3)),
        ("/j", 100, ros.joints(100, lift=5, pan=4)),
        ("/j", 100, ros.joints(100, finger=6)),
    ]
    dataset = opened(tmp_path, messages, action="/j.position")
    assert dataset.features["action"].names == ("pan", "lift", "finger")
    assert dataset.episode(0).action.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_the_stamps_in_headers_can_be_the_clock(tmp_path):
    late = [("/late", ms + 200, ros.joints(ms, a=ms)) for ms in range(0, 600, 100)]
    prompt = [("/prompt", ms, ros.joints(ms, a=ms)) for ms in range(0, 600, 100)]
    path = ros.write(tmp_path / "bag", late + prompt)
    for clock, lag in (("log", 200), ("header", 0)):
        fields = {"action": "/prompt,/late", "rate": 10, "clock": clock}
        action = rollbook.open_dataset(path, fields).episode(0).action
        assert set(action[:, 0] - action[:, 1]) == {lag}


COLOUR, DEPTH = ros.picture(500), ros.depth(500)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (ros.image(0, COLOUR, "rgb8", padding=5), COLOUR),
        (ros.image(0, np.dstack([COLOUR[..., ::-1], COLOUR[..., 1] + 255]), "bgra8"), COLOUR),
        (ros.image(0, COLOUR[..., 2].copy(), "mono8"), COLOUR[..., [2, 2, 2]]),
        (ros.image(0, DEPTH.astype(">u2"), "16UC1"), DEPTH),
        (ros.image(0, DEPTH.astype("f4") / 8, "32FC1"), DEPTH / 8),
        (ros.compressed(0, COLOUR[..., ::-1], "rgb8; png compressed rgb8"), COLOUR),
        (ros.compressed(0, DEPTH, "16UC1; compressedDepth png", bytes(12)), DEPTH),
        (
            ros.compressed(0, DEPTH, "32FC1; compressedDepth", struct.pack("<iff", 0, 90, -9)),
            90 / (DEPTH + np.float32(9)),
        ),
    ],
)
def test_pictures_keep_their_values(tmp_path, message, expected):
    episode = opened(tmp_path, [("/eye", 0, message)], observations="/eye").episode(0)
    np.testing.assert_array_equal({**episode.frames, **episode.observations}["eye"], [expected])


def test_json_and_protobuf_messages_are_read(tmp_path):
    with (tmp_path / "json.mcap").open("wb") as file:
        (writer := Writer(file)).start()
        channel = writer.register_channel("grip", "json", 0)
        for step in range(3):
            writer.add_message(channel, step * 10**8, json.dumps({"value": step / 2}).encode(), 0)
        writer.finish()
    with ProtobufWriter(str(tmp_path / "protobuf.mcap")) as writer:
        for step in range(3):
            writer.write_message("grip", DoubleValue(value=step / 2), step * 10**8, 0)
    episodes = rollbook.open_dataset(tmp_path, ["action=grip.value,rate=10"]).episodes()
    assert [episode.action.tolist() for episode in episodes] == [[[0], [0.5], [1]]] * 2


def test_a_bag_without_definitions_is_read_by_the_standard_ones(bags, tmp_path):
    older = shutil.copytree(bags / "run_10", tmp_path / "older")
    with closing(sqlite3.connect(next(older.glob("*.db3")))) as database, database:
        database.execute("DROP TABLE message_definitions")
        database.execute("UPDATE schema SET schema_version = 3")
    datasets = (rollbook.open_dataset(path, NUMBERS) for path in (bags / "run_10", older))
    np.testing.assert_array_equal(*(dataset.episode(0).action for dataset in datasets))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"action": "/cmd_vell"}, "unknown topic '/cmd_vell'; did you mean '/cmd_vel'"),
        ({"action": "/cmd_vel.linaer"}, "unknown member 'linaer'; did you mean 'linear'"),
        ({"action": "/front/image_raw"}, "it holds pictures, and cannot be the action"),
        ({"cameras": "/cmd_vel"}, "holds geometry_msgs/msg/Twist, and cannot be the camera"),
        ({"action": "/task"}, "/task: no message holds numbers"),
        ({"action": "/cmd_vel", "clock": "header"}, "has no stamp in its header"),
        ({"action": "/cmd_vel", "rate": 0}, "rate"),
    ],
)
def test_wrong_fields_are_named(bags, fields, words):
    with pytest.raises(rollbook.RollbookError, match=words):
        rollbook.open_dataset(bags, {"rate": 10} | fields)


def test_a_missing_library_names_the_extra(bags, monkeypatch):
    for name in ("reader", "decoding"):
        monkeypatch.delitem(sys.modules, f"rollbook.data.formats.ros.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "mcap.records", None)
    with pytest.raises(rollbook.RollbookError, match="the extra `ros`"):
        rollbook.inspect(bags)


def test_other_formats_take_a_rate_only_if_they_state_none(tmp_path):
    episode = rollbook.Episode({"state": np.eye(3)}, np.eye(3))
    rollbook.write_dataset([episode], tmp_path / "none", "hdf5")
    rollbook.write_dataset([episode], tmp_path / "stated", "hdf5", fps=30)
    assert rollbook.open_dataset(tmp_path / "none", {"rate": 50}).fps == 50
    with pytest.raises(rollbook.UsageError, match="has 30 steps a second, and not 50"):
        rollbook.open_dataset(tmp_path / "stated", {"rate": 50})
    with pytest.raises(rollbook.UsageError, match="leave out clock and latched"):
        rollbook.open_dataset(tmp_path / "none", {"clock": "log"})
