"""Each check catches a fault planted in real data."""

import dataclasses
import shutil

import numpy as np
import pytest

import rollbook
from rollbook.data.formats.store.writer import StoreWriter
from tests.folders import array


def errors(store, check, **config):
    report = rollbook.validate(store, rollbook.ValidateConfig(**config))
    found = [f for f in report.findings if f.check == check and f.severity == "error"]
    assert report.checks[check] == ("failed" if found else "passed")
    return found


def place(findings):
    (finding,) = findings
    return finding.episode, finding.step, finding.field


def row(store, episode, step):
    return int([0, *array(store, "meta/episode_ends")[:]][episode]) + step


def test_a_clean_dataset_passes_every_check_exactly(dataset):
    report = rollbook.validate(dataset, rollbook.ValidateConfig(tolerance=0))
    assert report.as_json()["findings"] == []
    of_other_formats = (
        "indices",
        "timestamps",
        "video_length",
        "shared_video",
        "statistics",
        "lost_chunks",
        *("lengths", "tasks", "version", "absent_cameras", "action_mismatch"),
    )
    not_passed = {check: state for check, state in report.checks.items() if state != "passed"}
    assert not_passed == dict.fromkeys(
        ("flags", "split_leak", "near_split_leak", *of_other_formats), "skipped"
    )


def test_frame_checks_are_skipped_without_frames(episodes):
    report = rollbook.validate(episodes, workers=2)
    assert report.ok
    assert report.checks["blank_frames"] == report.checks["frozen_frames"] == "skipped"


@pytest.mark.parametrize("chunk", ["data/corner4/0/0/0/0", "data/reward/0", "meta/seed/0"])
def test_a_lost_chunk(dataset_copy, chunk):
    (dataset_copy / chunk).unlink()
    assert [f.message for f in errors(dataset_copy, "digests")] == [f"{chunk} is missing"]
    assert chunk in errors(dataset_copy, "structure")[0].message


def test_a_truncated_chunk(dataset_copy):
    chunk = dataset_copy / "data/state/0/0"
    chunk.write_bytes(chunk.read_bytes()[:100])
    assert "is damaged" in errors(dataset_copy, "structure")[0].message


def test_one_changed_pixel(dataset_copy):
    array(dataset_copy, "data/corner4")[5, 0, 0, 0] ^= 1
    assert "has changed" in errors(dataset_copy, "digests")[0].message


def test_a_lost_manifest(dataset_copy):
    next(dataset_copy.glob("manifest-*.json")).unlink()
    assert "no manifests" in errors(dataset_copy, "digests")[0].message


def test_a_short_array_fails_the_structure_and_passes_nothing_else(dataset_copy):
    reward = array(dataset_copy, "data/reward")
    reward.resize((reward.shape[0] - 1,))
    assert "data/reward" in errors(dataset_copy, "structure")[0].message
    assert "passed" not in rollbook.validate(dataset_copy).checks.values()


def test_a_lost_array(dataset_copy):
    shutil.rmtree(dataset_copy / "final/state")
    assert "no array final/state" in errors(dataset_copy, "structure")[0].message


def test_episode_ends_out_of_order(dataset_copy):
    array(dataset_copy, "meta/episode_ends")[1] = 2
    assert "episode 1: meta/episode_ends" in errors(dataset_copy, "structure")[0].message


@pytest.mark.parametrize("key", ["qvel", "action"])
def test_a_nan(dataset_copy, key):
    array(dataset_copy, f"data/{key}")[row(dataset_copy, 1, 4), 2] = np.nan
    assert place(errors(dataset_copy, "finite")) == (1, 4, key)


def test_an_action_out_of_range(dataset_copy):
    array(dataset_copy, "data/action")[row(dataset_copy, 2, 6), 3] = 24.6
    assert place(errors(dataset_copy, "action_range")) == (2, 6, "action")


def test_one_changed_action(dataset_copy):
    array(dataset_copy, "data/action")[row(dataset_copy, 2, 7), 0] *= 0.9
    assert place(errors(dataset_copy, "resimulation")) == (2, 7, "action")


def test_one_changed_action_among_noisy_ones_shows_in_the_next_state(dataset_copy):
    array(dataset_copy, "data/action")[row(dataset_copy, 1, 7), 0] *= 0.5
    assert place(errors(dataset_copy, "resimulation")) == (1, 8, "state")


@pytest.mark.parametrize("key", ["state", "qpos", "proprio", "reward", "expert_action"])
def test_one_changed_value_beyond_the_tolerance(dataset_copy, key):
    array(dataset_copy, f"data/{key}")[row(dataset_copy, 1, 9)] += 1e-3
    assert place(errors(dataset_copy, "resimulation")) == (1, 9, key)
    assert not errors(dataset_copy, "resimulation", tolerance=1e-2)


def test_a_wrong_seed(dataset_copy):
    array(dataset_copy, "meta/seed")[0] += 1
    assert place(errors(dataset_copy, "resimulation")) == (0, 0, "rand_vec")


def test_a_wrong_success_label(dataset_copy):
    array(dataset_copy, "meta/success")[0] = False
    last = row(dataset_copy, 1, -1)
    assert place(errors(dataset_copy, "resimulation")) == (0, last, "success")


def test_a_blank_frame(dataset_copy):
    array(dataset_copy, "data/gripperPOV")[row(dataset_copy, 1, 3)] = 0
    assert place(errors(dataset_copy, "blank_frames")) == (1, 3, "gripperPOV")


def test_frozen_frames(dataset_copy):
    frames = array(dataset_copy, "data/corner4")
    frames[11:21] = np.repeat(frames[10][None], 10, axis=0)
    assert place(errors(dataset_copy, "frozen_frames")) == (0, 11, "corner4")


def test_a_duplicate_episode(episodes, tmp_path):
    source, copy = rollbook.Store(episodes), StoreWriter(tmp_path)
    for index in (0, 1, 0):
        episode = source.episode(index)
        copy.add(
            dataclasses.replace(episode, metadata=episode.metadata | {"attempt": copy.episodes})
        )
    copy.finish(source.attributes)
    (finding,) = errors(tmp_path, "duplicates")
    assert (finding.episode, finding.message[-9:]) == (2, "episode 0")


def test_idle_steps_warn_of_an_episode_and_fail_a_store(dataset_copy):
    state = array(dataset_copy, "data/state")
    state[: row(dataset_copy, 1, 0)] = 0
    findings = rollbook.validate(dataset_copy).findings
    assert [(f.severity, f.episode) for f in findings if f.check == "idle_steps"] == [
        ("warning", 0)
    ]
    assert errors(dataset_copy, "idle_steps", max_idle_share=0.1)


def test_nothing_downstream_reads_a_store_that_fails(dataset_copy, tmp_path):
    array(dataset_copy, "data/action")[7, 0] *= 0.9
    with pytest.raises(rollbook.DataError, match="resimulation, episode 0, step 7"):
        rollbook.export_dataset(dataset_copy, tmp_path / "rlds")
    with pytest.raises(rollbook.DataError, match="failed validation"):
        rollbook.train_bc([dataset_copy], tmp_path / "model")
    assert list(tmp_path.iterdir()) == [dataset_copy]
