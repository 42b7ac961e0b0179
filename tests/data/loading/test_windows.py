import itertools
import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler, default_collate

import rollbook
from tests.buffers import counting_buffer, write_buffer

LENGTHS = [5, 1, 30, 12]
ALL = rollbook.LoaderConfig(split="all", batch_size=4)


@pytest.fixture(scope="module")
def counting(tmp_path_factory):
    return counting_buffer(tmp_path_factory.mktemp("counting"), LENGTHS)


def row_of(item):
    return int(item["action"][0, 0])


@pytest.mark.parametrize("name", ["rlds", "lerobot", "zarr"])
def test_an_item_is_a_row_of_the_loaders_batch(exports, name):
    config = rollbook.LoaderConfig(
        sequence_length=2,
        action_chunk=3,
        observations="state",
        normalise="minmax",
        image_dtype="uint8",
        rewards=True,
        extras="seed",
        shuffle=False,
    )
    windows = pickle.loads(pickle.dumps(rollbook.Windows(exports[name], config)))
    batch = next(iter(rollbook.Loader(exports[name], config)))
    items = default_collate([windows[index] for index in range(32)])
    assert items.pop("instruction") == list(batch.pop("instruction"))
    torch.testing.assert_close(items, batch, rtol=0, atol=0)
    episode = rollbook.open_dataset(exports[name]).episode(0)
    np.testing.assert_array_equal(
        batch["images"][0][7, -1], next(iter(episode.frames.values()))[7], strict=True
    )
    np.testing.assert_array_equal(batch["reward"][7], episode.reward[7:10])
    assert batch["action"].abs().max() == pytest.approx(1, abs=1e-4)


def test_workers_and_ranks_see_each_window_once(counting):
    windows, seen = rollbook.Windows(counting, ALL, transform=row_of), []
    for rank in range(2):
        sampler = DistributedSampler(windows, num_replicas=2, rank=rank)
        seen += torch.cat(list(DataLoader(windows, 5, sampler=sampler, num_workers=2))).tolist()
    assert sorted(seen) == list(range(len(windows))) == list(range(sum(LENGTHS)))
    assert windows[-1] == sum(LENGTHS) - 1
    with pytest.raises(IndexError):
        windows[len(windows)]


def test_a_loader_under_workers_repeats_nothing(counting):
    batches = DataLoader(rollbook.Loader(counting, ALL), batch_size=None, num_workers=2)
    rows = torch.cat([batch["action"][:, 0, 0] for batch in batches])
    assert sorted(rows.tolist()) == list(range(sum(LENGTHS)))


def test_no_epoch_is_empty_after_one_that_was_left_early(counting):
    loader = rollbook.Loader(counting, ALL)
    assert [len(list(itertools.islice(loader, 12))) for _ in range(4)] == [12] * 4


@pytest.mark.parametrize("normalise", ["standard", "quantile", "minmax"])
def test_a_nearly_constant_dimension_stays_bounded(tmp_path, normalise):
    action = np.random.default_rng(0).normal(0, 1e-5, (2000, 1))
    action[[5, 50, 500]] = -1
    write_buffer(tmp_path, [2000], action=action)
    config = rollbook.LoaderConfig(cameras=(), normalise=normalise, batch_size=2000, shuffle=False)
    (batch,) = loader = rollbook.Loader(tmp_path, config)
    assert 0.9 < batch["action"].abs().max() <= 10
    np.testing.assert_allclose(loader.denormalise(batch["action"])[:, 0], action, atol=1e-6)
