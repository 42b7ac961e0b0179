"""Steps per CPU-second of collect plus render, over those of a plain Meta-World loop."""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

os.environ.setdefault("MUJOCO_GL", "egl")

import gymnasium
from metaworld.policies import ENV_POLICY_MAP
from record import close_stock, publish, timed

import rollbook
from rollbook.suites.metaworld.tasks import CAMERAS

TASKS = ("reach-v3", "pick-place-v3", "door-open-v3", "window-open-v3", "hammer-v3", "soccer-v3")
EPISODES = 20
PLAIN_STEPS = 30
CONFIG = rollbook.RenderConfig(cameras=("corner4", "gripperPOV"), size=256)

START = """
import time
from rollbook.suites.metaworld.simulator import MetaWorld
from rollbook.rendering.config import RenderConfig
from rollbook.rendering.cpu.backend import CpuRenderer
simulator = MetaWorld("reach-v3")
simulator.reset(0)
start = time.perf_counter()
CpuRenderer(simulator.model, RenderConfig()).draw([simulator.pose("correct")])
print(time.perf_counter() - start)
"""


def plain_seconds(task: str) -> float:
    """Time the plain loop's steps alone: not its set-up, and it writes nothing."""
    options = {"render_mode": "rgb_array", "width": 256, "height": 256}
    env = gymnasium.make("Meta-World/MT1", env_name=task, disable_env_checker=True, **options)
    expert, (first, _) = ENV_POLICY_MAP[task](), env.reset()
    env.render()

    def loop() -> None:
        observation = first
        for _ in range(PLAIN_STEPS):
            for camera in CONFIG.cameras:
                env.unwrapped.mujoco_renderer.camera_id = CAMERAS.index(camera)
                env.render()
            observation, *_ = env.step(expert.get_action(observation))

    seconds, _ = timed(loop)
    close_stock(env)
    return seconds


def seconds_to_first_frame(**environment: str) -> float:
    output = subprocess.check_output([sys.executable, "-c", START], env=os.environ | environment)
    return round(float(output), 2)


def main() -> None:
    warnings.simplefilter("ignore")
    seconds_to_first_frame()  # fills the cache of compiled code
    plain = ours = steps = one_core = two_cores = 0.0
    for task in TASKS:
        plain += plain_seconds(task)
        with tempfile.TemporaryDirectory() as scratch:
            episodes, dataset = Path(scratch, "episodes"), Path(scratch, "dataset")
            config = rollbook.CollectConfig(episodes=EPISODES)
            ours += timed(partial(rollbook.collect, task, episodes, config))[0]
            cpu, wall = timed(partial(rollbook.render, episodes, dataset, CONFIG))
            ours, one_core = ours + cpu, one_core + wall
            two_cores += timed(partial(rollbook.render, episodes, dataset, CONFIG, workers=2))[1]
            steps += rollbook.Store(dataset).steps
    plain_rate, rate = len(TASKS) * PLAIN_STEPS / plain, steps / ours
    with tempfile.TemporaryDirectory() as empty:
        uncached = seconds_to_first_frame(NUMBA_CACHE_DIR=empty)
    figures = {
        "plain_steps_per_cpu_second": round(plain_rate, 2),
        "rollbook_steps_per_cpu_second": round(rate, 1),
        "ratio": round(rate / plain_rate, 1),
        "render_speed_up_on_two_cores": round(one_core / two_cores, 2),
        "seconds_from_imports_to_first_frame": seconds_to_first_frame(),
        "the_same_with_nothing_cached": uncached,
    }
    publish("render_speed", figures)


if __name__ == "__main__":
    main()
