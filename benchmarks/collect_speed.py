"""CPU time of `collect`, writing included, over that of bare reset and step calls."""

import tempfile
from functools import partial

from record import publish, timed

import rollbook
from rollbook.envs.metaworld.simulator import Simulator

TASKS = ("reach-v3", "pick-place-v3", "door-open-v3", "drawer-open-v3", "button-press-v3")
EPISODES = 50
ROUNDS = 2


def bare(task: str, episodes: list[rollbook.Episode]) -> None:
    env = Simulator(task).env
    for episode in episodes:
        env.seed(episode.seed)
        env.reset()
        for action in episode.action:
            env.step(action)


def main() -> None:
    config = rollbook.CollectConfig(episodes=EPISODES, keep_failures=True)
    seconds = {task: [0.0, 0.0] for task in TASKS}
    for task in TASKS * ROUNDS:
        with tempfile.TemporaryDirectory() as out:
            seconds[task][0] += timed(partial(rollbook.collect, task, out, config))[0]
            episodes = list(rollbook.Store(out).episodes())
        seconds[task][1] += timed(partial(bare, task, episodes))[0]
    ours, theirs = (sum(column) for column in zip(*seconds.values(), strict=True))
    by_task = {task: round(a / b, 2) for task, (a, b) in seconds.items()}
    publish("collect_speed", {"ratio": round(ours / theirs, 2), "ratio_by_task": by_task})


if __name__ == "__main__":
    main()
