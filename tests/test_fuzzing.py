import pickle

import pytest

import rollbook
from rollbook.core.pickles import read_pickle
from tests import fuzzing


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    fuzzing.make_samples(folder := tmp_path_factory.mktemp("samples"))
    return folder


@pytest.mark.parametrize("target", fuzzing.TARGETS, ids=lambda target: target.__name__)
@pytest.mark.slow
def test_a_damaged_file_is_read_or_refused_cleanly(samples, target):
    refusals = [fuzzing.attempt(target, samples, seed) for seed in range(60)]
    assert 0 < sum(refusals) < len(refusals)


def test_keys_that_share_one_hash_are_refused(tmp_path):
    (tmp_path / "file").write_bytes(pickle.dumps({n * (2**61 - 1): 0 for n in range(100)}))
    with pytest.raises(rollbook.DataError, match="more than 64 bits"):
        read_pickle(tmp_path / "file")
