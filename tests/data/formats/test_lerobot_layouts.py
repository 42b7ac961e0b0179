"""LeRobot folders as edits, merges, downloads and other programs leave them."""

import json
import shutil

import av
import imagecodecs
import numpy as np
import pandas as pd
import pytest

import rollbook
from tests.comparing import FORMATS, assert_kept, convert
from tests.lerobot_folders import CAMERA, change_list, picture, shown, write_folder, write_video

VERSIONS = ("v2.1", "v3.0")
DEPTH = "observation.images.top_depth"


def pictures_of(path):
    return [shown(episode.frames["top"]) for episode in rollbook.open_dataset(path).episodes()]


def findings_of(path):
    """List the faults of the files. An episode that was trimmed may well look aborted."""
    findings = rollbook.validate(path).findings
    return [(each.check, each.episode) for each in findings if each.check != "aborted"]


def repaired(path):
    rollbook.repair(path, out := path.with_name("repaired"))
    assert findings_of(out) == []
    return out


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("kept", [[3, 4, 5, 6, 7], [2, 3, 4], [5]])
def test_a_trimmed_episode_keeps_its_own_pictures(tmp_path, version, kept):
    steps = {0: range(8), 1: kept, 2: range(8)}
    folder = write_folder(tmp_path / "data", version, steps=steps)
    expected = [[(number, step) for step in rows] for number, rows in steps.items()]
    assert pictures_of(folder) == pictures_of(repaired(folder)) == expected


@pytest.mark.parametrize("version", VERSIONS)
def test_rows_that_were_deleted_amid_an_episode_take_their_pictures_along(tmp_path, version):
    folder = write_folder(tmp_path / "data", version, steps={0: [0, 1, 5, 6, 7], 1: range(8)})
    copy, _ = convert(folder, tmp_path, "lerobot")
    expected = [(0, step) for step in (0, 1, 5, 6, 7)]
    assert pictures_of(folder)[0] == pictures_of(copy.path)[0] == expected
    assert ("timestamps", 0) in findings_of(folder)


@pytest.mark.parametrize("version", VERSIONS)
def test_timestamps_that_run_ahead_of_one_picture_a_row_shift_none(tmp_path, version):
    folder = write_folder(tmp_path, version, columns=lambda _, t: {"timestamp": (t + 1) / 10})
    assert pictures_of(folder) == [[(number, step) for step in range(8)] for number in range(3)]


def test_repair_drops_an_episode_whose_timestamps_lie_beyond_its_video(tmp_path):
    def times(number, steps):
        return {"timestamp": steps / 10 + 5 * (number == 1)}

    steps = {0: range(8), 1: range(5)}
    folder = write_folder(tmp_path / "data", "v2.1", steps=steps, columns=times)
    assert len(rollbook.open_dataset(repaired(folder))) == 1


def test_a_video_may_have_a_higher_rate_than_the_table(tmp_path):
    folder = write_folder(tmp_path, "v2.1", steps={0: range(6)}, recorded=6)
    write_video(next(folder.rglob("*.mp4")), [picture(0, step) for step in range(18)], fps=30)
    assert pictures_of(folder) == [[(0, step) for step in range(0, 18, 3)]]


def test_any_row_is_found_where_frames_are_stored_out_of_order(tmp_path):
    folder = write_folder(tmp_path, "v2.1", steps={0: range(20)}, recorded=20)
    options = {"crf": "5", "x264-params": "open-gop=1:keyint=6:bframes=3:b-adapt=0:scenecut=0"}
    write_video(next(folder.rglob("*.mp4")), [picture(0, step) for step in range(20)], **options)
    dataset = rollbook.open_dataset(folder)
    for step in reversed(range(20)):
        assert shown(dataset.frames(0, "top", step, step + 1)) == [(0, step)]


def test_splits_are_ranges_of_episode_index(tmp_path):
    steps, splits = dict.fromkeys([0, 3, 4, 5], range(8)), {"train": "0:4", "val": "4:6"}
    folder = write_folder(tmp_path, steps=steps, splits=splits)
    assert rollbook.open_dataset(folder).splits == ["train", "train", "val", "val"]


def test_an_episode_in_two_splits_is_found_and_is_not_held_out(tmp_path):
    folder = write_folder(tmp_path / "data", splits={"val": "1:3", "train": "0:2"})
    assert findings_of(folder) == [("split_leak", 1)]
    assert rollbook.open_dataset(repaired(folder)).splits == ["train", "train", "val"]


