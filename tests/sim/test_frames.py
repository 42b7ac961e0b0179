"""The ways to keep frames."""

import gc
import json
import re
import shutil
import weakref
from pathlib import Path

import numpy as np
import pytest
import zarr

import rollbook
from rollbook.core.digests import size_of
from rollbook.data.formats.mp4 import VideoWriter
from rollbook.data.images import decode_images, encode_jpegs
from rollbook.rendering.cpu.assets import Assets
from rollbook.sim import on_demand
from rollbook.sim.render import render as render_stage
from rollbook.sim.validate import gate
from rollbook.stages.artifact import Artifact
from rollbook.stages.export import EXPORT
from rollbook.stages.validate import VALIDATE
from rollbook.suites.metaworld.simulator import MetaWorld
from tests.folders import array, contents
from tests.lerobot_folders import write_video

SIZE = (32, 48)
WAYS = ("jpeg", "on_demand")


@pytest.fixture(scope="module")
def kept(episodes, tmp_path_factory):
    paths = {way: tmp_path_factory.mktemp("kept") / f"{way}.zarr" for way in (*WAYS, "video")}
    for way, path in paths.items():
        rollbook.render(episodes, path, rollbook.RenderConfig(size=SIZE, frames=way))
    return paths


def expected(dataset, way, index, camera):
    frames = rollbook.Store(dataset).frames(index, camera)
    return decode_images(encode_jpegs(frames, 95), "") if way == "jpeg" else frames


def test_plain_zarr_reads_lossless_frames_and_jpeg_files(dataset, kept):
    store = rollbook.Store(dataset)
    frames = store.frames(0, "corner4")[:-1]
    plain = zarr.open_array(dataset / "data/corner4", mode="r")[: len(frames)]
    np.testing.assert_array_equal(plain.transpose(0, 2, 3, 1), frames)
    files = zarr.open_array(kept["jpeg"] / "data/corner4", mode="r")[: len(frames)]
    assert files.tolist() == encode_jpegs(frames, 95)
    versions = [
        rollbook.Store(each).attributes["format_version"] for each in (dataset, *kept.values())
    ]
    assert versions == [1, 2, 2, 3]


@pytest.mark.parametrize("way", WAYS)
def test_any_rows_read_as_the_lossless_stores_do(dataset, kept, way):
    store = rollbook.open_dataset(kept[way])
    assert store.features == rollbook.Store(dataset).features
    for index, camera, rows in (
        (2, "gripperPOV", slice(5, 9)),
        (0, "corner4", slice(0, None)),
        (1, "corner4", slice(-1, None)),
    ):
        found = store.frames(index, camera, rows.start, rows.stop)
        np.testing.assert_array_equal(found, expected(dataset, way, index, camera)[rows])


@pytest.mark.parametrize("way", WAYS)
def test_it_is_an_ordinary_dataset(dataset, kept, way, tmp_path):
    assert rollbook.validate(kept[way]).checks == rollbook.validate(dataset).checks
    rollbook.export_dataset(kept[way], tmp_path / "zarr", "zarr")
    copy = rollbook.Store(tmp_path / "zarr")
    np.testing.assert_array_equal(copy.frames(1, "corner4"), expected(dataset, way, 1, "corner4"))
    rollbook.export_dataset(kept[way], tmp_path / "lerobot", "lerobot")
    assert len(list(tmp_path.glob("lerobot/videos/*/*/*.mp4"))) == 2
    rollbook.report(kept[way], tmp_path / "page", rollbook.ReportConfig(episodes=1))
    assert len(list(tmp_path.glob("page/videos/*.mp4"))) == 2
    config = rollbook.LoaderConfig(cameras=(0, 1), sequence_length=2, image_dtype="uint8")
    batch = next(iter(rollbook.Loader(kept[way], config)))
    for index, step, window in zip(
        batch["episode"], batch["step"], batch["images"][1], strict=True
    ):
        np.testing.assert_array_equal(
            window[-1], expected(dataset, way, int(index), "gripperPOV")[step]
        )


