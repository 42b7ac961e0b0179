"""No stage holds all pictures of a long episode. Pieces are tiny here, so 40 steps are long."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import rollbook
from rollbook.core import lazy
from rollbook.core.dataset import Dataset
from rollbook.data.formats.lerobot import tables
from rollbook.data.transforms.derive import derive
from rollbook.data.transforms.selection import Selection
from tests.comparing import FORMATS, assert_kept, convert

STEPS, SIDE, PIECE_ROWS = 40, 32, 6
PIECE_BYTES = PIECE_ROWS * SIDE * SIDE * 3


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """One episode with a camera, two kinds of depth and a segmentation, in each format."""
    folder, rng = tmp_path_factory.mktemp("long"), np.random.default_rng(0)
    ramp = np.add.outer(np.arange(SIDE), np.arange(SIDE))[..., None] + [0, 20, 40]
    frames = (ramp + 3 * np.arange(STEPS + 1)[:, None, None, None]).astype(np.uint8)
    observations = {
        "state": rng.random((STEPS + 1, 2), np.float32),
        "top_depth": rng.random((STEPS + 1, SIDE, SIDE), np.float32),
        "side_depth": rng.integers(0, 2**16, (STEPS + 1, SIDE, SIDE, 1), np.uint16),
        "top_segmentation": rng.integers(-1, 300, (STEPS + 1, SIDE, SIDE), np.int16),
    }
    kinds = {"top_depth": "depth", "side_depth": "depth", "top_segmentation": "segmentation"}
    features = {
        name: rollbook.Feature(kind, observations[name].dtype, observations[name].shape[1:])
        for name, kind in kinds.items()
    }
    episode = rollbook.Episode(observations, rng.random((STEPS, 2), np.float32), {"top": frames})
    for format in FORMATS:
        rollbook.write_dataset([episode], folder / format, format, fps=10, features=features)
    return {format: folder / format for format in FORMATS}


@pytest.fixture
def in_pieces(monkeypatch):
    """Give a function that runs some work, and fails if that reads more than a piece at once."""

    def limited(read):
        def checked(*arguments, **options):
            rows = read(*arguments, **options)
            assert lazy.is_lazy(rows) or rows.nbytes <= PIECE_BYTES, f"{rows.shape} at once"
            return rows

        return checked

    def lazy_episode(dataset, *arguments, read=Dataset.lazy_episode, **options):
        episode = read(dataset, *arguments, **options)
        for name, rows in episode.observations.items():
            assert lazy.is_lazy(rows) or rows.nbytes <= PIECE_BYTES, f"{name} at once"
        return episode

    def run(work):
        with monkeypatch.context() as patch:
            patch.setattr(lazy, "PIECE_BYTES", PIECE_BYTES)
            patch.setattr(tables, "_STREAMED_FROM", PIECE_BYTES)
            patch.setattr(lazy.LazyRows, "__array__", limited(lazy.LazyRows.__array__))
            patch.setattr(Dataset, "frames", limited(Dataset.frames))
            patch.setattr(Dataset, "lazy_episode", lazy_episode)
            patch.setattr("rollbook.data.formats.store.growing._CHUNK_BYTES", PIECE_BYTES)
            return work()

    return run


@pytest.mark.parametrize(
    ("source", "target"),
    [*zip(FORMATS, FORMATS[1:] + FORMATS[:1], strict=True), ("rlds", "minari")],
)
def test_an_export_works_in_pieces_and_keeps_every_value(
    sources, in_pieces, tmp_path, source, target
):
    copy, _ = in_pieces(lambda: convert(sources[source], tmp_path, target))
    assert_kept(rollbook.open_dataset(sources[source]), copy, lossless=False)


@pytest.mark.parametrize("format", FORMATS)
def test_repair_works_in_pieces(sources, in_pieces, tmp_path, format):
    in_pieces(lambda: rollbook.repair(sources[format], tmp_path / "out"))
    datasets = map(rollbook.open_dataset, (sources[format], tmp_path / "out"))
    assert_kept(*datasets, lossless=True)


def test_a_lerobot_table_holds_a_long_episode_in_one_file(
    sources, in_pieces, tmp_path, monkeypatch
):
    monkeypatch.setattr("rollbook.data.formats.lerobot.files._GROUP_BYTES", 1)
    monkeypatch.setattr("rollbook.data.formats.lerobot.files._GROUPS_PER_FILE", 2)
    copy, _ = in_pieces(lambda: convert([sources["zarr"]] * 2, tmp_path, "lerobot"))
    footers = [pq.read_metadata(file) for file in sorted(copy.path.glob("data/*/*"))]
    assert [(footer.num_rows, footer.num_row_groups > 2) for footer in footers] == [
        (STEPS, True)
    ] * 2


def test_transforms_work_in_pieces_and_give_the_same(sources, in_pieces, tmp_path):
    transforms = [("trim_idle", {}), ("resample", {"fps": 7, "actions": "nearest"})]
    transforms.append(("resize", {"size": [30, 31]}))

    def derived(name):
        (out := tmp_path / name).mkdir()
        derive(out, sources["lerobot"], names=["a"], transforms=transforms, selection=Selection())
        return rollbook.open_dataset(out)

    assert_kept(derived("whole"), in_pieces(lambda: derived("pieces")))


def test_a_report_works_in_pieces(sources, in_pieces, tmp_path):
    in_pieces(lambda: rollbook.report(sources["hdf5"], tmp_path / "page"))
    assert len(list(tmp_path.glob("page/videos/*.mp4"))) == 4


def test_a_consumer_works_in_pieces(sources, in_pieces, tmp_path):
    copy, _ = in_pieces(lambda: convert(sources["zarr"], tmp_path, "hdf5", consumer="robomimic"))
    expected = rollbook.open_dataset(sources["zarr"]).frames(0, "top")
    np.testing.assert_array_equal(copy.frames(0, "top_image"), expected)


def test_users_get_numpy_arrays(sources, monkeypatch):
    monkeypatch.setattr(lazy, "PIECE_BYTES", PIECE_BYTES)
    for path in sources.values():
        episode = rollbook.open_dataset(path).episode(0)
        fields = {**episode.observations, **episode.frames}
        assert {type(rows) for rows in fields.values()} == {np.ndarray}
