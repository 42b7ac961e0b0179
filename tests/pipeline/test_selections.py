"""A derived dataset that only chooses or relabels episodes refers to its inputs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

import rollbook
from rollbook.agents.functions.training import _handed_over
from rollbook.core.digests import size_of
from rollbook.data.formats.statistics import ExportStatistics
from rollbook.data.formats.videos import count_frames
from rollbook.data.mix import DataMix
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.project.status import status
from tests.lerobot_folders import shown, write_folder
from tests.pipeline.running import run

GOOD = Path("data/datasets/derived/good.zarr")
PARAMS = """
sources: {lab: %s}
export: {formats: []}
datasets: {good: {from: lab, exclude: [1], transforms: [{relabel: {text: lift}}]}}
"""


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, seeds, *, has_final=True, **named):
    def episode(seed):
        rng, rows = np.random.default_rng(seed), 20 + has_final
        frames = {"top": rng.integers(256, size=(rows, 32, 32, 3), dtype="u1")}
        state = {"state": rng.random((rows, 2))}
        return rollbook.Episode(state, rng.random((20, 2)), frames, seed=seed, instruction="go")

    rollbook.write_dataset(map(episode, seeds), path, fps=10, force=True, **named)


def seeds_in(path):
    return [episode.seed for episode in rollbook.open_dataset(path).episodes()]


def test_it_takes_no_room_and_reads_as_a_copy_would():
    write("mon", range(4), robot_type="left")
    write("tue", range(4, 8), has_final=False, robot_type="right")
    config = {"exclude": {"mon": [1]}, "val": "seed == 5", "allow_loss": True}
    config["transforms"] = [{"relabel": {"replace_with": {"go": "lift"}}}]
    rollbook.derive(["mon", "tue"], "chosen", rollbook.DeriveConfig(**config))
    config["transforms"] += [{"drop": {"fields": "nothing", "missing_ok": True}}]
    rollbook.derive(["mon", "tue"], "copied", rollbook.DeriveConfig(**config))
    assert size_of(Path("chosen")) < 0.01 * size_of(Path("copied"))
    chosen, copied = map(rollbook.open_dataset, ("chosen", "copied"))
    assert dict(chosen.features) == dict(copied.features)
    for ours, theirs in zip(chosen.episodes(), copied.episodes(), strict=True):
        assert ours.provenance.as_text() == theirs.provenance.as_text()
        np.testing.assert_equal(*({**vars(each), "provenance": 0} for each in (ours, theirs)))
    assert (ours.instruction, chosen.splits.count("val")) == ("lift", 1)
    assert rollbook.validate("chosen").ok


def test_an_export_stands_alone_and_the_selection_says_what_it_lacks():
    write("lab", range(3))
    rollbook.derive(["lab"], "first", rollbook.DeriveConfig(exclude=[0]))
    rollbook.derive(["first"], "second", rollbook.DeriveConfig(exclude=[0]))
    with pytest.raises(rollbook.UsageError, match=r"overlaps the input .*lab"):
        rollbook.export_dataset("second", "lab", "zarr", force=True)
    with pytest.raises(rollbook.UsageError, match="`rollbook export` makes"):
        rollbook.publish("second", Path("bucket").absolute().as_uri())
    rollbook.export_dataset("second", "alone", "zarr")
    shutil.rmtree("lab")
    assert seeds_in("alone") == [2]
    with pytest.raises(rollbook.DataError, match=r"reads its episodes from lab, and it is not at"):
        rollbook.open_dataset("second")


def test_it_outlives_a_move_and_new_episodes_but_never_gives_other_ones(tmp_path):
    write_folder(Path("a/lab"), "v2.1")
    rollbook.derive(["a/lab"], "a/good", rollbook.DeriveConfig(episodes=[2]))
    shutil.move(shutil.copytree("a/good", "copy"), "elsewhere")
    assert len(rollbook.open_dataset("elsewhere")) == 1
    shutil.move("a", "b")
    write_folder(Path("b/lab"), "v2.1", steps=dict.fromkeys(range(5), range(8)))
    assert shown(rollbook.open_dataset("b/good").frames(0, "top", 0, 1)) == [(2, 0)]
    videos = sorted(Path("b/lab/videos").rglob("*.mp4"))
    shutil.copyfile(videos[1], videos[2])
    with pytest.raises(rollbook.DataError, match="no longer has the episodes that were chosen"):
        rollbook.open_dataset("b/good")


@pytest.mark.parametrize(("version", "is_copied"), [("v2.1", True), ("v3.0", False)])
def test_an_export_holds_no_picture_of_an_episode_that_was_left_out(version, is_copied):
    write_folder(Path("lab"), version)
    rollbook.derive(["lab"], "good", rollbook.DeriveConfig(episodes=[1]))
    rollbook.export_dataset("good", "out", "lerobot")
    (video,) = Path("out").rglob("*.mp4")
    assert is_copied == any(
        video.read_bytes() == f.read_bytes() for f in Path("lab").rglob("*.mp4")
    )
    assert count_frames(video) == 8


def test_a_run_follows_a_source_that_has_moved_and_changes_no_byte():
    write("lab", range(3))
    run(PARAMS % "lab", until="derive")
    before = rollbook.read_manifest(GOOD)
    shutil.move("lab", "archive")
    Path("params.yaml").write_text(PARAMS % "archive")
    (state,) = (each for each in status(Plan(load_params())) if each.stage == "derive")
    assert state.reasons == ["an input that it refers to has moved"]
    run(until="derive")
    assert (seeds_in(GOOD), rollbook.read_manifest(GOOD)) == ([0, 2], before)


def test_a_job_fails_if_the_episodes_behind_a_selection_change_meanwhile(monkeypatch):
    write("lab", range(3))
    rollbook.derive(["lab"], "good", rollbook.DeriveConfig(exclude=[0]))
    finish = ExportStatistics.write

    def meddle(*given):
        monkeypatch.undo()
        finish(*given)
        write(lab, range(3, 6))

    lab, good, out = (Path(name).absolute() for name in ("lab", "good", "out"))
    monkeypatch.setattr(ExportStatistics, "write", meddle)
    with pytest.raises(rollbook.DataError, match="changed while the job ran"):
        rollbook.export_dataset(good, out, "zarr")
    assert not out.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputs": 3}, "inputs"),
        ({"features": []}, "is damaged"),
        ({"splits": {"val": [7]}}, "is damaged"),
        ({"relabel": [{"txt": "a"}]}, "unknown option"),
        ({"format_version": 9}, "upgrade rollbook"),
    ],
)
def test_a_damaged_record_is_named(change, message):
    write("lab", range(2))
    rollbook.derive(["lab"], "good")
    file = Path("good/rollbook-selection.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(rollbook.DataError, match=message):
        rollbook.open_dataset("good")


def test_a_selection_of_itself_is_refused():
    write("lab", range(2))
    rollbook.derive(["lab"], "good")
    Path("good/.rollbook-inputs.json").write_text('{"inputs": [["."]]}')
    with pytest.raises(rollbook.DataError, match="nested deeper than 20"):
        rollbook.open_dataset("good")


def test_a_plugins_training_finds_a_zarr_buffer_at_its_path_and_a_loader_needs_none(tmp_path):
    write("lab", range(3))
    rollbook.derive(["lab"], "good", rollbook.DeriveConfig(exclude=[0]))
    handed = _handed_over(DataMix().of(["good"])[0], tmp_path / "copy")
    assert len(next(iter(rollbook.Loader([handed], rollbook.LoaderConfig())))["action"])
    assert not (tmp_path / "copy").exists()
    assert zarr.open_group(handed.path, mode="r")["meta/episode_ends"][:].tolist() == [20, 40]
