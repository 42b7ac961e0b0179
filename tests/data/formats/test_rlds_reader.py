import json
import shutil
import struct

import google_crc32c
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rollbook
from rollbook.data.formats.rlds import tfrecord


@pytest.fixture
def shard(exports, tmp_path):
    return next(shutil.copytree(exports["rlds"], tmp_path / "1.0.0").glob("*train.tfrecord*"))


def read_all(folder):
    return list(rollbook.open_dataset(folder).episodes())


def absurd(size):
    length = struct.pack("<Q", size)
    crc = tfrecord._masked(google_crc32c.value(length))
    return lambda data, second: data[:second] + length + crc + b"rest"


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data, second: data[:-100], "truncated"),
        (lambda data, second: data[: second + 5], "truncated"),
        (lambda data, second: data[:second], "has 1 records"),
        (lambda data, second: flipped(data, second + 500), "CRC of its data"),
        (lambda data, second: flipped(data, second), "CRC of its length"),
        (absurd(2**60), "claims 1152921504606846976 bytes"),
        (absurd(2**30), "claims 1073741824 bytes"),
    ],
)
def test_damage_names_the_file_and_the_record(shard, damage, message):
    second = list(tfrecord.walk_records(shard))[1].offset - 12
    shard.write_bytes(damage(shard.read_bytes(), second))
    with pytest.raises(rollbook.DataError, match=f"{shard.name}, record 1: .*{message}"):
        read_all(shard.parent)
    assert rollbook.validate(shard.parent).checks["structure"] == "failed"


def test_a_lost_shard_is_noticed(shard):
    shard.unlink()
    with pytest.raises(rollbook.DataError, match=r"train has 0 \.tfrecord shards of 1"):
        read_all(shard.parent)


def test_features_that_do_not_fit_the_records_are_named(shard):
    file = shard.parent / "features.json"
    file.write_text(file.read_text().replace('"39"', '"13"'))
    with pytest.raises(rollbook.DataError, match=r"record 0: .* steps, and other fields have"):
        read_all(shard.parent)


def test_the_first_form_of_features_json_is_read(shard):
    def spec(kind, **content):
        return {"type": f"tensorflow_datasets.core.features.{kind}", "content": content}

    step = spec("FeaturesDict", action=spec("Tensor", shape=[4], dtype="float32"))
    features = spec("FeaturesDict", steps=spec("Dataset", feature=step, length=None))
    expected = read_all(shard.parent)[0].action
    (shard.parent / "features.json").write_text(json.dumps(features))
    # Nothing now says that the last step is only an observation.
    np.testing.assert_array_equal(read_all(shard.parent)[0].action, [*expected, expected[-1]])


@given(payload=st.binary(max_size=60))
def test_any_payload_with_a_good_crc_is_refused_cleanly(exports, tmp_path_factory, payload):
    folder = tmp_path_factory.getbasetemp() / "fuzzed"
    folder.mkdir(exist_ok=True)
    shutil.copy(exports["rlds"] / "features.json", folder)
    with (folder / "x-train.tfrecord-00000-of-00001").open("wb") as file:
        tfrecord.write_record(file, len(payload), [payload])
    with pytest.raises(rollbook.DataError, match="record 0"):
        read_all(folder)
