"""A path that cannot be read is refused with its cause, and the Hub's cache gives good names."""

import shutil

import numpy as np
import pytest

import rollbook

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:" + "0" * 64 + "\nsize 9000\n"
COMMIT = "0123456789abcdef" * 2 + "01234567"
DATA_FILES = {
    "hdf5": "*.hdf5",
    "minari": "*.hdf5",
    "lerobot": "file-000.parquet",
    "rlds": "*.tfrecord*",
    "zarr": "0",
}


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    episode = rollbook.Episode({"state": np.arange(8.0).reshape(4, 2)}, np.ones((3, 2)))
    for format in DATA_FILES:
        rollbook.write_dataset([episode], folder / format, format, fps=10, name="cups")
    for manifest in folder.rglob("manifest-*.json"):
        manifest.unlink()
    return folder


@pytest.mark.parametrize("format", DATA_FILES)
def test_a_clone_without_git_lfs_is_named(exports, tmp_path, format):
    clone = shutil.copytree(exports / format, tmp_path / "clone")
    for file in filter(lambda path: path.is_file(), clone.rglob(DATA_FILES[format])):
        file.write_text(POINTER)
    with pytest.raises(rollbook.DataError, match=r"Git LFS pointer.*git lfs pull"):
        rollbook.inspect(clone)


@pytest.mark.parametrize(
    ("file", "named", "says"),
    [
        ("table.lance/_versions/1.manifest", "table.lance", "Lance"),
        ("frames.lance/data/0.lance", ".", "Lance"),
        ("shard-000.tar", ".", "WebDataset"),
        ("demos.pkl", "demos.pkl", "could run code"),
        ("episode_0000001.npz", ".", "NumPy"),
        ("meta_data/info.json", ".", "LeRobot v1"),
        ("data/chunk-000/file-000.parquet", ".", "meta/info.json"),
        ("suite/a_demo.hdf5", ".", "name one, such as .*suite"),
    ],
)
def test_a_known_format_that_is_not_read_is_named(tmp_path, file, named, says):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_bytes(b"content")
    with pytest.raises(rollbook.UsageError, match=says):
        rollbook.open_dataset(tmp_path / named)


@pytest.mark.parametrize("format", ["hdf5", "minari", "lerobot", "zarr"])
def test_a_snapshot_is_named_after_its_repository(exports, tmp_path, format):
    repository = tmp_path / "datasets--some-lab--stack_cups"
    snapshot = shutil.copytree(exports / format, repository / "snapshots" / COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    assert rollbook.open_dataset(snapshot).name == "stack_cups"
    assert rollbook.open_dataset(repository).name == "stack_cups"
