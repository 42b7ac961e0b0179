"""Score a policy in LIBERO's stock environment on Mesa: `libero_stock.py FOLDER [EPISODES]`.

FOLDER is where `scores.py libero FOLDER` ran. The policy plays the first episodes of openpi's
script, and its score is set beside the one that it got on the same episodes in rollbook.
"""

import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
from record import ROOT, publish

import rollbook
from rollbook.core.machine import usable_cpus
from rollbook.core.registry import TASKS
from rollbook.core.tables import read_csv
from rollbook.core.workers import map_in_order
from rollbook.sim.evaluation.intervals import success_rate
from rollbook.suites.libero.benchmark import STEP_LIMITS
from rollbook.suites.libero.protocols import STARTS

sys.path.append(str(ROOT))
os.environ.setdefault("MUJOCO_GL", "egl")
from tests.suites.libero import stock

RUN = Path("pixel_bc/seed-0")
ROBOT = ("robot0_eef_pos", "robot0_eef_quat", "robot0_gripper_qpos")
EXECUTED = 4  # actions of each chunk, between which no picture is needed


def play(folder: Path, episodes: int, task: str) -> list[bool]:
    policy = rollbook.load_policy(folder / "data/models" / RUN)
    env, states = stock.make(task, policy.view.size[0])
    env.seed(STARTS["openpi"].seed)
    text, outcomes = np.array([TASKS.get(task).instructions[0]], object), []
    for state in states[:episodes]:
        seen, is_done = stock.begin(env, state), False
        policy.reset(task)
        for step in range(1, STEP_LIMITS[task.split("-")[1]] + 1):
            shown = {name: seen[name][None] for name in ROBOT} | {"instruction": text}
            shown |= {name: seen[f"{name}_image"][None, ::-1] for name in stock.CAMERAS}
            stock.draw(env, step % EXECUTED == 0)
            seen, _, is_done, _ = env.step(policy.act(shown)[0].clip(-1, 1))
            if is_done:
                break
        outcomes.append(bool(is_done))
    env.close()
    print(task, outcomes, flush=True)
    return outcomes


def player(folder: Path, episodes: int) -> object:
    return partial(play, folder, episodes)


if __name__ == "__main__":
    folder, episodes = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 2
    rows = read_csv(folder / "data/evaluations" / RUN / "episodes.csv")
    tasks = sorted({row["task"] for row in rows})
    played = map_in_order(partial(player, folder, episodes), tasks, usable_cpus())
    publish(
        "libero_stock",
        {
            "stock": success_rate([outcome for outcomes in played for outcome in outcomes]),
            "rollbook": success_rate([row["success"] for row in rows if row["episode"] < episodes]),
        },
    )
