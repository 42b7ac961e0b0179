"""Files in the layout of LIBERO's scripts/create_dataset.py, played in the stock environment."""

import json
from contextlib import closing

import h5py
import numpy as np

from rollbook.suites.libero.assets import asset_folder
from rollbook.suites.robosuite.importing import package_folder
from tests.suites.libero import stock

IDLE, SKIPPED = [20, 21, 22], 5


def write_demos(folder, task_number, size=16):
    """Write a success, in which the hand rests for three steps, and then a failure."""
    env, states = stock.make(f"libero-object-{task_number}")
    from robosuite import load_controller_config
    from robosuite.utils.transform_utils import quat2axisangle

    task = stock.suite("object").get_task(task_number)
    definition = f"libero/libero/bddl_files/libero_object/{task.bddl_file}"
    arguments = {
        "robots": ["Panda"],
        "controller_configs": load_controller_config(default_controller="OSC_POSE"),
        "bddl_file_name": definition,
        **{"has_renderer": False, "has_offscreen_renderer": True, "ignore_done": True},
        **{"use_camera_obs": True, "camera_depths": False, "camera_names": stock.CAMERAS[::-1]},
        **{"reward_shaping": True, "control_freq": 20, "camera_segmentations": None},
        **{"camera_heights": size, "camera_widths": size},
    }
    name, problem = "Libero_Floor_Manipulation", "libero_floor_manipulation"
    folder.mkdir(parents=True, exist_ok=True)
    with closing(env), h5py.File(folder / f"{task.name}_demo.hdf5", "w") as file:
        data = file.create_group("data")
        about = {"problem_name": problem, "domain_name": "robosuite"}
        stated = {"type": 1, "env_name": name, "problem_name": problem, "bddl_file": definition}
        data.attrs.update(
            env_name=name,
            problem_info=json.dumps(about | {"language_instruction": task.language}),
            macros_image_convention="opengl",
            bddl_file_name=definition,
            env_args=json.dumps(stated | {"env_kwargs": arguments}),
        )
        for number in range(2):
            env.seed(number)
            rng = np.random.default_rng(number)
            seen = stock.begin(env, states[number], [np.zeros(7)] * SKIPPED)
            script, rows = stock.Carrying(seen, *env.obj_of_interest), []
            for step in range(len(script) if number == 0 else 12):
                action = script(seen["robot0_eef_pos"], step)
                action[:6] *= step not in IDLE
                state, seen = env.get_sim_state(), env.step(action)[0]
                hand = np.r_[seen["robot0_eef_pos"], quat2axisangle(seen["robot0_eef_quat"])]
                rows.append(
                    {
                        **{"actions": action, "states": state},
                        "robot_states": env.env.get_robot_state_vector(seen),
                        "obs/gripper_states": seen["robot0_gripper_qpos"],
                        "obs/joint_states": seen["robot0_joint_pos"],
                        **{"obs/ee_states": hand, "obs/ee_pos": hand[:3], "obs/ee_ori": hand[3:]},
                        "obs/agentview_rgb": rng.integers(256, size=(size, size, 3), dtype="u1"),
                        "obs/eye_in_hand_rgb": rng.integers(256, size=(size, size, 3), dtype="u1"),
                    }
                )
            assert env.check_success() == (number == 0)
            demo = data.create_group(f"demo_{number}")
            for key in rows[0]:
                demo[key] = np.array([row[key] for row in rows])
            demo["rewards"] = demo["dones"] = np.eye(len(rows), dtype=np.uint8)[-1]
            xml = env.sim.model.get_xml().replace(str(asset_folder()), "/Users/y/chiliocosm/assets")
            xml = xml.replace(str(package_folder("robosuite")), "/Users/y/robosuite/robosuite")
            demo.attrs.update(num_samples=len(rows), model_file=xml, init_state=rows[0]["states"])
        data.attrs.update(num_demos=2, total=sum(len(demo["actions"]) for demo in data.values()))
    return folder