def test_rlds_takes_jpeg_files_over_without_decoding_them(exports, kept, tmp_path, monkeypatch):
    config = rollbook.ExportConfig(val_share=0.3)
    job = EXPORT.job(
        [Artifact.at(kept["jpeg"])], "rlds", "handle_press_v3", config, tmp_path / "out"
    )
    monkeypatch.setattr("rollbook.data.formats.store.reader.decode_images", None)
    job.run()
    assert contents(tmp_path / "out/1.0.0") == contents(exports["rlds"])


def test_on_demand_keeps_no_picture_of_any_modality(episodes, tmp_path):
    config = rollbook.RenderConfig(
        cameras="corner4", size=48, modalities="rgb,depth,points", points={"count": 64}, look={}
    )
    for way in ("lossless", "on_demand"):
        rollbook.render(episodes, tmp_path / way, config.model_copy(update={"frames": way}))
    assert size_of(tmp_path / "on_demand") < 3 * size_of(episodes)
    stored, drawn = (rollbook.Store(tmp_path / way).episode(1) for way in ("lossless", "on_demand"))
    np.testing.assert_equal(
        *([dict(each.observations), dict(each.frames)] for each in (stored, drawn))
    )


def test_frames_that_come_out_otherwise_are_an_error_that_says_why(kept, tmp_path, monkeypatch):
    path = Path(shutil.copytree(kept["on_demand"], tmp_path / "copy"))
    array(path, "data/qpos")[4, 1] += 0.2
    with pytest.raises(
        rollbook.DataError, match=r"step 4: corner4 is not drawn as it was.*states or digests"
    ):
        rollbook.Store(path).frames(0, "corner4")
    assert rollbook.validate(path).checks["structure"] == "failed"
    monkeypatch.setattr(on_demand, "PICTURE_VERSION", 99)
    with pytest.raises(rollbook.DataError, match=r"renderer was \d+ and is 99"):
        rollbook.Store(path).frames(0, "corner4")
    rollbook.render(kept["on_demand"], tmp_path / "anew", rollbook.RenderConfig(size=16))
    assert "recipe" not in rollbook.Store(tmp_path / "anew").attributes


@pytest.mark.parametrize("damage", ["cut", "missing", "header", "size"])
def test_damaged_jpeg_files_are_named(kept, tmp_path, damage):
    path = Path(shutil.copytree(kept["jpeg"], tmp_path / "copy"))
    chunk = path / "data/corner4/0"
    if damage == "cut":
        chunk.write_bytes(chunk.read_bytes()[:5000])
    elif damage == "missing":
        chunk.unlink()
    elif damage == "header":
        (path / "data/corner4/.zarray").write_text("[]")
    else:
        attributes = json.loads((path / ".zattrs").read_text())
        attributes["drawn"][0]["shape"] = [8, 8, 3]
        (path / ".zattrs").write_text(json.dumps(attributes))
    with pytest.raises(rollbook.DataError, match="corner4"):
        rollbook.Store(path).frames(0, "corner4")


