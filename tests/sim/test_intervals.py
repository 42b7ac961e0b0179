"""The intervals of paired differences hold the truth as often as they claim."""

import numpy as np
import pytest
from scipy.special import expit

from rollbook.sim.evaluation.intervals import paired_difference

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(40)


def coverage(skills, seeds, spread, starts, repeats=600):
    """Each start of two tasks is harder or easier for both, and each seed better or worse."""
    rng, tasks = np.random.default_rng(0), np.arange(starts) % 2
    width, held = np.hypot(1.5, spread), 0
    first, second = (
        np.mean([expit(skill + task + width * NODES) @ WEIGHTS for task in (0, 1)]) / WEIGHTS.sum()
        for skill in skills
    )
    for _ in range(repeats):
        ease = tasks + rng.normal(0, 1.5, starts)
        chances = (expit(skill + ease + rng.normal(0, spread, (seeds, 1))) for skill in skills)
        found = paired_difference(
            *(rng.random(each.shape) < each for each in chances), tasks, is_binary=True
        )
        held += found["ci_low"] <= first - second <= found["ci_high"]
    return held / repeats


@pytest.mark.parametrize("skills", [(0, 0), (1, -1), (5, 4)])
@pytest.mark.parametrize(
    ("seeds", "spread", "starts"),
    [(1, 0, 20), (1, 0, 200), (3, 0, 50), (3, 1, 50), (3, 0.5, 500), (8, 1, 100)],
)
def test_about_95_in_100_intervals_hold_the_true_difference(skills, seeds, spread, starts):
    found = coverage(skills, seeds, spread, starts)
    assert found >= 0.93
    assert found <= 0.995 or skills == (5, 4)  # where nearly all succeed, it errs on the safe side
