"""CPU time of LIBERO's evaluation in rollbook against the stock environment on Mesa.

`libero_speed.py` compares the two, on one task of each suite, with two cameras of 256x256. An
episode has its reset, ten waiting steps, and actions up to its step limit. The stock side plays
only some steps of one episode, since each takes a quarter of a second. rollbook plays a whole
batch, and its share of building the task counts too, which the stock side's does not.

`libero_speed.py whole [EPISODES]` times the 40 tasks of `LIBERO` under openpi's protocol, on all
cores. No episode succeeds, so each takes as long as it can.
"""

import os
import resource
import sys
from collections.abc import Mapping
from contextlib import closing
from functools import partial

import numpy as np
from record import ROOT, publish, timed

import rollbook
from rollbook.core.machine import usable_cpus
from rollbook.core.registry import SUITES, TASKS
from rollbook.sim.evaluation.evaluate import Evaluation, play
from rollbook.suites.libero.benchmark import STEP_LIMITS

TASKS_COMPARED = ("libero-spatial-0", "libero-object-0", "libero-goal-0", "libero-10-4")
CAMERAS, STOCK_STEPS, BATCH, EPISODES = ("agentview", "robot0_eye_in_hand"), 30, 5, 50


def action_at(step: int) -> np.ndarray:
    """Wave the hand above the objects."""
    return np.array([0.3, 0.4, 0.2, 0.1, 0.1, 0.1, 1]) * np.cos(step / 8 + np.arange(7))


class _Waving:
    """Looks at all that it is sent, and costs nothing else."""

    def __init__(self, chunk: int) -> None:
        self._chunk, self._step = chunk, 0
        self.view = rollbook.RenderConfig(cameras=CAMERAS, size=256) if chunk == 1 else None

    def reset(self, task: str) -> None:
        self._step = 0

    def act(self, observations: Mapping[str, np.ndarray]) -> np.ndarray:
        seen = [observations[key] for key in getattr(observations, "to_send", CAMERAS)]
        self._step += self._chunk
        chunk = [action_at(self._step - back) for back in range(self._chunk, 0, -1)]
        return np.array([chunk] * len(seen[0]))


def evaluate(
    tasks: tuple[str, ...], chunk: int, episodes: int, workers: int = 1, **more: int
) -> int:
    config = rollbook.EvaluateConfig(protocol="openpi", episodes=episodes, batch_size=BATCH)
    texts = {task: list(TASKS.get(task).instructions) for task in tasks}
    results = play(partial(_Waving, chunk), Evaluation(texts, config, **more), workers)
    return sum(len(result.actions) for result in results)


def stock_episode(task: str) -> float:
    from tests.suites.libero import stock

    env, states = stock.make(task, 256)
    with closing(env):
        env.step(stock.OPEN)  # compiles its controller
        reset = timed(lambda: (env.reset(), env.set_init_state(states[0])))[0]
        steps = timed(lambda: [env.step(action_at(step)) for step in range(STOCK_STEPS)])[0]
    return reset + steps / STOCK_STEPS * (10 + STEP_LIMITS[task.split("-")[1]])


def compare() -> None:
    sys.path.append(str(ROOT))
    os.environ.setdefault("MUJOCO_GL", "egl")
    evaluate(("libero-10-2",), 5, 1, max_steps=1)  # compiles the kernels
    seconds: dict[str, dict[str, float]] = {}
    for task in TASKS_COMPARED:
        build = timed(lambda task=task: evaluate((task,), 5, BATCH, max_steps=1))[0]
        seconds[task] = {}
        for name, chunk in {"every_step_drawn": 1, "openpi": 5}.items():
            batch = timed(lambda task=task, chunk=chunk: evaluate((task,), chunk, BATCH))[0]
            seconds[task][name] = round(batch / BATCH + build / EPISODES, 2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    for task in TASKS_COMPARED:
        seconds[task]["stock"] = round(stock_episode(task), 1)
    totals = {name: sum(each[name] for each in seconds.values()) for name in seconds[task]}
    ratios = {name: round(totals["stock"] / total, 1) for name, total in totals.items()}
    del ratios["stock"]
    publish("libero_speed", {"cpu_seconds_an_episode": seconds, "ratios": ratios, "peak_mb": peak})


def whole(episodes: int) -> None:
    tasks, steps = SUITES.get("LIBERO"), []
    cpu, wall = timed(lambda: steps.append(evaluate(tasks, 5, episodes, usable_cpus())))
    figures = {"episodes": episodes * len(tasks), "steps": steps[0]}
    figures |= {"minutes": round(wall / 60, 1), "cpu_minutes": round(cpu / 60, 1)}
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
    publish("libero_whole", figures | {"peak_mb_of_a_worker": peak})


if __name__ == "__main__":
    if sys.argv[1:2] == ["whole"]:
        whole(int(sys.argv[2]) if sys.argv[2:] else EPISODES)
    else:
        compare()