def test_video_shows_the_frames_within_the_codecs_error_and_lerobot_copies_it(
    dataset, kept, tmp_path, monkeypatch
):
    store, plain = rollbook.open_dataset(kept["video"]), rollbook.Store(dataset)
    assert store.features == plain.features
    assert rollbook.validate(kept["video"]).checks == rollbook.validate(dataset).checks
    frames = store.frames(1, "corner4")
    assert np.abs(frames - plain.frames(1, "corner4").astype(float)).mean() < 8
    np.testing.assert_array_equal(store.frames(1, "corner4", 13, 17), frames[13:17])
    monkeypatch.setattr(VideoWriter, "add_frame", None)
    rollbook.export_dataset(kept["video"], tmp_path, "lerobot", strict=True)
    assert rollbook.validate(tmp_path).ok
    np.testing.assert_array_equal(rollbook.open_dataset(tmp_path).frames(1, "corner4"), frames[:-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frames: frames[::-1], "step 0: the picture is not the one that was drawn"),
        (lambda frames: frames[..., ::-1], "step 0: the picture is not"),
        (lambda frames: np.r_[frames[:9], frames[9:10] // 2, frames[10:]], "step 9: the picture"),
        (lambda frames: frames[1:], r"has \d+ frames, and \d+ were drawn"),
        (lambda frames: frames[:, :16], "another size"),
    ],
)
def test_validation_finds_a_video_that_is_not_what_was_drawn(kept, tmp_path, change, message):
    path, frames = tmp_path / "copy", rollbook.Store(kept["video"]).frames(1, "gripperPOV")
    shutil.copytree(kept["video"], path)
    wrong = np.ascontiguousarray(change(frames))
    write_video(path / "videos/gripperPOV/000001.mp4", wrong, fps=80, stored="yuv420p", bf="0")
    (finding,) = [each for each in rollbook.validate(path).findings if each.check != "digests"]
    assert (finding.check, finding.episode) == ("structure", 1)
    assert re.search(message, finding.message)


@pytest.mark.parametrize("way", [*WAYS, "video"])
def test_parts_and_earlier_stores_give_the_same_bytes(episodes, kept, way, tmp_path):
    config = rollbook.RenderConfig(size=SIZE, frames=way)
    for name, options in {
        "part": {"span": (1, 3)},
        "joined": {"parts": [tmp_path / "part"]},
        "first": {"span": (0, 1)},
        "grown": {"earlier": tmp_path / "first"},
    }.items():
        render_stage(
            tmp_path / name, episodes, config=config, resume=tmp_path / f"{name}-work", **options
        )
    whole = {
        k: v for k, v in contents(kept[way]).items() if not k.startswith(("manifest-", ".rollbook"))
    }
    assert contents(tmp_path / "joined") == contents(tmp_path / "grown") == whole


def test_a_store_of_unknown_origin_is_simulated_and_gives_the_same_frames(
    episodes, dataset, tmp_path
):
    bare = Path(
        shutil.copytree(episodes, tmp_path / "bare", ignore=shutil.ignore_patterns("manifest-*"))
    )
    config = rollbook.RenderConfig(size=SIZE)
    render_stage(tmp_path / "out", bare, config=config, resume=tmp_path / "work")
    assert contents(tmp_path / "out/data") == contents(dataset / "data")
    array(bare, "data/action")[3, :3] *= -1
    with pytest.raises(rollbook.DataError, match="do not lead to the stored state"):
        render_stage(tmp_path / "other", bare, config=config, resume=tmp_path / "more")


def test_the_second_gate_simulates_unless_the_first_proved_the_very_numbers(
    episodes, dataset, tmp_path, monkeypatch
):
    config, steps = rollbook.ValidateConfig(), []
    job = VALIDATE.job(Artifact.at(episodes), config, tmp_path / "first")
    job.run()
    other = tmp_path / "other.zarr"
    rollbook.collect("handle-press-v3", other, rollbook.CollectConfig(episodes=1))
    step = MetaWorld.step
    monkeypatch.setattr(MetaWorld, "step", lambda *given: (steps.append(1), step(*given))[1])
    for store, count in ((dataset, 0), (other, rollbook.Store(other).steps)):
        gate(tmp_path, store, job.out, config=config)
        assert (
            json.loads((tmp_path / "report.json").read_text())["checks"]["resimulation"] == "passed"
        )
        assert len(steps) == count


def test_textures_are_freed_when_the_next_store_is_drawn(episodes, kept, tmp_path):
    rollbook.render(episodes, tmp_path / "other", rollbook.RenderConfig(size=8, frames="on_demand"))
    gc.disable()
    try:
        rollbook.Store(kept["on_demand"]).frames(0, "corner4", 0, 1)
        held = [weakref.ref(each) for each in gc.get_objects() if type(each) is Assets]
        rollbook.Store(tmp_path / "other").frames(0, "corner4", 0, 1)
        assert any(each() is None for each in held)
    finally:
        gc.enable()
