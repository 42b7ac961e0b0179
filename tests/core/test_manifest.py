import json
import socket

import pytest

from rollbook.artifacts.manifest import check_format_version, read_manifest
from rollbook.core.errors import DataError


def edit(folder, **changes):
    (path,) = folder.glob("manifest-*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_manifest_names_its_inputs_and_no_place(episodes, dataset):
    source, manifest = read_manifest(episodes), read_manifest(dataset)
    assert (manifest.upstream, manifest.upstream_digests) == ([source.key], [source.digest])
    assert manifest.simulators == {"metaworld": "3.1.2", "mujoco": "3.3.0"}
    text = manifest.model_dump_json()
    assert str(dataset.parent) not in text
    assert f'"{socket.gethostname()}"' not in text


def test_lost_changed_and_added_files_are_named(dataset_copy):
    (dataset_copy / "data/reward/0").unlink()
    (dataset_copy / "data/state/0/0").write_bytes(b"other")
    (dataset_copy / "extra").touch()
    (dataset_copy / ".DS_Store").touch()
    assert read_manifest(dataset_copy).faults(dataset_copy) == [
        "data/reward/0 is missing",
        "data/state/0/0 has changed",
        "extra is not in the manifest",
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"params": {}}, "was edited"),
        ({"files": {}}, "was edited"),
        ({"files": 3}, "files: expected"),
        ({"format_version": 3}, "upgrade rollbook"),
    ],
)
def test_an_edited_or_newer_manifest_is_refused(dataset_copy, changes, message):
    edit(dataset_copy, **changes)
    with pytest.raises(DataError, match=message):
        read_manifest(dataset_copy)


def test_a_reader_takes_every_format_version_up_to_its_own(tmp_path):
    for version in (1, 2):
        check_format_version({"format_version": version}, 2, tmp_path)
    for version in (0, 3, "1"):
        with pytest.raises(DataError, match="reads up to 2"):
            check_format_version({"format_version": version}, 2, tmp_path)
