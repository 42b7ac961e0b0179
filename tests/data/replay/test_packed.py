import pytest

import rollbook
from tests.folders import contents


@pytest.fixture(scope="module")
def folders(episodes, tmp_path_factory):
    root = tmp_path_factory.mktemp("replay")
    for name in ("plain", "packed"):
        config = rollbook.ReplayConfig(packed=name == "packed")
        rollbook.export_dataset(episodes, root / name, "yarr", replay=config)
    return root / "plain", root / "packed"


def test_a_packed_folder_has_few_files_and_reads_like_a_plain_one(folders):
    plain, packed = folders
    assert len(contents(packed)) == 7 < len(contents(plain))
    assert rollbook.inspect(packed) == rollbook.inspect(plain) | {
        "path": str(packed),
        "packed": True,
    }
    assert rollbook.inspect_record(packed, 3) == rollbook.inspect_record(plain, 3) | {
        "path": str(packed)
    }
    assert rollbook.validate(packed).checks == rollbook.validate(plain).checks


def test_unpacking_gives_the_plain_folders_bytes(folders, tmp_path):
    rollbook.export_dataset(folders[1], tmp_path, "yarr")
    assert rollbook.read_manifest(tmp_path).files == rollbook.read_manifest(folders[0]).files
    with pytest.raises(rollbook.UsageError, match="unpacked by itself and as it is"):
        rollbook.export_dataset(
            folders[1], tmp_path, "yarr", replay=rollbook.ReplayConfig(augment_every=3)
        )


@pytest.mark.parametrize("kept", [0.5, 1])
def test_a_damaged_pack_is_a_finding(folders, tmp_path, kept):
    content = bytearray((folders[1] / "records.zip").read_bytes())
    content[500] ^= 1
    (tmp_path / "records.zip").write_bytes(content[: int(kept * len(content))])
    assert "records.zip" in rollbook.validate(tmp_path).describe_findings()
