"""Play the same actions in rollbook's LIBERO and in the stock one."""

from contextlib import closing
from typing import NamedTuple

import numpy as np

import rollbook
from rollbook.core.registry import TASKS
from rollbook.sim.cameras import Cameras
from tests.rendering.cpu.scenes import psnr
from tests.suites.libero import stock

CAMERAS = ["agentview", "robot0_eye_in_hand"]
FREE_STEPS, STEPS, TRIES = 5, 40, 40


class Agreement(NamedTuple):
    psnr: dict  # the lowest of each camera
    free: float  # the largest difference of any observation, before the hand touches anything
    largest: float  # and of any position, to the end
    agrees: bool  # in success, at every step
    succeeded: bool


def compare(task, index=0):
    simulator = TASKS.get(task).make(protocol="openpi")
    env, states = stock.make(task, 256)
    view = rollbook.RenderConfig(cameras=CAMERAS, size=256)
    with closing(env), closing(Cameras(simulator, view)) as cameras:
        stock.show(env, CAMERAS, False)
        ours, theirs = simulator.reset(index), stock.begin_as_openpi(env, states, index)
        assert list(ours) == [key for key in theirs if not key.endswith("_image")]
        things = [name for name in env.obj_of_interest if f"{name}_pos" in ours]
        goal = ours[f"{things[0]}_pos"] if things else ours["robot0_eef_pos"] + [0.1, 0.1, -0.1]
        lowest, gaps, places, verdicts = dict.fromkeys(CAMERAS, 99.0), [], [], []
        for step in range(STEPS):
            move = (15 * (goal - theirs["robot0_eef_pos"])).clip(-1, 1) if step < 32 else [0, 0, 1]
            action = np.array([*move, 0.02, -0.02, 0.05, 1 if step >= 26 else -1])
            stock.show(env, CAMERAS, is_drawn := step in (0, STEPS - 1))
            outcome, (theirs, _, is_done, _) = simulator.step(action), env.step(action)
            ours = outcome.observation
            gaps.append(max(np.abs(ours[key] - theirs[key]).max() for key in ours))
            places += [np.abs(ours[k] - theirs[k]).max() for k in ours if k.endswith("_pos")]
            verdicts.append((outcome.success, is_done))
            if is_drawn:
                for name, (frame,) in cameras.draw([cameras.shoot(simulator)]).items():
                    figure = psnr(frame, theirs[f"{name}_image"][::-1])
                    lowest[name] = min(lowest[name], round(float(figure), 1))
        stock.show(env, CAMERAS, False)
        verdicts += _near_the_goal(simulator, env)
    agrees, succeeded = all(a == b for a, b in verdicts), any(a for a, _ in verdicts)
    free, largest = (float(f"{max(each):.1e}") for each in (gaps[:FREE_STEPS], places))
    return Agreement(lowest, free, largest, agrees, succeeded)


def _near_the_goal(simulator, env):
    """Drop each object over its place, and turn doors and knobs, until the task succeeds."""
    rng, sim, verdicts = np.random.default_rng(0), env.sim, []
    first = sim.get_state().flatten()
    for _ in range(TRIES):
        sim.set_state_from_flattened(first)
        goals = env.env.parsed_problem["goal_state"]
        for _, thing, *_ in (goal for goal in goals if len(goal) == 2):
            state = env.env.object_states_dict[thing]
            owner = env.env.object_sites_dict.get(thing) or env.env.get_object(state.object_name)
            for joint in owner.joints:
                limits = sim.model.jnt_range[sim.model.joint_name2id(joint)]
                sim.data.set_joint_qpos(joint, rng.choice(limits))
        sim.forward()
        for _, thing, place in (goal for goal in goals if len(goal) == 3):
            over = env.env.object_states_dict[place].get_geom_state()["pos"]
            pose = sim.data.get_joint_qpos(joint := env.env.get_object(thing).joints[-1]).copy()
            pose[:3] = over + rng.uniform([-0.02, -0.02, -0.02], [0.02, 0.02, 0.04])
            sim.data.set_joint_qpos(joint, pose)
            sim.forward()
        simulator.visit(sim.get_state().flatten())
        verdicts.append((bool(simulator.env._check_success()), bool(env.check_success())))
        if verdicts[-1][1]:
            break
    return verdicts
