"""Poses for the renderers, from a simulation whose model has no meshes to draw."""

import threading
from collections import OrderedDict
from typing import NamedTuple

import mujoco
import numpy as np

from rollbook.core.episode import Array
from rollbook.rendering.model_state import ModelFields
from rollbook.rendering.pose import Pose
from rollbook.suites.robosuite.compiling import compile_in_child
from rollbook.suites.robosuite.scenes import Scene

_MOST_KEPT_BYTES = 150 * 2**20  # of earlier models, beside the one in use
_HIDDEN_GROUP = 3
_kept: OrderedDict[str, "WholeModel"] = OrderedDict()
_lock = threading.Lock()


class Moment(NamedTuple):
    """A simulation at the instant when robosuite would have taken its pictures."""

    pose: Pose
    geom_rgba: Array
    site_rgba: Array

    @classmethod
    def of(cls, model: mujoco.MjModel, data: mujoco.MjData) -> "Moment":
        """Copy it out of the simulation."""
        return cls(Pose.of(data), model.geom_rgba.copy(), model.site_rgba.copy())


class WholeModel:
    """The model with all meshes and textures, for the scenes of one layout."""

    def __init__(self, scene: Scene) -> None:
        self.model = model = compile_in_child(scene.whole())
        model.geom_group[model.geom_group == 0] = _HIDDEN_GROUP  # robosuite's shapes for collisions
        # Rounded, so that the range of depth does not depend on the scene that came first.
        model.stat.extent = float(f"{model.stat.extent:.4g}")
        model.stat.center[:] = model.stat.center.round(2) + 0.0
        self._meshes = np.flatnonzero(model.geom_dataid >= 0)
        self._others = np.flatnonzero(model.geom_dataid < 0)
        self._turns = np.empty((len(self._meshes), 9))
        for turn, quaternion in zip(self._turns, model.geom_quat[self._meshes], strict=True):
            mujoco.mju_quat2Mat(turn, quaternion)
        self._fields = ModelFields(model)

    @classmethod
    def of(cls, scene: Scene) -> "WholeModel":
        """Give the model for a scene's layout, which is compiled if it was not needed lately."""
        with _lock:
            if not (found := _kept.pop(scene.layout, None)):
                while sum(whole.model.nbuffer for whole in _kept.values()) > _MOST_KEPT_BYTES:
                    _kept.popitem(last=False)
                found = cls(scene)
            _kept[scene.layout] = found
            return found

    def pose(self, moment: Moment, physics: mujoco.MjModel) -> Pose:
        """Give a moment of the simulation in `physics` as a pose of this model."""
        model, meshes, pose = self.model, self._meshes, moment.pose
        bodies = model.geom_bodyid[meshes]
        frames = np.empty((model.nbody, 9))
        for frame, quaternion in zip(frames, pose.xquat, strict=True):
            mujoco.mju_quat2Mat(frame, quaternion)
        # The compiler moves a mesh's geom to its centre, which the spheres know nothing of.
        turns, places = pose.geom_xmat.copy(), pose.geom_xpos.copy()
        frames = frames[bodies].reshape(-1, 3, 3)
        places[meshes] = pose.xpos[bodies] + (frames * model.geom_pos[meshes, None]).sum(axis=2)
        products = frames[:, :, :, None] * self._turns.reshape(-1, 1, 3, 3)
        turns[meshes] = products.sum(axis=2).reshape(-1, 9)
        with _lock:
            model.geom_size[self._others] = physics.geom_size[self._others]
            model.geom_rbound[self._others] = physics.geom_rbound[self._others]
            model.site_size[:] = physics.site_size
            model.geom_rgba[:], model.site_rgba[:] = moment.geom_rgba, moment.site_rgba
            state = self._fields.read(has_fixed_assets=True)
        return pose._replace(geom_xpos=places, geom_xmat=turns, model=state)
