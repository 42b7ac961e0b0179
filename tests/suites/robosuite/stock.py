"""robosuite as its own users run it, and files as its scripts write them."""

import json
import random
from pathlib import Path

import h5py
import numpy as np

from rollbook.suites.robosuite.importing import import_robosuite, package_folder
from rollbook.suites.robosuite.options import for_robosuite

robosuite = import_robosuite()
IS_1_5 = robosuite.__version__.startswith("1.5")
NO_PICTURES = {"has_offscreen_renderer": False, "use_camera_obs": False}


def controller(name="OSC_POSE", robot="Panda", **changes):
    if not IS_1_5:
        return robosuite.load_controller_config(default_controller=name) | changes
    if not changes.pop("control_delta", True):
        changes |= {"input_type": "absolute", "input_ref_frame": "world"}
    arm = robosuite.load_part_controller_config(default_controller=name) | changes
    sides = ("right", "left") if robot == "Baxter" else ("right",)
    parts = {side: arm | {"gripper": {"type": "GRIP"}} for side in sides}
    return {"type": "BASIC", "body_parts": parts}


def make(name, **arguments):
    return robosuite.make(name, ignore_done=True, **(NO_PICTURES | arguments))


def like(simulator, **arguments):
    """Make the stock environment that a simulator of rollbook's stands for."""
    options = json.loads(simulator.metadata["simulator_options"])
    del options["robosuite"]
    return make(type(simulator.env).__name__, **for_robosuite(options), **arguments)


def reset(env, seed):
    np.random.seed(seed)
    random.seed(seed)
    if hasattr(env, "rng"):
        env.rng.bit_generator.state = np.random.default_rng(seed).bit_generator.state
    return env.reset()


def load(env, xml, state):
    """Do as robosuite's playback script does."""
    env.reset()
    env.reset_from_xml_string(env.edit_model_xml(xml))
    env.sim.reset()
    env.sim.set_state_from_flattened(state)
    env.sim.forward()


def lifting(observation, step):
    """A script that goes down to the cube, grasps it and lifts it, in 45 steps."""
    way = observation["cube_pos"] - observation["robot0_eef_pos"]
    move = (20 * way).clip(-1, 1) if step < 30 else [0, 0, 0.7]
    return np.array([*move, 0, 0, 0.02, 1 if step >= 22 else -1])


def record(path, episodes=2, act=lifting, steps=45, name="Lift", **arguments):
    """Write a file of robosuite's raw layout, with the paths of another machine."""
    arguments = {"robots": "Panda", "controller_configs": controller()} | arguments
    stated = json.dumps({"env_name": name, **arguments})
    env = make(name, **arguments)
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        data.attrs.update(env=name, env_info=stated, repository_version=robosuite.__version__)
        for number in range(episodes):
            observation, states, actions = reset(env, 100 + number), [], []
            xml = env.sim.model.get_xml()
            for step in range(steps):
                states.append(env.sim.get_state().flatten())
                actions.append(act(observation, step))
                observation = env.step(actions[-1])[0]
            demo = data.create_group(f"demo_{number + 1}")
            here = str(package_folder("robosuite"))
            demo.attrs["model_file"] = xml.replace(here, "/home/other/robosuite/robosuite")
            demo["states"], demo["actions"] = np.array(states), np.array(actions)
    return Path(path)
