"""What differs between versions of MuJoCo, and which of them rollbook's renderers follow."""

import functools
import re
from typing import Any

import mujoco
import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import UsageError

VERSION = tuple(map(int, re.findall(r"\d+", mujoco.mj_versionString())[:3]))
OLDEST, NEWEST = (3, 3), (4, 2)  # each was compared with its own OpenGL pictures
HAS_PRIMITIVE_UVS = VERSION >= (3, 12)  # before, a 2D texture was projected along a shape's z axis

_C_TYPES = {"int": "i4", "float": "f4", "mjtNum": "f8", "mjtByte": "?", "mjtBool": "?"}
_LIGHT_COLOURS = ("ambient", "diffuse", "specular")


def check_version() -> None:
    """Refuse a version whose pictures may differ in ways that are not known."""
    if not OLDEST <= VERSION[:2] <= NEWEST:
        oldest, newest = (".".join(map(str, version)) for version in (OLDEST, NEWEST))
        raise UsageError(
            f"rollbook draws the scenes of MuJoCo {oldest} to {newest}, and "
            f"{mujoco.mj_versionString()} is installed; install one of those"
        )


@functools.cache
def struct_dtype(name: str) -> np.dtype[np.void]:
    """Give the memory layout of `mjvGeom` or `mjvLight`, from MuJoCo's description of its headers.

    A light's ambient, diffuse and specular colours become one field, `colours`.
    """
    from mujoco.introspect.structs import STRUCTS

    fields: list[tuple[Any, ...]] = []
    for field in STRUCTS[name].fields:
        kind = getattr(field.type, "inner_type", field.type).name
        shape: tuple[int, ...] = getattr(field.type, "extents", ())
        if name == "mjvLight" and field.name in _LIGHT_COLOURS:
            fields += [("colours", "f4", (3, 3))] if field.name == _LIGHT_COLOURS[0] else []
        elif kind == "char":
            fields.append((field.name, f"S{shape[0]}"))
        else:
            fields.append((field.name, _C_TYPES[kind], shape))
    return np.dtype(fields, align=True)


def light_kinds(lights: Array) -> tuple[Array, Array]:
    """Mark the directional lights and the spotlights. Since 3.3.3 a light may be neither."""
    if "type" not in (lights.dtype.names or ()):
        return lights["directional"], ~lights["directional"]
    kinds, types = mujoco.mjtLightType, lights["type"]
    return types == int(kinds.mjLIGHT_DIRECTIONAL), types == int(kinds.mjLIGHT_SPOT)


def is_orthographic(model: mujoco.MjModel, camera: int) -> bool:
    """Tell whether one of a model's cameras has no perspective."""
    if hasattr(model, "cam_orthographic"):
        return bool(model.cam_orthographic[camera])
    return bool(model.cam_projection[camera] == int(mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC))


def is_srgb(model: mujoco.MjModel, texture: int) -> bool:
    """Tell whether OpenGL makes a texture's values linear, as it does for some since 3.3.3."""
    return hasattr(model, "tex_colorspace") and bool(
        model.tex_colorspace[texture] == int(mujoco.mjtColorSpace.mjCOLORSPACE_SRGB)
        and model.tex_type[texture] == int(mujoco.mjtTexture.mjTEXTURE_2D)
    )
