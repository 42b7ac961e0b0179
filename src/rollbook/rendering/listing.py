"""What MuJoCo lists for its renderer in an `MjvScene`, as arrays."""

import ctypes
import re
from typing import NamedTuple, Self

import mujoco
import numpy as np

from rollbook.core.episode import Array
from rollbook.rendering.versions import check_version, struct_dtype

GEOM, SITE, TENDON = (int(getattr(mujoco.mjtObj, f"mjOBJ_{n}")) for n in ("GEOM", "SITE", "TENDON"))
PLANE = int(mujoco.mjtGeom.mjGEOM_PLANE)
GOAL_NAME = re.compile("goal|target|marker", re.IGNORECASE)


class SceneArrays:
    """A scene's geoms and lights as arrays that write through to it.

    Reading them one attribute at a time would take longer than drawing them.
    """

    def __init__(self, scene: mujoco.MjvScene) -> None:
        check_version()
        geom, light = struct_dtype("mjvGeom"), struct_dtype("mjvLight")
        self.scene, count = scene, scene.ngeom
        scene.ngeom = 1  # so that Python is shown the first
        start = scene.geoms[0].size.ctypes.data - _offset(geom, "size")
        scene.ngeom = count
        self._geoms = _array_at(start, geom, scene.maxgeom)
        start = scene.lights[0].pos.ctypes.data - _offset(light, "pos")
        self._lights = _array_at(start, light, len(scene.lights))

    def disown_unused(self) -> None:
        """Give the unused geoms no owner: `mjv_initGeom` leaves that field as it finds it."""
        self._geoms["objtype"][self.scene.ngeom :] = mujoco.mjtObj.mjOBJ_UNKNOWN

    @property
    def geoms(self) -> Array:
        """The geoms in use."""
        return self._geoms[: self.scene.ngeom]

    @property
    def lights(self) -> Array:
        """The lights in use. The field `colours` holds ambient, diffuse and specular."""
        return self._lights[: self.scene.nlight]


class Listing(NamedTuple):
    """A copy of a scene. Positions are kept beside the structs, in float64."""

    geoms: Array
    positions: Array  # (geoms, 3)
    rotations: Array  # (geoms, 9)
    lights: Array
    light_positions: Array  # (lights, 3)
    light_directions: Array
    flags: Array  # by `mjtRndFlag`

    @classmethod
    def of(cls, memory: SceneArrays) -> Self:
        """Take the scene as it is now."""
        geoms, lights = memory.geoms.copy(), memory.lights.copy()
        places = (geoms["pos"], geoms["mat"], lights["pos"], lights["dir"])
        positions, rotations, sources, directions = (place.astype(float) for place in places)
        return cls(
            geoms, positions, rotations, lights, sources, directions, memory.scene.flags.copy()
        )

    def has(self, flag: str) -> bool:
        """Tell whether a flag such as `SHADOW` is on. One that this MuJoCo lacks is off."""
        index = getattr(mujoco.mjtRndFlag, f"mjRND_{flag}", None)
        return index is not None and bool(self.flags[int(index)])


class Bodies:
    """Which body each listed geom belongs to, and which are only markers."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        is_solid = np.zeros(model.nbody, bool)
        is_solid[model.geom_bodyid[(model.geom_contype | model.geom_conaffinity) != 0]] = True
        for body in range(model.nbody - 1, 0, -1):
            is_solid[model.body_parentid[body]] |= is_solid[body]
        is_named = [bool(GOAL_NAME.search(model.body(n).name)) for n in range(model.nbody)]
        is_marker = ~is_solid & ((model.body_mocapid[model.body_rootid] >= 0) | is_named)
        self._is_marker = is_marker[model.geom_bodyid]

    def ids(self, geoms: Array) -> Array:
        """Give each geom's body, or -1 for a tendon."""
        ids = np.full(len(geoms), -1, np.int16)
        for kind, owners in {GEOM: self._model.geom_bodyid, SITE: self._model.site_bodyid}.items():
            ids[geoms["objtype"] == kind] = owners[geoms["objid"][geoms["objtype"] == kind]]
        return ids

    def markers(self, geoms: Array) -> Array:
        """Mark sites, and the geoms of mocap bodies and goals of which nothing can collide."""
        is_geom = geoms["objtype"] == GEOM
        marks: Array = ~is_geom & (geoms["objtype"] != TENDON)
        marks[is_geom] = self._is_marker[geoms["objid"][is_geom]]
        return marks


def body_labels(model: mujoco.MjModel) -> tuple[str, ...]:
    """Name each body, as a segmentation's labels do."""
    return tuple(model.body(body).name or f"body {body}" for body in range(model.nbody))


def is_fixed_body(model: mujoco.MjModel, body: int) -> bool:
    """Say whether a body stays put during an episode. A reset may still move it."""
    return bool(model.body_weldid[body] == 0 and model.body_mocapid[model.body_rootid[body]] < 0)


def clip_range(model: mujoco.MjModel) -> tuple[float, float]:
    """Give the least and the greatest depth that is drawn."""
    return model.vis.map.znear * model.stat.extent, model.vis.map.zfar * model.stat.extent


def in_metres(model: mujoco.MjModel, nearness: Array) -> Array:
    """Turn OpenGL's reversed depth into metres, with the very rounding of `mujoco.Renderer`."""
    near, far = map(np.float32, clip_range(model))
    offset = np.float32(0.5) * ((far + near) / (far - near)) - np.float32(0.5)
    return np.asarray(far * near / (far - near) / (nearness.astype(float) + offset), np.float32)


def empty_depth(model: mujoco.MjModel) -> np.float32:
    """Give the depth of a pixel that shows nothing: the far plane's, to within a percent."""
    return np.float32(in_metres(model, np.zeros(())))


def _offset(struct: np.dtype[np.void], field: str) -> int:
    return int(struct.fields[field][1])  # type: ignore[index]


def _array_at(address: int, struct: np.dtype[np.void], count: int) -> Array:
    memory = (ctypes.c_char * (count * struct.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), struct)
