"""The skills that robosuite's own tasks take."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rollbook.suites.robosuite.skills.geometry import pose_of
from rollbook.suites.robosuite.skills.placing import Pick, Place, Spot
from rollbook.suites.robosuite.skills.skill import Skill
from rollbook.suites.robosuite.skills.world import World


def skills_for(name: str, env: Any, world: World) -> list[Skill]:
    """List the skills of robosuite's environment `name`."""
    return [_SKILLS[name](env, world)]


def _lift(env: Any, _: World) -> Skill:
    return Pick(env.cube_body_id, ("body",), lambda: False)


def _stack(env: Any, _: World) -> Skill:
    def spot(world: World) -> Spot:
        return Spot(pose_of(np.eye(3), world.data.xpos[env.cubeB_body_id]))

    return Place(env.cubeA_body_id, ("body",), spot, env._check_success)


def _can(env: Any, world: World) -> Skill:
    can = env.obj_body_id[env.objects[env.object_id].name]
    spot = Spot(pose_of(np.eye(3), env.target_bin_placements[env.object_id]), (0.04, 0.06))
    return Place(
        can,
        ("body",),
        lambda _: spot,
        lambda: not env.not_in_bin(world.data.xpos[can], env.object_id),
    )


def _square(env: Any, world: World) -> Skill:
    nut = env.obj_body_id[env.nuts[env.nut_id].name]
    foot = np.array([*world.data.xpos[env.peg1_body_id][:2], env.table_offset[2]])
    spot = Spot(pose_of(np.eye(3), foot), must_align=True)
    return Place(
        nut, ("handle",), lambda _: spot, lambda: env.on_peg(world.data.xpos[nut], env.nut_id)
    )


_SKILLS: dict[str, Callable[[Any, World], Skill]] = {
    "Lift": _lift,
    "Stack": _stack,
    "PickPlaceCan": _can,
    "NutAssemblySquare": _square,
}
