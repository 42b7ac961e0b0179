import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rollbook.agents.dqn.memory import ExperienceMemory

GAMMA = 0.9
OUTCOMES = ["goes on"] * 4 + ["terminated", "truncated", "life lost"]


def naive(outcomes, stack, n_step):
    """Keep whole episodes as lists, and give each step's transition by its time."""
    episodes, was_last = [{"frames": [0], "steps": []}], False
    for time, outcome in enumerate(outcomes):
        if was_last:
            episodes.append({"frames": [time + 1], "steps": []})
        else:
            episodes[-1]["frames"].append(time + 1)
            episodes[-1]["steps"].append((time, outcome))
        was_last = not was_last and outcome in ("terminated", "truncated")
    transitions = {}
    for episode in episodes:
        padded = episode["frames"][:1] * (stack - 1) + episode["frames"]
        for place, (time, _) in enumerate(episode["steps"]):
            total, discount, taken = 0, 1, 0
            for later, outcome in episode["steps"][place : place + n_step]:
                total, discount, taken = total + discount * later, discount * GAMMA, taken + 1
                if outcome in ("terminated", "life lost"):
                    discount = 0
                    break
            stacks = padded[place:][:stack], padded[place + taken :][:stack]
            transitions[time] = [*stacks[0], time % 18, total, discount, *stacks[1]]
    return transitions, padded[-stack:]


@given(
    st.lists(st.tuples(*[st.sampled_from(OUTCOMES)] * 2), min_size=6, max_size=60),
    st.integers(1, 4),
    st.integers(1, 5),
    st.integers(2, 80),
)
def test_it_holds_what_a_naive_buffer_holds(outcomes, stack, n_step, capacity):
    memory = ExperienceMemory(capacity, np.array([[0], [100]], np.uint8), stack, n_step, GAMMA)
    ends = np.zeros(2, bool)
    for time, pair in enumerate(outcomes):
        pair = np.where(ends, "goes on", pair)  # the step that resets
        ends = np.isin(pair, ["terminated", "truncated"])
        stops = np.isin(pair, ["terminated", "life lost"])
        memory.add(time % 18, time, stops, ends, np.array([[time + 1], [time + 101]]))
    expected = {}
    for game in (0, 1):
        transitions, newest = naive([pair[game] for pair in outcomes], stack, n_step)
        assert (memory.newest()[game, :, 0] % 100).tolist() == newest
        expected |= {
            100 * game + time: t for time, t in transitions.items() if time in memory.times
        }
    assert len(memory.times) >= min(capacity // 2, len(outcomes) - n_step + 1)
    batch = memory.sample(np.random.default_rng(0), 2000)
    drawn, places = np.unique(batch.stacks[:, -1, 0], return_index=True)
    assert drawn.tolist() == sorted(expected)
    rows = np.c_[batch.stacks[..., 0] % 100, *batch[1:4], batch.next_stacks[..., 0] % 100]
    np.testing.assert_allclose(rows[places], [expected[key] for key in drawn], rtol=1e-5)


def test_a_million_steps_take_under_seven_and_a_half_gigabytes():
    assert ExperienceMemory(10**6, np.zeros((8, 84, 84), np.uint8), 4, 3, GAMMA).nbytes < 7.5e9
