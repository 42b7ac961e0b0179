"""Score the experts of LIBERO and robosuite: `experts.py [GROUP ...]`.

LIBERO's play the benchmark's first initial states under openpi's protocol. robosuite's play the
starts of an evaluation. The experts were developed on other starts.
"""

import sys
from contextlib import closing

from record import publish

from rollbook.core.episode import Start
from rollbook.core.machine import usable_cpus
from rollbook.core.registry import SUITES, TASKS
from rollbook.core.seeding import Purpose, start_seed
from rollbook.core.workers import map_in_order
from rollbook.sim.episodes import play_episode
from rollbook.sim.evaluation.intervals import success_rate

EPISODES = {"LIBERO": 20, "libero-90": 3, "robosuite": 50}  # of each task


def play(turn: tuple[str, int]) -> list[bool]:
    task, count = TASKS.get(turn[0]), turn[1]
    if is_libero := task.name.startswith("libero"):
        seeds = list(range(count))
    else:
        seeds = [start_seed(Purpose.TEST, 0, task.name, n, task.seed_bits) for n in range(count)]
    with closing(task.make(**{"protocol": "openpi"} if is_libero else {})) as simulator:
        return [
            bool(play_episode(simulator, Start(seed), lambda _, a: a, has_expert=True).success)
            for seed in seeds
        ]


def player() -> object:
    return play


def score(group: str) -> dict[str, object]:
    tasks = [task for task in SUITES.get(group) if TASKS.get(task).has_expert]
    turns, by_tier, by_task = [(task, EPISODES[group]) for task in tasks], {}, {}
    for task, outcomes in zip(tasks, map_in_order(player, turns, usable_cpus()), strict=True):
        by_tier.setdefault(TASKS.get(task).tier or task, []).extend(outcomes)
        by_task[task] = sum(outcomes) / len(outcomes)
        print(task, by_task[task], flush=True)
    return success_rate([outcome for some in by_tier.values() for outcome in some]) | {
        "tiers": {tier: success_rate(some)["success"] for tier, some in by_tier.items()},
        "tasks_below_1": {task: share for task, share in by_task.items() if share < 1},
    }


if __name__ == "__main__":
    for group in sys.argv[1:] or EPISODES:
        publish(f"experts_{group.lower().replace('-', '_')}", score(group))
