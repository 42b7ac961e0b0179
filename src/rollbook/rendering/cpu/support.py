"""The limits of this back end. Past them it raises an error, and never draws something else."""

from collections.abc import Iterator, Sequence

import mujoco

from rollbook.core.errors import UsageError

_Geom, _Object = mujoco.mjtGeom, mujoco.mjtObj
_SHAPES = frozenset(
    int(getattr(_Geom, f"mjGEOM_{name}"))
    for name in ("PLANE", "SPHERE", "CAPSULE", "ELLIPSOID", "CYLINDER", "BOX", "MESH")
)
OPAQUE_ALPHA = 0.995


def unsupported(feature: str) -> UsageError:
    """Make the error for a part of a scene that only MuJoCo's renderer draws."""
    return UsageError(f"the cpu back end cannot draw {feature}; use `backend: mujoco`")


def check_supported(model: mujoco.MjModel, scene: mujoco.MjvScene, cameras: Sequence[str]) -> None:
    """Raise an error for the first feature of the scene that is out of reach."""
    geoms = [scene.geoms[index] for index in range(scene.ngeom)]
    features = [
        *(feature for geom in geoms for feature in _in_geom(model, geom)),
        *_in_model(model, scene, cameras),
    ]
    if features:
        raise unsupported(features[0])


def name_of(model: mujoco.MjModel, geom: mujoco.MjvGeom) -> str:
    """Name a shape for a message."""
    name = mujoco.mj_id2name(model, geom.objtype, geom.objid)
    return f"{mujoco.mju_type2Str(geom.objtype)} {name or geom.objid}"


def _in_geom(model: mujoco.MjModel, geom: mujoco.MjvGeom) -> Iterator[str]:
    name = name_of(model, geom)
    if geom.objtype not in (int(_Object.mjOBJ_GEOM), int(_Object.mjOBJ_SITE)):
        yield name
    elif geom.type not in _SHAPES:
        yield f"the {_Geom(geom.type).name.removeprefix('mjGEOM_').lower()} of {name}"
    elif geom.type == _Geom.mjGEOM_PLANE and not geom.size[:2].all():
        yield f"the infinite plane of {name}"
    elif geom.type == _Geom.mjGEOM_PLANE and (
        geom.rgba[3] < OPAQUE_ALPHA or model.body_weldid[model.geom_bodyid[geom.objid]]
    ):
        yield f"the transparent or moving plane of {name}"
    elif geom.type == _Geom.mjGEOM_MESH and model.mesh_texcoordadr[geom.dataid // 2] >= 0:
        yield f"the mesh with texture coordinates of {name}"


def _in_model(
    model: mujoco.MjModel, scene: mujoco.MjvScene, cameras: Sequence[str]
) -> Iterator[str]:
    lights = [scene.lights[index] for index in range(scene.nlight)]
    if not lights:
        yield "a scene without lights"
    if not all(light.directional for light in lights):
        yield "a spotlight"
    if sum(light.castshadow for light in lights) > 1:
        yield "shadows from more than one light"
    if (model.tex_nchannel != 3).any():
        yield "a texture that is not RGB"
    if model.vis.quality.offsamples != 4:
        yield f"{model.vis.quality.offsamples} samples a pixel"
    for name in cameras:
        index = mujoco.mj_name2id(model, _Object.mjOBJ_CAMERA, name)
        if index < 0:
            yield "the free camera"
        elif model.cam_orthographic[index] or model.cam_sensorsize[index].any():
            yield f"the orthographic or calibrated camera {name}"
