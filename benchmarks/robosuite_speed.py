"""CPU time of rollbook's robosuite against the stock one on Mesa, and its memory.

Both play people's first demonstration of Lift from the wheel of robosuite 1.4. The stock side of
"states to a dataset" does what robomimic's dataset_states_to_obs.py does, without writing a file.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from record import publish, timed

import rollbook
from rollbook.core.episode import Start
from rollbook.core.registry import TASKS
from rollbook.suites.robosuite.importing import import_robosuite, package_folder

LIFT = package_folder("robosuite") / "models/assets/demonstrations/lift/demo.hdf5"
CAMERAS, SIZE, RESETS, STOCK_FRAMES = ["agentview", "robot0_eye_in_hand"], 256, 8, 100
PEAK = """
import resource, sys, rollbook
rollbook.simulate(sys.argv[1], sys.argv[1] + ".zarr")
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""


def stock(name: str, *, pictures: bool) -> object:
    robosuite = import_robosuite()
    return robosuite.make(
        name,
        robots="Panda",
        controller_configs=robosuite.load_controller_config(default_controller="OSC_POSE"),
        has_offscreen_renderer=pictures,
        use_camera_obs=pictures,
        camera_names=CAMERAS,
        camera_heights=SIZE,
        camera_widths=SIZE,
        ignore_done=True,
    )


def load(env: object, xml: str, state: np.ndarray) -> None:
    env.reset()
    env.reset_from_xml_string(env.edit_model_xml(xml))
    env.sim.reset()
    env.sim.set_state_from_flattened(state)
    env.sim.forward()


def compared(theirs: float, ours: float) -> dict[str, float]:
    in_ms = {"stock_ms": round(1000 * theirs, 2), "rollbook_ms": round(1000 * ours, 2)}
    return in_ms | {"ratio": round(theirs / ours, 1)}


def steps(xml: str, states: np.ndarray, actions: np.ndarray) -> dict[str, float]:
    env, simulator = stock("Lift", pictures=False), TASKS.get("robosuite-lift").make()
    seconds = []
    for each in (env, simulator):
        each.step(actions[0])  # compiles
        load(env, xml, states[0])
        simulator.begin(Start(None, states[0], xml))
        seconds.append(timed(lambda step=each.step: list(map(step, actions)))[0] / len(actions))
    return compared(*seconds)


def resets(name: str, task: str) -> dict[str, float]:
    """The stock one has no renderer here, whose textures it would upload at each reset too."""
    env, simulator = stock(name, pictures=False), TASKS.get(task).make()
    theirs = timed(lambda: [env.reset() for _ in range(RESETS)])[0] / RESETS
    ours = timed(lambda: [simulator.reset(seed) for seed in range(10 * RESETS)])[0] / (10 * RESETS)
    return compared(theirs, ours)


def dataset(xml: str, states: np.ndarray, folder: Path) -> dict[str, float]:
    env, view = stock("Lift", pictures=True), rollbook.RenderConfig(cameras=CAMERAS, size=SIZE)

    def visit() -> None:
        for state in states[:: len(states) // STOCK_FRAMES][:STOCK_FRAMES]:
            env.sim.set_state_from_flattened(state)
            env.sim.forward()
            env._get_observations(force_update=True)

    def build() -> None:
        rollbook.simulate(LIFT, folder / "store")
        rollbook.render(folder / "store", folder / "frames", view)

    a_start = timed(lambda: load(env, xml, states[0]))[0]
    a_step = timed(visit)[0] / STOCK_FRAMES
    env.close()
    with rollbook.make_env("robosuite-lift", CAMERAS) as warm:  # compiles the renderer
        warm.reset()
    ours, store = timed(build)[0], rollbook.Store(folder / "frames")
    return compared(a_step + a_start * len(store) / store.steps, ours / store.steps)


def peak_mb(episodes: int, xml: str, states: np.ndarray, actions: np.ndarray, folder: Path) -> int:
    with h5py.File(LIFT) as source, h5py.File(path := folder / f"{episodes}.hdf5", "w") as file:
        file.create_group("data").attrs.update(source["data"].attrs)
        for number in range(episodes):
            demo = file.create_group(f"data/demo_{number}")
            demo["states"], demo["actions"] = states[:50], actions[:50]
            demo.attrs["model_file"] = xml
    command = [sys.executable, "-c", PEAK, path]
    return int(subprocess.check_output(command, stderr=subprocess.DEVNULL))


if __name__ == "__main__":
    os.environ.setdefault("MUJOCO_GL", "egl")
    with h5py.File(LIFT) as file:
        demo = file["data/demo_1"]
        recorded = demo.attrs["model_file"], demo["states"][()], demo["actions"][()]
    with tempfile.TemporaryDirectory() as scratch:
        figures = {
            "peak_mb_by_episodes": {n: peak_mb(n, *recorded, Path(scratch)) for n in (20, 200)},
            "step": steps(*recorded),
            "reset_lift": resets("Lift", "robosuite-lift"),
            "reset_can": resets("PickPlaceCan", "robosuite-can"),
            "states_to_dataset_by_step": dataset(*recorded[:2], Path(scratch)),
        }
    publish("robosuite_speed", figures)
