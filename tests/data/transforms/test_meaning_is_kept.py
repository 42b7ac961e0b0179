"""Transforms and the loader keep an episode's reward, its motion and its geometry."""

from dataclasses import replace

import numpy as np
import pytest

import rollbook
from rollbook.core import lazy
from rollbook.data.transforms.rows import trim_idle

SIZE = (24, 32)
LENS = np.float32([[20, 0, 15.5], [0, 20, 11.5], [0, 0, 1]])


def walk(seed=0, steps=31, scale=1.0, **feature):
    """The first two dimensions of the action move a point, and the third opens a gripper."""
    rng = np.random.default_rng(seed)
    moves = rng.normal(size=(steps, 2)).astype(np.float32)
    state = np.vstack([[0, 0], (scale * moves).cumsum(axis=0)]).astype(np.float32)
    action = np.c_[moves, np.arange(steps) > 10].astype(np.float32)
    described = {"action": rollbook.Feature("vector", np.float32, (3,), **feature)}
    return rollbook.Episode({"state": state}, action, features=described)


def scene():
    """Red and depth both tell each pixel's column, and green and the labels its row."""
    rows, columns = np.indices(SIZE)
    frame = np.dstack([8 * columns, 8 * rows, 0 * rows]).astype(np.uint8)
    observations = {
        "state": np.arange(8, dtype=np.float32).reshape(4, 2),
        "top_depth": np.float32([columns] * 4),
        "top_segmentation": np.int16([rows] * 4),
        "top_intrinsics": np.stack([LENS] * 4),
        "side_intrinsics": np.stack([LENS] * 4),
    }
    features = {
        "top_depth": rollbook.Feature("depth", np.float32, SIZE),
        "top_segmentation": rollbook.Feature("segmentation", np.int16, SIZE),
    }
    frames = dict.fromkeys(("top", "side"), np.stack([frame] * 4))
    return rollbook.Episode(observations, np.ones((3, 2), np.float32), frames, features=features)


def assert_aligned(frame, depth, labels, lens):
    """Each pixel's colour, depth, label and ray all lead to the same pixel of the original."""
    assert frame.shape[:2] == depth.shape == labels.shape
    rows, columns = np.indices(depth.shape)
    rays = LENS @ np.linalg.inv(lens) @ np.stack([columns, rows, 0 * rows + 1]).reshape(3, -1)
    inner = (slice(1, -1),) * 2
    for ray, colour, nearest in zip(rays, frame.transpose(2, 0, 1), (depth, labels), strict=False):
        np.testing.assert_allclose(ray.reshape(depth.shape)[inner], colour[inner] / 8, atol=0.13)
        np.testing.assert_allclose(ray.reshape(depth.shape), nearest, atol=0.501)


@pytest.mark.parametrize("has_final", [True, False])
@pytest.mark.parametrize("rewarded", [[9], [7], [7, 8, 9]])
def test_trimming_keeps_a_sparse_reward(has_final, rewarded):
    state = np.float32([0, 0, 0, 1, 2, 3, 3, 3, 3, 3, 3])[: 10 + has_final, None]
    reward = np.isin(np.arange(10), rewarded).astype(np.float32)
    actions = np.arange(10.0)[:, None]
    trimmed = trim_idle(rollbook.Episode({"s": state}, actions, has_final=has_final, reward=reward))
    moving = [2, 3, 4] if has_final else [2, 3, 4, 5]
    assert trimmed.action[:, 0].tolist() == moving + sorted({rewarded[0], rewarded[-1]})
    assert trimmed.reward[-1] == 1
    assert trimmed.observations["s"][[0, -1], 0].tolist() == [0, 3]


@pytest.mark.parametrize(
    ("reward", "kept"),
    [
        ([-1] * 9 + [0], [2, 3, 4, 9]),
        ([*range(1, 10), 50], [2, 3, 4, 9]),
        (range(1, 11), [2, 3, 4]),
    ],
)
def test_trimming_keeps_a_bonus_and_cuts_a_dense_reward(reward, kept):
    state = np.float32([0, 0, 0, 1, 2, 3, 3, 3, 3, 3, 3])[:, None]
    episode = rollbook.Episode({"s": state}, np.arange(10.0)[:, None], reward=np.array(reward))
    assert trim_idle(episode).action[:, 0].tolist() == kept


