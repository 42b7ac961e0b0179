"""All that never changes in a model's picture, laid out for the kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from rollbook.core.episode import Array, Floats
from rollbook.core.kernels.lanes import WIDTH
from rollbook.rendering.cpu import geometry
from rollbook.rendering.cpu.geometry import Triangles
from rollbook.rendering.cpu.support import OPAQUE_ALPHA, check_supported, name_of, unsupported
from rollbook.rendering.cpu.textures import NO_TEXTURE, Image, pack_textures

_Geom = mujoco.mjtGeom
_MAX_GEOMS = 1000
_SKY_DISTANCE = 0.55  # of the far plane's, which keeps the corners of its box inside


class Blocks(NamedTuple):
    """Triangles in blocks of eight, one to a lane. A triangle's id is 8 * block + lane."""

    corners: Floats  # (blocks, 3 corners, 3 axes, 8), in the frame of their shape
    normals: Floats  # likewise
    texture_points: Floats  # likewise
    shape: Array  # (blocks,) int32
    first: Array  # (shapes + 1,) int32: where each shape's blocks start
    bounds: Floats  # (shapes, 3 axes, 8): the corners of a box around each shape


class Materials(NamedTuple):
    """One row for each shape."""

    colour: Floats  # (shapes, 3)
    glow: Floats  # (shapes, 3)
    specular: Floats
    shininess: Floats  # the exponent
    texture: Array  # int32


@dataclass
class _Shape:
    triangles: Triangles
    texture_points: Array
    material: tuple[Array, Array, float, float, int]
    frame: int  # its row among a pose's geoms, then sites, then the camera
    is_fixed: bool
    alpha: float = 1.0
    reflectance: float = 0.0


