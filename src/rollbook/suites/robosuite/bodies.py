"""The objects of a robosuite scene and their moving parts, with what each touches."""

import itertools
from collections import defaultdict
from typing import Any

import mujoco
import numpy as np

from rollbook.core.task import HAND, Body

_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_SQUARE = 0.85  # the least ratio of the sides of an outline that a quarter turn leaves alike
_CENTRED = 0.03  # of its length: how far from its middle a symmetric object's weight may lie
_OUT_OF_THE_WAY = 5.0  # metres. robosuite drops the objects that a task does not use from 10


class Bodies:
    """Lists one episode's bodies."""

    def __init__(self, env: Any, model: mujoco.MjModel, data: mujoco.MjData, hand: int) -> None:
        """`hand` is any body of the robot."""
        self._model, self._data = model, data
        roots = {
            mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, thing.root_body): thing.name
            for thing in env.model.mujoco_objects
        }
        self._owners: list[str | None] = [None]  # by body: what it is a part of
        self._named: dict[str, int] = {}
        for body in range(1, model.nbody):
            root, owner = model.body_rootid[body], self._owners[model.body_parentid[body]]
            if root == model.body_rootid[hand]:
                owner = HAND
            elif root in roots and (body == root or model.body_jntnum[body]):
                owner = roots.get(body, model.body(body).name)
                if np.abs(data.xpos[body]).max() < _OUT_OF_THE_WAY:
                    self._named[owner] = body
            self._owners.append(owner)
        is_solid = (model.geom_contype | model.geom_conaffinity) > 0
        solid = {self._owners[body] for body in model.geom_bodyid[is_solid]}
        self._named = {name: body for name, body in self._named.items() if name in solid}
        self._symmetries = {
            name: self._symmetry(body, np.flatnonzero(is_solid & (model.geom_bodyid == body)))
            for name, body in self._named.items()
        }

    def now(self) -> dict[str, Body]:
        """Give each as it is at present."""
        data, touches = self._data, defaultdict(set)
        pairs = np.unique(self._model.geom_bodyid[data.contact.geom], axis=0).tolist()
        for pair in pairs:
            if all(names := [self._owners[body] for body in pair]):
                for name, other in itertools.permutations(names):
                    touches[name].add(other)
        return {
            name: Body(
                (data.xpos if self._is_free(body) else data.xipos)[body].copy(),
                data.xmat[body].reshape(3, 3).copy(),
                self._symmetries[name],
                self._is_free(body),
                frozenset(touches[name]),
            )
            for name, body in self._named.items()
        }

    def _is_free(self, body: int) -> bool:
        return bool(self._model.body_dofnum[body] == 6)

    def _symmetry(self, body: int, geoms: Any) -> int:
        """Judge by the outline of a free body, seen from above."""
        if not self._is_free(body) or not geoms.size:
            return 1
        data, bounds = self._data, self._model.geom_aabb[geoms, None]
        spokes = bounds[..., :3] + _CORNERS * bounds[..., 3:]
        corners = data.geom_xpos[geoms, None] + spokes @ data.geom_xmat[geoms].reshape(
            -1, 3, 3
        ).swapaxes(1, 2)
        axes = data.xmat[body].reshape(3, 3)
        level = np.delete(axes, np.abs(axes[2]).argmax(), axis=1)
        outline = (corners.reshape(-1, 3) - data.xipos[body]) @ level
        low, high = outline.min(axis=0), outline.max(axis=0)
        if (high - low).min() > _SQUARE * (high - low).max():
            return 4
        return 2 if (np.abs(high + low) / 2 < _CENTRED * (high - low).max()).all() else 1
