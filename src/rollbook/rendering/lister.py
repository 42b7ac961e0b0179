"""From a pose to a scene and its cameras, alike for both back ends."""

import functools

import mujoco
import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import UsageError, unknown_name
from rollbook.rendering.config import Placement, RenderConfig
from rollbook.rendering.listing import (
    GEOM,
    PLANE,
    SITE,
    Listing,
    SceneArrays,
    clip_range,
    is_fixed_body,
)
from rollbook.rendering.looks import LookContext, Variation
from rollbook.rendering.pose import Pose
from rollbook.rendering.versions import is_orthographic
from rollbook.rendering.viewpoint import Viewpoint, axes_toward

_MOST_GEOMS = 10_000
_DEFAULT_FOVY = 45


class Lister:
    """Fills an `MjvScene` from poses. It owns that scene, so each thread needs its own."""

    def __init__(self, model: mujoco.MjModel, config: RenderConfig) -> None:
        self._model, self._config, self._data = model, config, mujoco.MjData(model)
        self.memory = SceneArrays(mujoco.MjvScene(model, _MOST_GEOMS))
        self.memory.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = config.quality == "stock"
        self._options = mujoco.MjvOption()
        self._options.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False  # a pose has no readings
        self._vary = functools.lru_cache(256)(functools.partial(Variation, model))
        self._variation: Variation | None = None
        self._cameras = {name: _camera(model, name) for name in config.all_cameras}
        self._bodies = {name: self._body_of(name) for name in self._cameras}

    def is_fixed(self, name: str) -> bool:
        """Tell whether a camera stays put during an episode."""
        index = self._cameras[name].fixedcamid
        follows = index >= 0 and self._model.cam_mode[index] != mujoco.mjtCamLight.mjCAMLIGHT_FIXED
        return not follows and is_fixed_body(self._model, self._bodies[name])

    def take(self, pose: Pose, context: LookContext) -> dict[str, Viewpoint]:
        """Go to a pose, and give each camera's viewpoint in it."""
        pose.write_to(self._data)
        viewpoints = {name: self._placed(name, self._as_built(name)) for name in self._cameras}
        if look := self._config.look:
            self._variation = self._vary(look, context)
            self._variation.turn_lights(self._data)
            return {
                name: self._variation.moved(name, viewpoint)
                for name, viewpoint in viewpoints.items()
            }
        return viewpoints

    def show(self, name: str, viewpoint: Viewpoint) -> None:
        """Fill the scene as a camera sees it."""
        model, scene, camera = self._model, self.memory.scene, self._cameras[name]
        viewpoint.write_to(scene, *clip_range(model))  # an infinite plane is listed around it
        if self._variation or name in self._config.placements:
            camera = mujoco.MjvCamera()
            camera.type = mujoco.mjtCamera.mjCAMERA_USER
        mujoco.mjv_updateScene(
            model, self._data, self._options, None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene
        )
        if self._variation:
            self._variation.paint(self.memory)

    def listing(self) -> Listing:
        """Copy the scene, with the pose's own places where it has rounded them."""
        listing, data = Listing.of(self.memory), self._data
        geoms, is_own = listing.geoms, ~listing.lights["headlight"]
        is_endless = (geoms["type"] == PLANE) & ~geoms["size"][:, :2].all(axis=1)
        for kind, places in {
            GEOM: (data.geom_xpos, data.geom_xmat),
            SITE: (data.site_xpos, data.site_xmat),
        }.items():
            chosen = (geoms["objtype"] == kind) & ~is_endless
            listing.positions[chosen], listing.rotations[chosen] = (
                place[geoms["objid"][chosen]] for place in places
            )
        active = np.flatnonzero(self._model.light_active)[: is_own.sum()]
        listing.light_positions[is_own] = data.light_xpos[active]
        listing.light_directions[is_own] = data.light_xdir[active]
        return listing

    def _as_built(self, name: str) -> Viewpoint:
        model, data, camera = self._model, self._data, self._cameras[name]
        index, size = camera.fixedcamid, self._config.size_of(name)
        if index >= 0 and not (is_orthographic(model, index) or model.cam_sensorsize[index, 1]):
            axes = data.cam_xmat[index].reshape(3, 3).T.copy()
            return Viewpoint.of_angle(
                data.cam_xpos[index].copy(), axes, size, float(model.cam_fovy[index])
            )
        mujoco.mjv_updateCamera(model, data, camera, self.memory.scene)
        return Viewpoint.of_scene(self.memory.scene, size)

    def _placed(self, name: str, viewpoint: Viewpoint) -> Viewpoint:
        if own := self._config.placements.get(name):
            body, turn = self._bodies[name], np.empty((3, 3))
            mujoco.mju_quat2Mat(turn.reshape(9), self._data.xquat[body])

            def in_world(place: tuple[float, float, float]) -> Array:
                return np.asarray(self._data.xpos[body] + turn @ place)

            eye = viewpoint.eye if own.position is None else in_world(own.position)
            axes = (
                viewpoint.axes
                if own.target is None
                else axes_toward(in_world(own.target) - eye, turn @ own.up)
            )
            viewpoint = viewpoint._replace(eye=eye, axes=axes)
            if own.fovy or (self._cameras[name].fixedcamid < 0 and own.target):
                viewpoint = Viewpoint.of_angle(eye, axes, viewpoint.size, own.fovy or _DEFAULT_FOVY)
        if viewpoint.is_orthographic and self._config.is_3d:
            raise UsageError(f"the camera {name} is orthographic, so it has no intrinsics to store")
        return viewpoint

    def _body_of(self, name: str) -> int:
        model, index = self._model, self._cameras[name].fixedcamid
        own = self._config.placements.get(name, Placement())
        if own.body is None:
            return int(model.cam_bodyid[index]) if index >= 0 else 0
        names = [model.body(body).name for body in range(model.nbody)]
        if own.body not in names:
            raise UsageError(
                f"the camera {name}: {unknown_name('body', own.body, filter(None, names))}"
            )
        if own.position is None or own.target is None:
            raise UsageError(f"the camera {name} needs a position and a target on {own.body}")
        return names.index(own.body)


def _camera(model: mujoco.MjModel, name: str) -> mujoco.MjvCamera:
    """Give the model's camera of that name, or else the free one."""
    camera = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, camera)
    camera.fixedcamid = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, name)
    if camera.fixedcamid >= 0:
        camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
    return camera