@pytest.mark.parametrize(
    ("episode", "options"),
    [
        (walk(meaning=("change", "change", "other"), scale=0), ""),
        (walk(names=("dx", "delta_y", "gripper"), scale=0), ""),
        (walk(), ""),
        (walk(scale=0.01), ""),
        (walk(scale=0), ", actions: sum, absolute: 2"),
    ],
    ids=["stated", "named", "equal to the motion", "in step with it", "told"],
)
def test_resampling_keeps_all_of_the_motion(derive, episode, options):
    (slow,) = derive(f"transforms: [{{resample: {{fps: 10{options}}}}}]", lab=[episode])
    travelled = episode.action[:, :2].cumsum(axis=0)[[*range(2, 31, 3), 30]]
    np.testing.assert_allclose(slow.action[:, :2].cumsum(axis=0), travelled, atol=1e-5)
    assert slow.action[:, 2].tolist() == episode.action[::3, 2].tolist()


def test_velocities_are_averaged_and_places_are_taken(derive):
    fast = walk(scale=1 / 30, steps=30)
    targets = replace(walk(1, 30), action=np.c_[walk(1, 30).observations["state"][1:], np.ones(30)])
    moved, placed = derive("transforms: [{resample: {fps: 10}}]", a=[fast], b=[targets])
    np.testing.assert_allclose(
        moved.action[:, :2] / 10, np.diff(moved.observations["state"], axis=0), atol=1e-6
    )
    np.testing.assert_array_equal(placed.action, targets.action[::3])


def test_actions_of_which_only_some_are_known_to_be_changes_are_not_guessed(derive):
    episode = walk()
    episode.action[:, 2] = np.random.default_rng(5).normal(size=31)
    with pytest.raises(rollbook.UsageError, match=r"\[0, 1\] are changes.*what \[2\] are"):
        derive("transforms: [{resample: {fps: 10}}]", lab=[episode])


def test_actions_that_mean_different_things_are_not_merged(derive):
    with pytest.raises(rollbook.DataError, match="needs the same actions throughout"):
        derive("", a=[walk(0, meaning="change")], b=[walk(1, meaning="place")])


@pytest.mark.parametrize("fields", ["", ", fields: top"])
def test_resizing_takes_depth_and_intrinsics_along(derive, fields, monkeypatch):
    monkeypatch.setattr(lazy, "PIECE_BYTES", 5000)
    (small,) = derive(f"transforms: [{{resize: {{size: [12, 8]{fields}}}}}]", lab=[scene()])
    seen = {name: rows[-1] for name, rows in small.observations.items()}
    assert seen["top_depth"].shape == (12, 8)
    assert_aligned(
        small.frames["top"][-1], seen["top_depth"], seen["top_segmentation"], seen["top_intrinsics"]
    )
    assert np.array_equal(seen["side_intrinsics"], LENS) == bool(fields)


@pytest.mark.parametrize("size", [None, (12, 20)])
def test_the_loader_crops_depth_and_intrinsics_with_their_picture(tmp_path, size):
    rollbook.write_dataset([scene()], tmp_path / "data")
    names = ["top_depth", "top_segmentation", "top_intrinsics"]
    config = rollbook.LoaderConfig(
        cameras=["side", "top"],
        observations=names,
        size=size,
        random_crop_factor=0.7,
        normalise="standard",
        batch_size=4,
    )
    batch = next(iter(rollbook.Loader(tmp_path / "data", config)))
    fields = [batch["observations"][name][:, 0].numpy() for name in names]
    assert len(np.unique(fields[2], axis=0)) > 1
    for sample in zip(255 * batch["images"]["top"][:, 0].numpy(), *fields, strict=True):
        assert_aligned(*sample)
