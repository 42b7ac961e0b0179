"""Small HDF5 files, laid out as each program's own writer does it."""

import json

import cv2
import h5py
import numpy as np

LENGTHS = (6, 9, 7)
RED_TOP = np.zeros((16, 24, 3), np.uint8)
RED_TOP[:8] = (200, 60, 20)


def numbers(episode, rows, width=3):
    return np.random.default_rng([episode, width]).uniform(-1, 1, (rows, width)).astype(np.float32)


def pictures(rows):
    """Red above and dark below, a little brighter at each step."""
    return RED_TOP + 3 * np.arange(rows, dtype=np.uint8)[:, None, None, None]


def opencv_files(images, suffix=".jpg"):
    """Hand OpenCV the arrays as they are, which takes RGB for BGR."""
    return [cv2.imencode(suffix, image)[1].tobytes() for image in images]


def write(path, arrays, attributes=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for key, rows in arrays.items():
            file[key] = rows
        for group, values in dict(attributes).items():
            file.require_group(group).attrs.update(values)
    return path


def robomimic(path, more=lambda episode, steps: {}, attributes=(), masks=(), first=0):
    arrays = {f"mask/{name}": np.array(demos, "S") for name, demos in dict(masks).items()}
    for episode, steps in enumerate(LENGTHS):
        seed = first + episode
        own = {"actions": numbers(seed, steps, 7), "obs/joints": numbers(seed, steps)}
        own |= more(seed, steps)
        arrays |= {f"data/demo_{episode}/{k}": v for k, v in own.items() if v is not None}
    return write(path, arrays, attributes)


def libero(folder):
    for number, text in enumerate(["open the drawer", "close the drawer"]):
        controller = {"type": "OSC_POSE", "control_delta": True}
        arguments = {"control_freq": 20, "robots": ["Panda"], "controller_configs": controller}
        stated = {
            "macros_image_convention": "opengl",
            "problem_info": json.dumps({"language_instruction": f'"{text}"'}),
            "env_args": json.dumps({"env_name": f"Kitchen{number}", "env_kwargs": arguments}),
        }

        def more(_, steps):
            depth = pictures(steps)[:, ::-1, :, :1].astype(np.float32)
            return {"obs/front_rgb": pictures(steps)[:, ::-1], "obs/front_depth": depth}

        robomimic(folder / f"task_{number}_demo.hdf5", more, {"data": stated}, first=3 * number)
    return folder


def robosuite(folder):
    def more(episode, steps):
        return {"obs/joints": None, "states": numbers(episode, steps)}

    info = json.dumps({"env_name": "Lift", "robots": "Panda", "control_freq": 20})
    return robomimic(folder / "demo.hdf5", more, {"data": {"env": "Lift", "env_info": info}})


def aloha(folder, *, compress=False):
    for episode, (number, steps) in enumerate(zip((1, 2, 10), LENGTHS, strict=True)):
        arrays = {
            "action": numbers(episode, steps, 7),
            "observations/qpos": numbers(episode, steps, 7) / 2,
            "observations/images/top": pictures(steps),
        }
        if compress:
            files = opencv_files(pictures(steps))
            padded = np.array(files, f"S{max(map(len, files)) + 9}").view(np.uint8)
            arrays["observations/images/top"] = padded.reshape(steps, -1)
            arrays["compress_len"] = np.array([[len(file) for file in files]], np.float32)
        stated = {"sim": False, "compress": compress}
        write(folder / f"episode_{number}.hdf5", arrays, {"/": stated})
    return folder


def mobile_aloha(folder):
    return aloha(folder, compress=True)


def robotwin(folder):
    (folder / "instructions").mkdir(parents=True)
    for episode, steps in enumerate(LENGTHS):
        joints = numbers(episode, steps, 7)
        arrays = {
            "joint_action/vector": joints,
            "joint_action/left_arm": joints[:, :6],
            "joint_action/left_gripper": joints[:, 6],
            "endpose/left_endpose": numbers(episode, steps),
            "observation/head_camera/rgb": np.array(opencv_files(pictures(steps))),
            "pointcloud": np.zeros((steps, 0)),
        }
        write(folder / f"data/episode{episode}.hdf5", arrays)
        texts = {"seen": [f"lift cup {episode}", "raise it"], "unseen": ["hoist it"]}
        (folder / f"instructions/episode{episode}.json").write_text(json.dumps(texts))
    return folder


def maniskill(folder, *, replayed=True):
    arrays, listed = {}, []
    for episode, steps in enumerate(LENGTHS):
        is_last = np.arange(steps) == steps - 1
        own = {
            "actions": numbers(episode, steps, 7),
            "env_states/actors/cube": numbers(episode, steps + 1, 13),
            "success": is_last & (episode != 1),
            "terminated": is_last & (episode != 1),
            "truncated": is_last & (episode == 1),
        }
        if replayed:
            own["obs/agent/qpos"] = numbers(episode, steps + 1)
            own["obs/sensor_data/base_camera/rgb"] = pictures(steps + 1)
        arrays |= {f"traj_{5 * episode}/{key}": rows for key, rows in own.items()}
        entry = {"episode_id": 5 * episode, "episode_seed": 40 + episode, "elapsed_steps": steps}
        listed.append(entry | {"control_mode": "pd_ee_delta_pose", "success": episode != 1})
    path = write(folder / "trajectory.h5", arrays, {f"traj_{n}/obs": {} for n in (0, 5, 10)})
    description = {"env_info": {"env_id": "PickCube-v1", "env_kwargs": {}}, "episodes": listed}
    path.with_suffix(".json").write_text(json.dumps(description))
    return path


def d4rl(folder, flags=("terminals", "timeouts")):
    """The first episode terminates, the second times out, and the recording stops in the third."""
    observed = [numbers(episode, steps + 1) for episode, steps in enumerate(LENGTHS)]
    step, (first, second, total) = np.arange(sum(LENGTHS)) + 1, np.cumsum(LENGTHS)
    marks = {"terminals": step == first, "timeouts": step == second}
    marks["episode_terminals"] = (marks["terminals"] | marks["timeouts"]).astype(np.float32)
    marks["dones"] = marks["episode_terminals"]
    arrays = {
        "observations": np.concatenate([rows[:-1] for rows in observed]),
        "next_observations": np.concatenate([rows[1:] for rows in observed]),
        "actions": np.concatenate([numbers(e, steps, 7) for e, steps in enumerate(LENGTHS)]),
        "rewards": np.ones((total, 1), np.float32),
        "infos/qpos": numbers(0, total, 2),
        "metadata/algorithm": "SAC",
    }
    return write(folder / "hopper.hdf5", arrays | {key: marks[key] for key in flags})


def d3rlpy(folder):
    arrays = {"columns": ["observations", "actions", "rewards", "terminated"], "version": "2.1"}
    for episode, steps in enumerate(LENGTHS):
        arrays |= {
            f"observations_{episode}_0": pictures(steps).transpose(0, 3, 1, 2),
            f"observations_{episode}_1": numbers(episode, steps),
            f"actions_{episode}": numbers(episode, steps, 7),
            f"rewards_{episode}": np.ones((steps, 1), np.float32),
            f"terminated_{episode}": episode == 0,
        }
    return write(folder / "buffer.h5", arrays | {"num_episodes": len(LENGTHS)})
