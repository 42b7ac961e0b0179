"""CPU time of `collect`, writing included, over that of bare reset and step calls."""

import math
import tempfile
from functools import partial

from record import publish, timed

import rollbook
from rollbook.suites.metaworld.simulator import MetaWorld

TASKS = ("reach-v3", "pick-place-v3", "door-open-v3", "drawer-open-v3", "button-press-v3")
EPISODES = 50
ROUNDS = 3


def bare(task: str, episodes: list[rollbook.Episode]) -> None:
    env = MetaWorld(task).env
    for episode in episodes:
        env.seed(episode.seed)
        env.reset()
        for action in episode.action:
            env.step(action)


def main() -> None:
    config = rollbook.CollectConfig(episodes=EPISODES, keep_failures=True)
    seconds = {task: [math.inf, math.inf] for task in TASKS}  # the best round of each
    for task in TASKS * ROUNDS:
        with tempfile.TemporaryDirectory() as out:
            collecting, _ = timed(partial(rollbook.collect, task, out, config))
            episodes = list(rollbook.Store(out).episodes())
        stepping, _ = timed(partial(bare, task, episodes))
        seconds[task] = list(map(min, seconds[task], (collecting, stepping)))
    ours, theirs = (sum(column) for column in zip(*seconds.values(), strict=True))
    by_task = {task: round(a / b, 2) for task, (a, b) in seconds.items()}
    publish("collect_speed", {"ratio": round(ours / theirs, 2), "ratio_by_task": by_task})


if __name__ == "__main__":
    main()