class Scene:
    """A model's shapes, in this order: fixed, the sky, moving, transparent."""

    def __init__(self, model: mujoco.MjModel, cameras: Sequence[str]) -> None:
        self._model = model
        self._texture_ids: list[int] = []
        self.near = model.vis.map.znear * model.stat.extent
        self.far = model.vis.map.zfar * model.stat.extent
        listed = _list_scene(model)
        check_supported(model, listed, cameras)
        geoms = [listed.geoms[index] for index in range(listed.ngeom)]
        # MuJoCo lets only the first plane or box that asks for it reflect.
        mirror = next(filter(_can_reflect, geoms), None)
        shapes = [self._shape(geom, is_mirror=geom is mirror) for geom in geoms]
        fixed = [s for s in shapes if s.alpha >= OPAQUE_ALPHA and s.is_fixed]
        moving = [s for s in shapes if s.alpha >= OPAQUE_ALPHA and not s.is_fixed]
        sky = self._sky()
        shapes = [*fixed, *sky, *moving, *(s for s in shapes if s.alpha < OPAQUE_ALPHA)]
        ends = np.cumsum([len(fixed), len(sky), len(moving)])
        self.fixed, self.sky, self.moving, self.transparent = np.split(np.arange(len(shapes)), ends)

        self.blocks = _pack(shapes)
        columns = zip(*(shape.material for shape in shapes), strict=True)
        *numbers, texture = (np.array(column, np.float32) for column in columns)
        self.materials = Materials._make([*numbers, texture.astype(np.int32)])
        self.textures = pack_textures([self._image(index) for index in self._texture_ids])
        self.frames = np.array([shape.frame for shape in shapes])
        self.alphas = np.array([shape.alpha for shape in shapes])
        self.mirror = next((i for i, shape in enumerate(shapes) if shape.reflectance), None)
        self.reflectance = max(shape.reflectance for shape in shapes)
        planes = [geom.objid for geom in geoms if geom.type == _Geom.mjGEOM_PLANE]
        self.planes = np.flatnonzero(np.isin(self.frames, planes))

        lights = [listed.lights[index] for index in range(listed.nlight)]
        self.has_headlight = bool(lights[0].headlight)
        self.world_lights = np.flatnonzero(model.light_active)[: len(lights) - self.has_headlight]
        colours = [[light.ambient, light.diffuse, light.specular] for light in lights]
        self.light_colours = np.array(colours, np.float32)  # (lights, 3 kinds, 3)
        self.shadow_light = next((i for i, light in enumerate(lights) if light.castshadow), None)

    def triangle_ids(self, first_shape: int, last_shape: int) -> tuple[int, int]:
        """Give the range of ids that a run of shapes has, both shapes included."""
        first = self.blocks.first
        return WIDTH * int(first[first_shape]), WIDTH * int(first[last_shape + 1])

    def _shape(self, geom: mujoco.MjvGeom, *, is_mirror: bool) -> _Shape:
        model = self._model
        triangles = _tessellate(model, geom)
        is_site = geom.objtype == mujoco.mjtObj.mjOBJ_SITE
        is_fixed = not is_site and is_fixed_body(model, model.geom_bodyid[geom.objid])
        if is_mirror and not (is_fixed and geom.type == _Geom.mjGEOM_PLANE):
            raise unsupported(f"the reflections of {name_of(model, geom)}, not a fixed plane")
        if geom.rgba[3] < OPAQUE_ALPHA and not geometry.is_convex(triangles.corners):
            raise unsupported(f"the transparent, concave mesh of {name_of(model, geom)}")
        role = int(mujoco.mjtTextureRole.mjTEXROLE_RGB)
        texture = model.mat_texid[geom.matid, role] if geom.matid >= 0 else -1
        rgb = geom.rgba[:3].copy()
        return _Shape(
            triangles,
            _texture_points(model, geom, texture, triangles.unscaled),
            (rgb, rgb * geom.emission, geom.specular, 128 * geom.shininess, self._use(texture)),
            geom.objid + is_site * model.ngeom,
            is_fixed,
            float(geom.rgba[3]),
            geom.reflectance * is_mirror,
        )

    def _sky(self) -> list[_Shape]:
        """Make the sky: a glowing box around the camera, seen from inside."""
        skies = np.flatnonzero(self._model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
        if not skies.size:
            return []
        outside = geometry.box(_SKY_DISTANCE * self.far, quads=1)
        inside = Triangles(*(field[:, ::-1] for field in outside))
        directions = inside.unscaled[..., [0, 2, 1]] * [1, 1, -1]
        material = (np.zeros(3), np.ones(3), 0.0, 1.0, self._use(skies[0]))
        return [_Shape(inside, directions, material, frame=-1, is_fixed=True)]

    def _use(self, texture: int) -> int:
        if texture < 0:
            return NO_TEXTURE
        if texture not in self._texture_ids:
            self._texture_ids.append(texture)
        return 1 + self._texture_ids.index(texture)

    def _image(self, index: int) -> Image:
        model = self._model
        start, height, width = model.tex_adr[index], model.tex_height[index], model.tex_width[index]
        is_cube = model.tex_type[index] != mujoco.mjtTexture.mjTEXTURE_2D
        texels = model.tex_data[start : start + 3 * height * width]
        return Image(texels.reshape(-1, width if is_cube else height, width, 3), bool(is_cube))


def is_fixed_body(model: mujoco.MjModel, body: int) -> bool:
    """Say whether a body stays put during an episode. A reset may still move it."""
    return bool(model.body_weldid[body] == 0 and model.body_mocapid[model.body_rootid[body]] < 0)


def _list_scene(model: mujoco.MjModel) -> mujoco.MjvScene:
    """Let MuJoCo decide what is visible, and in which colours."""
    data, scene = mujoco.MjData(model), mujoco.MjvScene(model, _MAX_GEOMS)
    mujoco.mj_fwdPosition(model, data)
    everything = mujoco.mjtCatBit.mjCAT_ALL
    mujoco.mjv_updateScene(
        model, data, mujoco.MjvOption(), None, mujoco.MjvCamera(), everything, scene
    )
    return scene


def _can_reflect(geom: mujoco.MjvGeom) -> bool:
    is_flat = geom.type in (int(_Geom.mjGEOM_PLANE), int(_Geom.mjGEOM_BOX))
    return bool(is_flat and geom.reflectance > 0 and geom.rgba[3] >= OPAQUE_ALPHA)


def _tessellate(model: mujoco.MjModel, geom: mujoco.MjvGeom) -> Triangles:
    quality = model.vis.quality
    if geom.type == _Geom.mjGEOM_MESH:
        return geometry.mesh(model, geom.dataid // 2)
    if geom.type == _Geom.mjGEOM_PLANE:
        return geometry.plane(model.geom_size[geom.objid])
    if geom.type == _Geom.mjGEOM_BOX:
        return geometry.box(geom.size, quality.numquads)
    makers = {_Geom.mjGEOM_CAPSULE: geometry.capsule, _Geom.mjGEOM_CYLINDER: geometry.cylinder}
    make = makers.get(_Geom(geom.type), geometry.ellipsoid)
    return make(geom.size, quality.numslices, quality.numstacks)


def _texture_points(
    model: mujoco.MjModel, geom: mujoco.MjvGeom, texture: int, points: Array
) -> Array:
    """Give a direction for a cube texture, or (s, t, 1) for a flat one."""
    if texture < 0:
        return points
    scale = geom.size.astype(float) if model.mat_texuniform[geom.matid] else np.ones(3)
    if model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D:
        scale = scale * [*model.mat_texrepeat[geom.matid] * [0.5, -0.5], 0]
        if geom.dataid >= 0:  # meshes and planes, whose points are in metres
            scale[:2] /= geom.size[:2]
        return np.asarray(points * scale + [-0.5, -0.5, 1])
    return np.asarray(points * scale)


def _pack(shapes: Sequence[_Shape]) -> Blocks:
    counts = [-(-len(shape.triangles.corners) // WIDTH) for shape in shapes]
    first = np.cumsum([0, *counts], dtype=np.int32)
    # Lanes left over at a shape's end hold triangles without area, which are never drawn.
    fields = np.zeros((3, first[-1] * WIDTH, 3, 3), np.float32)
    bounds = np.empty((len(shapes), 3, WIDTH), np.float32)
    is_upper = np.indices((2, 2, 2)).reshape(3, WIDTH)
    for index, shape in enumerate(shapes):
        corners, normals, _ = shape.triangles
        start = first[index] * WIDTH
        fields[:, start : start + len(corners)] = corners, normals, shape.texture_points
        points = np.ascontiguousarray(corners.reshape(-1, 3).T)
        bounds[index] = np.where(
            is_upper, points.max(1, keepdims=True), points.min(1, keepdims=True)
        )
    corners, normals, points = fields.reshape(3, -1, WIDTH, 3, 3).transpose(0, 1, 3, 4, 2).copy()
    owners = np.repeat(np.arange(len(shapes), dtype=np.int32), counts)
    return Blocks(corners, normals, points, owners, first, bounds)
