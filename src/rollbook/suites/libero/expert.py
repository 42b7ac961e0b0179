"""Turn the goal of a LIBERO task into a sequence of skills."""

from functools import partial
from typing import Any

import mujoco
import numpy as np

from rollbook.core.episode import Array
from rollbook.suites.robosuite.skills import geometry
from rollbook.suites.robosuite.skills.geometry import UP, clearances, pose_of, shifted
from rollbook.suites.robosuite.skills.grasps import Hold
from rollbook.suites.robosuite.skills.joints import Close, Open, OpenFully, Turn
from rollbook.suites.robosuite.skills.placing import Place, Spot
from rollbook.suites.robosuite.skills.pushing import Push
from rollbook.suites.robosuite.skills.skill import Skill
from rollbook.suites.robosuite.skills.world import World

Condition = list[str]  # a predicate and its arguments, such as ["on", "bowl_1", "plate_1"]

# By a word in the name of an object's kind. Any other object is held across its body.
_HOLDS: dict[str, tuple[Hold, ...]] = {
    "bowl": ("rim",),
    "mug": ("rim", "handle"),
    "frypan": ("handle",),
    "moka": ("top",),
}
# Metres that a drawer lacks. Under the handles above it, a bowl fits only if it is fully open.
_NEARLY_OPEN, _FULLY_OPEN = 0.06, 0.005
_TO_FRONT = 0.017  # metres from the middle of a drawer
_PROBE = geometry.box_between((-0.01,) * 3, (0.01,) * 3)[None]


def skills_for(env: Any, world: World) -> list[Skill]:
    """List a skill for each condition of the goal, in an order in which none undoes another."""
    goal: list[Condition] = env.parsed_problem["goal_state"]
    placements = [condition for condition in goal if len(condition) == 3]
    supports = {target for *_, target in placements}
    placements.sort(key=lambda condition: condition[1] not in supports)  # a pile from its bottom
    first, last = list[Skill](), list[Skill]()
    for condition in sorted(each for each in goal if len(each) == 2):
        is_filled = any(target.startswith(condition[1]) for target in supports)
        skill = _moving_joint(env, world, condition)
        (last if condition[0] == "close" and is_filled else first).append(skill)
    for condition in placements:
        first += [*_opening_for(env, world, condition), _placing(env, world, condition, placements)]
    return first + last


def _moving_joint(env: Any, world: World, condition: Condition) -> Skill:
    predicate, name = condition
    site = env.object_sites_dict.get(name)
    thing = env.get_object(site.parent_name if site else name)
    joint = world.model.joint((site or thing).joints[0]).id
    low, high = thing.object_properties["articulation"][f"default_{predicate}_ranges"]
    # A knob and what is shut are moved past the edge of their ranges, to be sure of it.
    goals = {"open": (low + high) / 2, "close": 0.02, "turnon": low + 0.4, "turnoff": low - 0.1}
    skill = {"open": Open, "close": Close}.get(predicate, Turn)
    return skill(world, joint, goals[predicate], partial(env._eval_predicate, condition))


def _opening_for(env: Any, world: World, condition: Condition) -> list[Skill]:
    """Give the skills that open the drawer which something goes into, if it goes into one."""
    model, region = world.model, condition[2]
    joint = _slide_of(world, model.site(region).id) if region in env.object_sites_dict else None
    if joint is None:
        return []
    end = model.jnt_range[joint, 0]

    def is_within(lacking: float) -> bool:
        is_open = world.data.qpos[model.jnt_qposadr[joint]] < end + lacking
        return bool(is_open or env._eval_predicate(condition))

    return [
        Open(world, joint, end + 0.002, partial(is_within, _NEARLY_OPEN)),
        OpenFully(world, joint, end - 0.01, partial(is_within, _FULLY_OPEN)),
    ]


def _slide_of(world: World, site: int) -> int | None:
    """Give the joint of the drawer that a region is in, if it is in one."""
    joint = int(world.model.body_jntadr[world.model.site_bodyid[site]])
    is_slide = joint >= 0 and world.model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE
    return joint if is_slide else None


def _placing(env: Any, world: World, condition: Condition, placements: list[Condition]) -> Skill:
    predicate, name, target = condition
    body, kind = env.obj_body_id[name], env.get_object(name).category_name
    if target in env.object_sites_dict:
        sharing = [each for each in placements if each[2] == target]
        side = 2 * sharing.index(condition) / (len(sharing) - 1) - 1 if sharing[1:] else 0
        site = world.model.site(target).id
        spot = partial(_in_region, site, is_inside=predicate == "in", side=side)
    else:
        spot = partial(_on_top_of, env.obj_body_id[target])
    is_done = partial(env._eval_predicate, condition)
    if kind == "plate":
        return Push(body, spot, is_done)
    holds = next((holds for word, holds in _HOLDS.items() if word in kind), ("body",))
    return Place(body, holds, spot, is_done)


def _on_top_of(support: int, world: World) -> Spot:
    return Spot(pose_of(np.eye(3), world.data.xpos[support]), is_hollow=True)


def _in_region(site: int, world: World, *, is_inside: bool, side: float) -> Spot:
    """Describe a region. Things that share one go to its opposite corners, by their `side`."""
    pose, half = world.site_pose(site), world.model.site_size[site]
    vertical = int(np.abs(pose[2, :3]).argmax())
    if abs(pose[2, vertical]) < 0.95:  # a slope, whose region starts at its lower edge
        return Spot(shifted(pose, 0.025 * pose[:3, 2] - 0.02 * UP))
    level = [axis for axis in range(3) if axis != vertical]
    along = pose[:3, level[0]] * (1, 1, 0)
    rotation = np.column_stack([along, np.cross(UP, along), UP])
    leeway = 0.4 * half[level]
    middle = pose[:3, 3] + side * rotation[:, :2] @ (0.55 * half[level])
    frame = pose_of(rotation, middle - UP * half[vertical] * is_inside)
    walls = world.boxes_of(world.model.site_bodyid[site])
    entry = _way_out(walls, pose_of(rotation, middle)) if is_inside else UP
    # Under a roof, a thing goes only just inside, where the hand can still bring it.
    inward = np.abs(entry @ rotation[:, :2]).round()
    leeway, frame = leeway * (1 - inward), shifted(frame, entry * (inward @ leeway))
    if (joint := _slide_of(world, site)) is not None:  # close to the front, clear of other handles
        return Spot(shifted(frame, -_TO_FRONT * world.data.xaxis[joint]), fit=-0.003)
    return Spot(frame, tuple(leeway / (3 if side else 1)), entry)


def _way_out(walls: Array, middle: Array) -> Array:
    """Find the open side of a container: its top, or else its front."""
    ways = np.vstack([UP, middle[:3, :2].T, -middle[:3, :2].T])
    probes = shifted(middle, np.arange(0.02, 0.2, 0.02)[:, None, None] * ways)
    is_free = (clearances(probes, _PROBE, walls, 0.01) > 0).all(axis=0)
    return np.asarray(ways[is_free.argmax()])
