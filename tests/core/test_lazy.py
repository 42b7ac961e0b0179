import numpy as np
import pytest

from rollbook.core import lazy
from rollbook.core.errors import DataError

WHOLE = np.random.default_rng(0).integers(0, 256, (50, 4, 5, 3), np.uint8)
PIECE_ROWS = 7


@pytest.fixture
def reads(monkeypatch):
    monkeypatch.setattr(lazy, "PIECE_BYTES", PIECE_ROWS * WHOLE[0].nbytes)
    return []


@pytest.fixture
def rows(reads):
    def read(start, stop):
        reads.append(stop - start)
        return WHOLE[start:stop]

    return lazy.lazy_rows(read, WHOLE.shape, WHOLE.dtype)


@pytest.mark.parametrize(
    "use",
    [
        lambda a: a[3:-1][2:],
        lambda a: a[::-3],
        lambda a: a[np.r_[0:50:2, 49, 49]],
        lambda a: a[np.arange(50) % 3 > 0],
        lambda a: a[:, ::-1],
        lambda a: a[..., 0],
        lambda a: a.astype(np.float32),
        lambda a: a.reshape(50, -1),
        lambda a: a.transpose(0, 3, 1, 2),
        lambda a: lazy.map_rows(lambda piece: piece.repeat(3, axis=1), a),
        lambda a: lazy.concatenate([a, a[-1:], a[:20]]),
    ],
)
def test_lazy_rows_act_as_the_array_and_read_a_piece_at_a_time(rows, reads, use):
    result = use(rows)
    assert lazy.is_lazy(result)
    assert sum(reads) <= 1
    assert (result.shape, result.dtype) == (use(WHOLE).shape, use(WHOLE).dtype)
    np.testing.assert_array_equal(np.stack(list(result)), use(WHOLE))
    np.testing.assert_array_equal(np.asarray(result), use(WHOLE))
    assert max(reads) <= PIECE_ROWS


@pytest.mark.parametrize(
    "use",
    [
        lambda a: a[-1],
        lambda a: a[48:],
        lambda a: a[50:],
        lambda a: a[2, 1],
        lambda a: a / 255,
        lambda a: a.max(axis=0),
        lambda a: a.reshape(-1, 3),
        lambda a: np.flip(a, 1)[:2],
    ],
)
def test_any_other_use_gives_what_numpy_gives(rows, use):
    assert isinstance(use(rows), np.ndarray)
    np.testing.assert_array_equal(use(rows), use(WHOLE))


def test_rows_of_another_shape_are_refused(reads):
    rows = lazy.lazy_rows(lambda start, stop: WHOLE[:40][start:stop], WHOLE.shape, "u1", "cam")
    with pytest.raises(DataError, match="cam: rows 35 to 41 have the shape"):
        list(rows)
