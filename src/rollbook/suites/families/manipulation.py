"""Meta-World's ML1, ML10 and ML45: the goal is hidden, and the test has starts or tasks apart."""

import functools
from collections.abc import Sequence

import numpy as np
from metaworld import env_dict

from rollbook.core.episode import Array
from rollbook.core.seeding import Purpose, start_seed
from rollbook.core.task import Observation
from rollbook.suites.families.family import Family, Play, Spaces, Step, Task
from rollbook.suites.metaworld.simulator import MetaWorld
from rollbook.suites.metaworld.tasks import ACTION_WIDTH, STATE_PARTS, STATE_WIDTH

_SUITES = {"ML10": env_dict.ML10_V3, "ML45": env_dict.ML45_V3}


class Manipulation(Family):
    """A task is a Meta-World task and one start, which all of its episodes share."""

    spaces = Spaces(STATE_WIDTH, ACTION_WIDTH)
    episodes_at_once = 1  # a simulator for each would take more memory than it saves time
    spreads_over = "processes"

    def __init__(self, horizon: int, suite_or_task: str) -> None:
        self.horizon = horizon
        one = [suite_or_task]
        self._names = _SUITES.get(suite_or_task, {"train": one, "test": one})
        self._simulator_for = functools.lru_cache(maxsize=1)(MetaWorld)

    def sample_tasks(self, count: int, rng: np.random.Generator, *, held_out: bool) -> list[Task]:
        """Deal out the split's tasks evenly, each with a start from the split's range of seeds."""
        names = np.resize(
            rng.permutation(list(self._names["test" if held_out else "train"])), count
        )
        purpose, draw = Purpose.TEST if held_out else Purpose.DATA, int(rng.integers(2**62))
        return [
            {"name": name, "seed": start_seed(purpose, draw, name, index)}
            for index, name in enumerate(sorted(names.tolist()))
        ]

    def play(
        self, tasks: Sequence[Task], episodes: int, rngs: Sequence[np.random.Generator]
    ) -> Play:
        """Play one episode. As in Meta-World's protocol, it goes on after a success."""
        (task,) = tasks
        simulator = self._simulator_for(task["name"])
        actions = yield Step(_without_goal(simulator.reset(task["seed"])))
        while True:
            observation, reward, success, *_ = simulator.step(actions[0, 0].clip(-1, 1))
            actions = yield Step(_without_goal(observation), reward, successes=success)


def _without_goal(observation: Observation) -> Array:
    observation["state"][STATE_PARTS["goal"]] = 0
    return observation["state"][None, None]
