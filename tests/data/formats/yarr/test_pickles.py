import os
import pickle
from collections import OrderedDict
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollbook import DataError
from rollbook.core.pickles import read_pickle

SHARED = np.arange(3.0)
RECORD = {
    "image": np.arange(24, dtype=np.uint8).reshape(2, 3, 4),
    "fortran": np.asfortranarray(np.arange(6, dtype=np.float16).reshape(2, 3)),
    "big_endian": np.array([1, 2], ">i4"),
    "boxed": np.array(True),
    "scalar": np.float32(0.5),
    "words": np.array(["close jar"], object),
    "letters": np.array(["ab", "c"]),
    "twice": [SHARED, SHARED],
    np.int64(7): (None, -(2**40), 1.5, "é"),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("pickles") / "0.replay"

    def read(content):
        path.write_bytes(content)
        return read_pickle(path)

    return read


class Calls:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize("protocol", range(6))
def test_every_protocol_gives_what_pickle_gives(read, protocol):
    got = read(pickle.dumps(RECORD, protocol))
    np.testing.assert_equal(got, RECORD)
    assert [getattr(v, "dtype", None) for v in got.values()] == [
        getattr(v, "dtype", None) for v in RECORD.values()
    ]


def test_numpy_1_names_load(read):
    content = pickle.dumps(RECORD, 3).replace(b"numpy._core", b"numpy.core")
    np.testing.assert_equal(read(content), RECORD)


def test_code_is_refused_by_name_and_not_run(read, tmp_path):
    with pytest.raises(DataError, match=r"names 'posix\.mkdir'"):
        read(pickle.dumps({"a": Calls(os.mkdir, (str(tmp_path / "ran"),))}))
    assert not (tmp_path / "ran").exists()


def nested_key(depth):
    return b"\x80\x04})" + b"\x85" * depth + b"K\x01s."


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps(OrderedDict()), "collections.OrderedDict"),
        (pickle.dumps(Calls(np.load, ("x",))), "numpy.load"),
        (pickle.dumps(np.zeros(1, "i4,O")), "an array's type"),
        (pickle.dumps(Calls(np.ndarray, ((1,), np.dtype("O"), b"pointer!"))), "argument"),
        (pickle.dumps(Calls(np.ndarray, ((0,),), (1, (2**40,), np.dtype("f4"), 0, b""))), "fit"),
        (b"\x80\x04\x8e" + (2**60).to_bytes(8, "little") + b"x.", "bytes"),
        (pickle.dumps(np.array([2**31], "u4").view("U1")), "no letter"),
        (nested_key(200_000), "a key is neither"),
        (pickle.dumps(RECORD)[:-9], r"0\.replay"),
        (b"", r"0\.replay"),
    ],
    ids=range(10),
)
def test_what_is_not_plain_data_is_refused(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=4))
def test_damage_gives_a_value_or_a_data_error(read, changes):
    content = bytearray(pickle.dumps(RECORD))
    for place, byte in changes:
        content[place % len(content)] = byte
    with suppress(DataError):
        read(bytes(content))
