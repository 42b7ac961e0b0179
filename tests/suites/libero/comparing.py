"""Play the same actions in rollbook's LIBERO and in the stock one."""

from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np

import rollbook
from rollbook.core.registry import TASKS
from rollbook.sim.cameras import Cameras
from tests.rendering.cpu.scenes import psnr
from tests.suites.libero import stock
from tests.suites.libero.stock import CAMERAS

FREE_STEPS, STEPS, TRIES = 5, 40, 40


class Agreement(NamedTuple):
    psnr: dict  # the lowest of each camera
    free: float  # the largest difference of any observation, before the hand touches anything
    one_step: float  # of any position, after one step from the stock environment's state
    drift: float  # of any position, when all the actions are played from the start
    agrees: bool  # in success, at every step
    succeeded: bool


def compare(task, size=256):
    """Without a `size`, no pictures are compared.

    A contact can magnify a difference in the last bit. So one simulator runs on its own, and one
    is put back into the stock environment's state after each step. The pictures are the latter's.
    """
    alone, held = (TASKS.get(task).make(protocol="openpi") for _ in range(2))
    env, states = stock.make(task, size)
    with closing(env), ExitStack() as stack:
        if size:
            view = rollbook.RenderConfig(cameras=CAMERAS, size=size)
            cameras = stack.enter_context(closing(Cameras(held, view)))
        env.seed(7)
        first, _, theirs = alone.reset(0), held.reset(0), stock.begin(env, states[0])
        assert list(first) == [key for key in theirs if not key.endswith("_image")]
        places = [key for key in first if key.endswith("_pos")]
        things = [name for name in env.obj_of_interest if f"{name}_pos" in first]
        goal = first[f"{things[0]}_pos"] if things else first["robot0_eef_pos"] + [0.1, 0.1, -0.1]
        lowest, gaps, verdicts = {}, [], []
        for step in range(STEPS):
            move = (15 * (goal - theirs["robot0_eef_pos"])).clip(-1, 1) if step < 32 else [0, 0, 1]
            action = np.array([*move, 0.02, -0.02, 0.05, 1 if step >= 26 else -1])
            stock.draw(env, is_drawn := size and step in (0, STEPS - 1))
            own, kept, (theirs, _, is_done, _) = (each.step(action) for each in (alone, held, env))
            free = _gap(own, theirs, first if step < FREE_STEPS else ())
            gaps.append((free, _gap(kept, theirs, places), _gap(own, theirs, places)))
            verdicts += [(own.success, is_done), (kept.success, is_done)]
            if is_drawn:
                for name, (frame,) in cameras.draw([cameras.shoot(held)]).items():
                    figure = round(float(psnr(frame, theirs[f"{name}_image"][::-1])), 1)
                    lowest[name] = min(lowest.get(name, np.inf), figure)
            for field in ("qpos", "qvel", "qacc_warmstart"):
                getattr(held.env.sim.data, field)[:] = getattr(env.sim.data, field)
        verdicts += _near_the_goal(held, env)
    agrees, succeeded = all(a == b for a, b in verdicts), any(a for a, _ in verdicts)
    return Agreement(lowest, *(float(f"{gap:.1e}") for gap in np.max(gaps, 0)), agrees, succeeded)


def _gap(outcome, theirs, keys):
    return max((np.abs(outcome.observation[key] - theirs[key]).max() for key in keys), default=0)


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
            pose[:3] = over + rng.uniform([-0.01, -0.01, -0.02], [0.01, 0.01, 0.06])
            sim.data.set_joint_qpos(joint, pose)
            sim.forward()
        simulator.visit(sim.get_state().flatten())
        verdicts.append((bool(simulator.env._check_success()), bool(env.check_success())))
        if verdicts[-1][1]:
            break
    return verdicts
