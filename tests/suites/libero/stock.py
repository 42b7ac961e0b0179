"""LIBERO as its own users run it."""

import contextlib
import functools
import io

import numpy as np

from rollbook.suites.libero.assets import asset_folder
from rollbook.suites.libero.importing import import_libero

CAMERAS = ["agentview", "robot0_eye_in_hand"]
OPEN = [0, 0, 0, 0, 0, 0, -1]


@functools.cache
def suite(name):
    import_libero(asset_folder())
    from libero.libero import benchmark

    with contextlib.redirect_stdout(io.StringIO()):
        return benchmark.get_benchmark_dict()[f"libero_{name}"]()


def make(task, size=None, **arguments):
    """Give a task's environment, with pictures of `size` or none, and its initial states."""
    _, name, number = task.split("-")
    tasks, number = suite(name), int(number)
    from libero.libero.envs.env_wrapper import ControlEnv

    pictures = {"camera_heights": size, "camera_widths": size}
    if size is None:
        pictures = {"use_camera_obs": False, "has_offscreen_renderer": False}
    definition = tasks.get_task_bddl_file_path(number)
    env = ControlEnv(bddl_file_name=definition, **pictures, **arguments)
    return env, tasks.get_task_init_states(number)


def begin(env, state, waiting=(OPEN,) * 10):
    """Start an episode as the evaluation scripts do."""
    env.reset()
    draw(env, False)
    env.set_init_state(state)
    for action in waiting[:-1]:
        env.step(action)
    draw(env, True)
    return env.step(waiting[-1])[0]


def draw(env, is_wanted):
    """Mesa takes a fifth of a second for two pictures, so leave out those that nobody looks at."""
    for name, observable in env.env._observables.items():
        if name.endswith("_image"):
            sensor = vars(observable).setdefault("stock_sensor", observable._sensor)
            blank = functools.update_wrapper(lambda _: np.zeros((1, 1, 3), np.uint8), sensor)
            observable._sensor = sensor if is_wanted else blank


class Carrying:
    """A script that picks an object up from above, and lets it go over another."""

    def __init__(self, first, thing, target):
        start, end = first[f"{thing}_pos"], first[f"{target}_pos"]
        above, over = np.add(start, [0, 0, 0.22]), np.add(end, [0, 0, 0.25])
        self._plan = [(above, -1)] * 18 + [(np.add(start, [0, 0, 0.01]), -1)] * 22
        self._plan += [(start, 1)] * 8 + [(above, 1)] * 16 + [(over, 1)] * 36
        self._plan += [(np.add(end, [0, 0, 0.15]), 1)] * 10 + [(over, -1)] * 15

    def __len__(self):
        return len(self._plan)

    def __call__(self, hand, step):
        goal, grip = self._plan[min(step, len(self) - 1)]
        return np.array([*(15 * (goal - hand)).clip(-1, 1), 0, 0, 0, grip])
