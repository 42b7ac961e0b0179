import json
import shutil

import pytest

import rollbook


@pytest.fixture
def folder(exports, tmp_path):
    return shutil.copytree(exports["lerobot"], tmp_path / "copy")


@pytest.mark.parametrize("pattern", ["data/*/*.parquet", "videos/*/*/*.mp4", "meta/episodes/*/*"])
def test_a_truncated_file_is_named(folder, pattern):
    file = next(folder.glob(pattern))
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(rollbook.DataError, match=str(file)):
        list(rollbook.open_dataset(folder).episodes())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"codebase_version": "v1.6"}, "v1.6"),
        ({"total_episodes": 4}, "lists 3 episodes"),
        ({"data_path": "../elsewhere.parquet"}, "leads out of the dataset"),
        ({"features": 3}, "info.json"),
    ],
)
def test_a_bad_info_file_is_refused(folder, changes, message):
    file = folder / "meta/info.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
    with pytest.raises(rollbook.DataError, match=message):
        rollbook.open_dataset(folder).episode(0)
