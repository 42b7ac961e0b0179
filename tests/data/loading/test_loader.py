import itertools
import json
import tracemalloc
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rollbook
from rollbook.data.loading.order import epoch_order
from rollbook.data.loading.resize import crop_and_resize
from tests.buffers import counting_buffer, write_buffer

LENGTHS = [5, 1, 30, 12, 9]


def loader(paths, **config):
    defaults = {"batch_size": 4, "split": "all", "drop_last": False}
    return rollbook.Loader(paths, rollbook.LoaderConfig(**defaults | config))


def rows_of(batches):
    return [int(row) for batch in batches for row in batch["action"][:, 0, 0]]


def assert_same(first, second):
    for ours, theirs in zip(first, second, strict=True):
        assert ours.pop("instruction") == theirs.pop("instruction")
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.fixture(scope="module")
def counting(tmp_path_factory):
    return counting_buffer(tmp_path_factory.mktemp("counting"), LENGTHS)


def test_windows_and_chunks_stay_in_their_episode(counting):
    options = {"sequence_length": 3, "action_chunk": 4, "observations": "state"}
    (batch,) = loader(counting, batch_size=100, **options)
    starts = np.cumsum([0, *LENGTHS])
    assert len(batch["step"]) == sum(LENGTHS)
    for index, (episode, step) in enumerate(
        zip(batch["episode"], batch["step"].tolist(), strict=True)
    ):
        past = [starts[episode] + max(step - back, 0) for back in (2, 1, 0)]
        real = [step + ahead < LENGTHS[episode] for ahead in range(4)]
        assert batch["observations"]["state"][index, :, 0].tolist() == past
        assert (batch["images"][0][index, :, 3, 3, 0] * 255).round().tolist() == past
        assert batch["window_mask"][index].tolist() == [step >= 2, step >= 1, True]
        assert batch["action_mask"][index].tolist() == real
        assert batch["action"][index, :, 0].tolist() == [(past[-1] + n) * real[n] for n in range(4)]
        assert batch["terminate"][index, -1].tolist() == [real[1], not real[1]]


@pytest.mark.parametrize("name", ["rlds", "lerobot", "zarr"])
def test_every_format_gives_the_stores_batch(dataset, exports, name):
    options = {"shuffle": False, "cameras": (0, "gripperPOV"), "observations": "hand_target"}
    ours, theirs = (next(iter(loader(path, **options))) for path in (exports[name], dataset))
    for camera, images in ours.pop("images").items():
        assert (images - theirs["images"][camera]).abs().mean() < 0.04
    del theirs["images"]
    assert_same([ours], [theirs])


def test_a_store_and_its_export_split_alike_and_mask_the_final_step(dataset, exports):
    for path in (dataset, exports["rlds"]):
        (batch,) = loader(path, split="val", val_share=0.3, batch_size=500, shuffle=False)
        source = rollbook.Store(dataset).episode(1)
        assert batch["action_mask"][:, 0].tolist() == [True] * len(source) + [False]
        np.testing.assert_array_equal(batch["action"][:-1, 0], source.action)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=60), st.integers(1, 12), st.integers(0, 9))
def test_an_epoch_has_each_window_once(lengths, run_length, epoch):
    config = rollbook.LoaderConfig(run_length=run_length)
    order = epoch_order(np.array(lengths), np.zeros(len(lengths)), config, epoch)
    expected = [(entry, step) for entry, length in enumerate(lengths) for step in range(length)]
    assert sorted(zip(order.entry, order.step, strict=True)) == expected
    assert ((order.first <= order.step) & (order.step < order.stop)).all()


def test_the_shuffle_spans_the_whole_dataset():
    order = epoch_order(np.full(1000, 80), np.zeros(1000), rollbook.LoaderConfig(), 0)
    assert abs(np.corrcoef(order.entry, np.arange(80_000))[0, 1]) < 0.05
    assert np.mean([len(set(batch)) for batch in order.entry.reshape(-1, 32)]) > 31
    assert np.ptp(order.entry[:32]) > 700


def test_batches_depend_on_the_seed_and_epoch_but_not_on_workers_or_memory(dataset):
    options = {"random_crop_factor": 0.8, "sequence_length": 2}
    first = loader(dataset, workers=1, memory_mb=65, **options)
    second = loader(dataset, workers=5, **options)
    for _ in range(2):
        assert_same(first, second)
    orders = [
        rows_of([{"action": b["step"][:, None, None]} for b in each])
        for each in (first, first, loader(dataset, seed=1))
    ]
    assert len(set(map(tuple, orders))) == 3


def test_ranks_share_an_epoch_out(counting):
    shares = [rows_of(loader(counting, rank=rank, world_size=4)) for rank in range(4)]
    assert sorted(itertools.chain(*shares)) == list(range(sum(LENGTHS)))
    even = [
        loader(counting, rank=rank, world_size=4, batch_size=5, drop_last=True) for rank in range(4)
    ]
    assert [len(rows_of(each)) for each in even] == [5 * len(even[0])] * 4 == [10] * 4