@pytest.mark.parametrize("listed", [[0, 0, 0, 1], [0, 1, 1, 1], [0, 1, 0, 1], [0, 0, 1, 7]])
def test_an_episode_under_a_stale_file_index_is_read_and_mended(tmp_path, listed):
    folder = write_folder(tmp_path / "data", steps=dict.fromkeys(range(4), range(8)))
    whole = shutil.copytree(folder, tmp_path / "whole")
    change_list(folder, "data/file_index", listed)
    assert findings_of(folder) == [("indices", n) for n in range(4) if listed[n] != n // 2]
    for path in (folder, repaired(folder)):
        assert_kept(rollbook.open_dataset(whole), rollbook.open_dataset(path))


@pytest.mark.parametrize("version", VERSIONS)
def test_rows_that_name_another_task_than_the_list_are_found(tmp_path, version):
    folder = write_folder(tmp_path, version, columns=lambda _, steps: {"task_index": 0 * steps})
    assert findings_of(folder) == [("tasks", 1), ("tasks", 2)]


@pytest.mark.parametrize(("version", "stated"), [VERSIONS, VERSIONS[::-1]])
def test_a_wrong_version_is_named_and_mended(tmp_path, version, stated):
    folder = write_folder(tmp_path / "data", version, codebase_version=stated)
    assert findings_of(folder) == [("version", None)]
    assert pictures_of(repaired(folder)) == pictures_of(folder)


def test_an_info_file_of_another_layout_is_refused(tmp_path):
    folder = write_folder(tmp_path / "old", "v2.1")
    shutil.copy(write_folder(tmp_path / "new") / "meta/info.json", folder / "meta")
    with pytest.raises(rollbook.DataError, match=r"version 'v3.0'.* laid out as v2"):
        rollbook.open_dataset(folder)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("cause", ["is missing; download", "Git LFS pointer"])
def test_the_tables_load_without_the_videos(tmp_path, version, cause):
    depth = {"dtype": "video", "shape": [16, 16, 1], "info": {"video.is_depth_map": True}}
    folder = write_folder(tmp_path, version, features={DEPTH: depth} if version == "v2.1" else {})
    for video in folder.rglob("*.mp4"):
        video.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
        if "missing" in cause:
            video.unlink()
    dataset = rollbook.open_dataset(folder)
    assert [len(episode) for episode in dataset.episodes(cameras=())] == [8, 8, 8]
    assert rollbook.inspect(folder)["cameras"] == {"top": [16, 16]}
    with pytest.raises(rollbook.DataError, match=cause):
        dataset.episode(0)
    found = [f for f in rollbook.validate(folder).findings if f.check == "structure"]
    assert [(f.episode, cause in f.message) for f in found] == [(0, True), (1, True), (2, True)]


def test_a_camera_without_any_video_is_named_and_the_others_are_read(tmp_path):
    features = {"observation.images.side": {"dtype": "video", "shape": [16, 16, 3]}}
    folder = write_folder(tmp_path / "data", "v2.1", features=features)
    assert findings_of(folder) == [("absent_cameras", None)]
    with pytest.raises(rollbook.DataError, match=r"observation\.images\.side cannot be kept"):
        convert(folder, tmp_path, "zarr")
    assert pictures_of(repaired(folder)) == pictures_of(folder)


def test_an_observed_action_is_not_the_action(tmp_path):
    def previous(number, steps):
        return {"observation.action": [[-1.0, float(step)] for step in steps]}

    features = {"observation.action": {"dtype": "float64", "shape": [2]}}
    folder = write_folder(tmp_path, columns=previous, features=features)
    stored = np.stack(pd.read_parquet(folder / "data/chunk-000/file-000.parquet")["action"])
    np.testing.assert_array_equal(rollbook.open_dataset(folder).episode(0).action, stored[:8])


@pytest.fixture
def gr00t(tmp_path):
    def annotations(number, steps):
        texts = {"annotation.human.task": 3 - number, "annotation.human.validity": 0}
        columns = {key: np.full(len(steps), index) for key, index in texts.items()}
        return columns | {"task_index": np.full(len(steps), 3 - number), "grip": steps / 8}

    single = {"dtype": "int64", "shape": [1]}
    features = dict.fromkeys(["annotation.human.task", "annotation.human.validity", "grip"], single)
    tasks = {0: "valid", 1: "task 2", 2: "task 1", 3: "task 0"}
    folder = write_folder(
        tmp_path / "gr00t", "v2.1", tasks=tasks, columns=annotations, features=features
    )
    modality = {
        "state": {"arm": {"start": 0, "end": 2}},
        "action": {"arm": {"start": 0, "end": 2}, "grip": {"original_key": "grip", "end": 1}},
        "video": {"ego": {"original_key": CAMERA}},
        "annotation": {"human.task": {}, "human.validity": {}},
    }
    (folder / "meta/modality.json").write_text(json.dumps(modality))
    return folder


@pytest.mark.parametrize("through", [None, "zarr", "rlds", "lerobot"])
def test_gr00t_annotations_keep_their_texts_and_modality_json_is_kept(gr00t, tmp_path, through):
    source = convert(gr00t, tmp_path, through)[0].path if through else gr00t
    copy, _ = convert(source, tmp_path, "lerobot")
    tasks = pd.read_parquet(copy.path / "meta/tasks.parquet")["task_index"]
    texts = dict(zip(tasks, tasks.index, strict=True))
    rows = pd.read_parquet(copy.path / "data")
    assert [texts[n] for n in rows["annotation.human.task"]] == [
        f"task {n // 8}" for n in range(24)
    ]
    assert {texts[n] for n in rows["annotation.human.validity"]} == {"valid"}
    modalities = [json.loads((f / "meta/modality.json").read_text()) for f in (gr00t, copy.path)]
    assert modalities[0] == modalities[1]
    assert findings_of(gr00t) == findings_of(copy.path) == []


def test_modality_json_loses_the_entries_of_data_that_is_gone(gr00t, tmp_path, capsys):
    source = rollbook.open_dataset(gr00t)
    episodes = source.episodes(cameras=())
    rollbook.write_dataset(episodes, tmp_path / "out", "lerobot", metadata=source.metadata)
    assert json.loads((tmp_path / "out/meta/modality.json").read_text())["video"] == {}
    assert "modality.json loses video.ego" in capsys.readouterr().err


@pytest.mark.parametrize("about", [{"video.is_depth_map": True}, {}])
def test_depth_in_10_bit_yuv_video_is_read_as_16_bit_grey(tmp_path, about):
    features = {DEPTH: {"dtype": "video", "shape": [16, 16, 3], "info": about}}
    folder = write_folder(tmp_path / "data", "v2.1", steps={0: range(8)}, features=features)
    codes = np.arange(8 * 256, dtype=np.uint16).reshape(8, 16, 16) * 7
    video = folder / f"videos/chunk-000/{DEPTH}/episode_000000.mp4"
    write_video(video, codes, given="gray16le", stored="yuv420p10le", qp="0")
    with av.open(str(video)) as container:
        expected = [frame.to_ndarray(format="gray16le") for frame in container.decode()]
    dataset = rollbook.open_dataset(folder)
    assert (dataset.cameras, dataset.features["top_depth"].kind) == (("top",), "depth")
    found = dataset.episode(0).observations["top_depth"][..., 0]
    np.testing.assert_array_equal(found, expected)
    assert np.abs(found.astype(int) - codes).max() < 100
    assert_kept(dataset, convert(folder, tmp_path, "lerobot")[0])


@pytest.mark.parametrize(
    ("name", "channels", "dtype", "stated", "kind"),
    [
        ("wrist_depth", 1, np.uint16, "binary", "depth"),
        ("wrist_depth", 1, np.uint16, "image", "depth"),
        ("wrist", 3, np.uint16, "image", "vector"),
        ("wrist", 4, np.uint8, "image", "image"),
        ("wrist", 3, np.uint8, "binary", "image"),
    ],
)
def test_png_files_in_the_table_keep_their_values(tmp_path, name, channels, dtype, stated, kind):
    top = np.iinfo(dtype).max
    pictures = np.random.default_rng(0).integers(0, top, (8, 16, 16, channels), dtype)
    pictures[..., 3:] = top
    files = [imagecodecs.png_encode(picture) for picture in pictures]
    cells = files if stated == "binary" else [{"bytes": file, "path": None} for file in files]
    key = f"observation.images.{name}"
    folder = write_folder(
        tmp_path / "data",
        steps={0: range(8)},
        columns=lambda *_: {key: cells},
        features={key: {"dtype": stated, "shape": [16, 16, channels]}},
    )
    dataset = rollbook.open_dataset(folder)
    assert dataset.features[name].kind == kind
    np.testing.assert_array_equal(dataset.rows(0, name, 0, 8), pictures[..., :3], strict=True)
    for format in FORMATS:
        copy, _ = convert(folder, tmp_path, format)
        np.testing.assert_array_equal(copy.rows(0, name, 0, 8), pictures[..., :3], format)
