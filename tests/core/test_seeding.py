from hypothesis import given
from hypothesis import strategies as st

from rollbook.core.seeding import Purpose, start_seed


@given(st.integers(0, 2**63 - 1), st.text(), st.integers(0, 10**6))
def test_data_and_test_seeds_lie_in_ranges_of_their_own(seed, task, index):
    assert 0 <= start_seed(Purpose.DATA, seed, task, index) < 2**50
    assert 2**50 <= start_seed(Purpose.TEST, seed, task, index) < 2**51


def test_neighbouring_seeds_and_tasks_share_no_start():
    seeds = {
        start_seed(Purpose.DATA, seed, task, index)
        for seed in range(5)
        for task in ("reach-v3", "push-v3")
        for index in range(100)
    }
    assert len(seeds) == 1000