def test_a_new_loader_resumes_mid_epoch(dataset):
    options = {"random_crop_factor": 0.8}
    first, second = loader(dataset, **options), loader(dataset, workers=1, **options)
    first.set_epoch(3)
    batches = iter(first)
    for _ in range(5):
        next(batches)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert_same(batches, second)
    assert_same(first, second)
    with pytest.raises(rollbook.UsageError, match="another order"):
        loader(dataset, seed=1).load_state_dict(first.state_dict())


def test_a_window_shares_its_crop_and_the_cache_does_not_freeze_it(tmp_path):
    y, x = np.indices((20, 20), np.uint8)
    write_buffer(tmp_path, [40], cam=np.stack([y, x, x], -1)[None].repeat(40, axis=0))
    each = loader(
        tmp_path, sequence_length=3, random_crop_factor=0.5, size=10, batch_size=40, shuffle=False
    )
    corners = [(batch["images"][0][:, :, 0, 0, :2] * 255).round() for _ in "12" for batch in each]
    assert (corners[0] == corners[0][:, :1]).all()
    assert (corners[0] != corners[1]).any(dim=2).float().mean() > 0.9
    assert set(torch.cat(corners).flatten().tolist()) == set(range(11))


@pytest.mark.parametrize("size", [(1, 1), (7, 50), (20, 30), (45, 11)])
def test_the_resize_is_bilinear(size):
    frame = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8)
    out = np.empty((1, *size, 3), np.float32)
    crop_and_resize([frame], 0.5, (0.999, 0.999), out)
    crop = torch.from_numpy(frame[None, 20:, 30:] / 255).permute(0, 3, 1, 2)
    expected = torch.nn.functional.interpolate(crop, size, mode="bilinear").permute(0, 2, 3, 1)
    np.testing.assert_allclose(out, expected, atol=1e-6)


def test_a_crop_of_one_and_a_limit_above_the_size_change_nothing(dataset):
    assert_same(loader(dataset, random_crop_factor=1.0, episode_limit=10_000), loader(dataset))


def test_the_episode_limit_takes_the_first(counting):
    assert sorted(rows_of(loader(counting, episode_limit=2))) == list(range(6))


def test_weights_set_each_datasets_share(counting, tmp_path):
    small = counting_buffer(tmp_path, [3], start=100)
    rows = Counter(rows_of(loader([counting, small], weights=(1, 3))))
    assert [rows.pop(row) for row in (100, 101, 102)] == [15] * 3
    assert list(rows.values()) == [1] * 15


@pytest.mark.parametrize("kind", ["standard", "quantile"])
def test_validation_data_is_normalised_by_the_training_data(counting, kind):
    each = loader(counting, split="val", normalise=kind, batch_size=9, shuffle=False)
    train, (batch,) = np.arange(48), each
    low, high = np.quantile(train, [0.01, 0.99])
    spread = train.std() if kind == "standard" else (high - low) / 2
    np.testing.assert_allclose(batch["action"].ravel(), (np.arange(48, 57) - 23.5) / spread, 1e-5)
    np.testing.assert_allclose(each.denormalise(batch["action"]).ravel(), range(48, 57), 1e-5)


def test_memory_stays_within_the_budget(tmp_path):
    write_buffer(tmp_path, [400, 800], cam=np.ones((800, 256, 256, 3), np.uint8))
    next(iter(loader(tmp_path, size=16)))
    tracemalloc.start()
    count = sum(len(batch["step"]) for batch in loader(tmp_path, size=16, workers=1, memory_mb=100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 800
    assert peak < 100e6 < 800 * 256 * 256 * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cameras": "corner"}, "did you mean 'corner4'"),
        ({"cameras": 2}, "has 2 cameras"),
        ({"observations": "stat"}, "did you mean 'state'"),
        ({"split": "test"}, r"no episode is in the split 'test'; there are \['train'\]"),
        ({"weights": (1, 2)}, "2 weights for 1 datasets"),
        ({"memory_mb": 10}, "memory_mb is 10, and the loader needs"),
        ({"batch_size": 1000, "drop_last": True}, "do not fill one batch"),
    ],
)
def test_a_fault_names_itself(dataset, options, message):
    with pytest.raises(rollbook.UsageError, match=message):
        loader(dataset, **options)


def test_a_stride_spaces_a_windows_steps(dataset):
    options = {"sequence_length": 3, "stride": 4, "observations": ["state"], "shuffle": False}
    batch = next(iter(rollbook.Loader(dataset, rollbook.LoaderConfig(**options))))
    episode = rollbook.Store(dataset).episode(0)
    np.testing.assert_array_equal(
        batch["observations"]["state"][6], episode.observations["state"][[0, 2, 6]]
    )
    np.testing.assert_allclose(
        batch["images"][0][6], episode.frames["corner4"][[0, 2, 6]] / 255, atol=1e-6
    )
    assert batch["window_mask"][6].tolist() == [False, True, True]


def test_a_view_of_a_batch_that_is_kept_is_never_written_over(dataset):
    loader = rollbook.Loader(dataset, rollbook.LoaderConfig(batch_size=4))
    kept = [
        (view, view.clone())
        for n, b in enumerate(loader)
        if n % 3 == 0
        for view in [b["images"][0][1]]
    ]
    assert len(kept) > 4
    assert all(view.equal(copy) for view, copy in kept)
