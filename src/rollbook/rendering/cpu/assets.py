"""A model's triangles and textures, made once for all scenes and threads."""

import functools
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

import mujoco
import numpy as np

from rollbook.core.episode import Array, Floats
from rollbook.core.errors import UsageError
from rollbook.kernels.lanes import WIDTH
from rollbook.rendering.cpu import detail, geometry
from rollbook.rendering.cpu.geometry import Triangles
from rollbook.rendering.cpu.primitive_uvs import PRIMITIVES, primitive_uvs
from rollbook.rendering.cpu.textures import Image, Textures, pack_textures
from rollbook.rendering.listing import clip_range
from rollbook.rendering.versions import HAS_PRIMITIVE_UVS, is_srgb

_Geom, _Texture = mujoco.mjtGeom, mujoco.mjtTexture
_RGB = int(mujoco.mjtTextureRole.mjTEXROLE_RGB)
_BOX_SKY = 0.55  # of the far plane's distance, which keeps its corners inside
ROUND_SKY = 0.7  # MuJoCo's own
_LINE_RADIUS = 1e-3  # of the model's extent, for what OpenGL draws a pixel or two wide
RECORD = 32  # 27 numbers, in whole lanes
_FEW_TRIANGLES = 500
_MOST_OPEN = 0.02  # the share of a closed shape's area that its holes may have
_SHADOW_ERROR = 0.3  # in texels
_BARBS = {int(_Geom.mjGEOM_ARROW): 1.75, int(_Geom.mjGEOM_ARROW1): 1.0}


class TextureMapping(NamedTuple):
    """How a texture lies on a shape."""

    texture: int = -1  # the model's
    repeat: tuple[float, ...] = (1, 1)
    is_uniform: bool = False  # the repeats are for each metre, and not for the whole shape

    @classmethod
    def of(cls, model: mujoco.MjModel, geom: Any) -> "TextureMapping":
        """Take a listed geom's texture, in later versions of MuJoCo, or else its material's."""
        if "texid" in geom.dtype.names and geom["texid"] >= 0:
            texture, repeat, is_uniform = geom["texid"], geom["texrepeat"], geom["texuniform"]
        elif (material := geom["matid"]) >= 0:
            texture, repeat = model.mat_texid[material, _RGB], model.mat_texrepeat[material]
            is_uniform = model.mat_texuniform[material]
        else:
            return cls()
        return cls(int(texture), tuple(repeat.tolist()), bool(is_uniform))


class Form(NamedTuple):
    """What decides a shape's triangles."""

    type: int
    dataid: int
    size: tuple[float, ...]
    mapping: TextureMapping
    is_opaque: bool = False  # so the order of its triangles does not show


class Packed(NamedTuple):
    """A shape's triangles in blocks of eight. Lanes left over have no area, and are never drawn."""

    corners: Floats  # (blocks, 3 corners, 3 axes, 8)
    triangles: Floats  # (blocks, 8, RECORD): each one's corners, normals and texture points
    bounds: Floats  # (3 axes, 8)
    texture: int  # the model's, or -1
    planes: Floats  # (blocks, 4, 8): each triangle's, facing outward
    coarse: int = 0  # the number of final blocks that are a coarser form, only for its shadow
    is_closed: bool = False  # or so nearly that one side of it casts its whole shadow


def unsupported(feature: str) -> UsageError:
    """Make the error for a part of a scene that only MuJoCo's renderer draws."""
    return UsageError(f"the cpu renderer cannot draw {feature}; use `backend: mujoco`")


class Assets:
    """A model's triangles and textures, built on first use and shared by all threads."""

    def __init__(self, model: mujoco.MjModel, shadow_side: int | None = None) -> None:
        """Given the shadow maps' side, large meshes also get a coarser form for their shadows."""
        self.model, self._lock, self.shadow_side = model, threading.Lock(), shadow_side
        self.shape = functools.lru_cache(4096)(self._shape)
        self.is_convex = functools.lru_cache(4096)(self._is_convex)
        self._numbers: dict[int, int] = {-1: 0}
        self._textures = pack_textures([])

    def textures(self, wanted: Iterable[int]) -> tuple[Textures, dict[int, int]]:
        """Give a pack that holds the model's `wanted` textures, and the number of each in it."""
        with self._lock:
            if new := sorted(set(wanted) - self._numbers.keys()):
                self._numbers = {texture: n for n, texture in enumerate([*self._numbers, *new])}
                self._textures = pack_textures(
                    [self._image(texture) for texture in self._numbers if texture >= 0]
                )
            return self._textures, self._numbers

    def sky(self, *, is_round: bool) -> Packed | None:
        """Make the sky, around the camera and seen from inside. A box is quicker to draw."""
        model, far = self.model, clip_range(self.model)[1]
        if not (skies := np.flatnonzero(model.tex_type == _Texture.mjTEXTURE_SKYBOX)).size:
            return None
        outside = geometry.box(_BOX_SKY * far, quads=1)
        if is_round:
            outside = geometry.cylinder(np.full(3, ROUND_SKY * far), model.vis.quality.numslices, 2)
        inside = Triangles(*(field[:, ::-1] for field in outside))
        return _packed(inside, inside.unscaled[..., [0, 2, 1]] * [1, 1, -1], int(skies[0]))

    def _shape(self, form: Form) -> Packed:
        model, triangles = self.model, self._tessellate(form)
        if not form.is_opaque and self._has_alpha(form.mapping.texture):
            raise unsupported("a texture's alpha on a transparent shape")
        if len(triangles.corners) <= _FEW_TRIANGLES or not form.is_opaque:
            return self._textured(form, triangles)
        whole = self._textured(form, geometry.by_direction(triangles))
        if form.type != _Geom.mjGEOM_MESH or not self.shadow_side:
            return whole
        index = form.dataid // 2
        texel = 2 * model.stat.extent * model.vis.map.shadowclip / self.shadow_side
        points = model.mesh_vert[model.mesh_vertadr[index] :][: model.mesh_vertnum[index]]
        faces = model.mesh_face[model.mesh_faceadr[index] :][: model.mesh_facenum[index]]
        corners = points[detail.coarsened(points, faces, _SHADOW_ERROR * texel)]
        if not len(corners):
            return whole
        coarse = _packed(Triangles(corners, corners, corners), corners, -1)
        return whole._replace(
            corners=np.concatenate([whole.corners, coarse.corners]),
            triangles=np.concatenate([whole.triangles, coarse.triangles]),
            planes=np.concatenate([whole.planes, coarse.planes]),
            coarse=len(coarse.planes),
        )

    def _textured(self, form: Form, triangles: Triangles) -> Packed:
        model, size = self.model, np.array(form.size)
        points, (texture, repeat, is_uniform) = triangles.unscaled, form.mapping
        is_flat = texture >= 0 and model.tex_type[texture] == _Texture.mjTEXTURE_2D
        is_mesh = form.type in (int(_Geom.mjGEOM_MESH), int(_Geom.mjGEOM_SDF))
        if texture < 0 or (is_mesh and model.mesh_texcoordadr[form.dataid // 2] >= 0):
            if HAS_PRIMITIVE_UVS and is_flat:
                points = points * [*_repeats(form), 1]
            return _packed(triangles, points, texture if is_flat else -1)
        if not is_flat:  # a cube is looked up by direction
            return _packed(triangles, points * (size if is_uniform else 1), texture)
        if HAS_PRIMITIVE_UVS and form.type in PRIMITIVES:
            uvs = primitive_uvs(form.type, triangles, size) * _repeats(form)
            is_endless = form.type == _Geom.mjGEOM_PLANE and not size[:2].all()
            return _packed(triangles, np.insert(uvs - 0.5 * is_endless, 2, 1, axis=-1), texture)
        size[size <= 0] = 1
        scale = (size if is_uniform else 1) * np.array([*repeat, 0]) * [0.5, -0.5, 0]
        if form.dataid >= 0:  # meshes, planes and height fields, whose points are in metres
            scale[:2] /= size[:2]
        return _packed(triangles, points * scale + [-0.5, -0.5, 1], texture)

    def _is_convex(self, form: Form) -> bool:
        is_free = form.dataid >= 0 and form.type != _Geom.mjGEOM_PLANE
        return not is_free or geometry.is_convex(self._tessellate(form).corners)

    def _tessellate(self, form: Form) -> Triangles:
        model, kind, size = self.model, _Geom(form.type), np.array(form.size, np.float32)
        quality, index = model.vis.quality, form.dataid
        makers = {
            _Geom.mjGEOM_SPHERE: geometry.ellipsoid,
            _Geom.mjGEOM_ELLIPSOID: geometry.ellipsoid,
            _Geom.mjGEOM_CAPSULE: geometry.capsule,
            _Geom.mjGEOM_CYLINDER: geometry.cylinder,
        }
        if kind in makers:
            return makers[kind](size.clip(min=1e-9), quality.numslices, quality.numstacks)
        if kind == _Geom.mjGEOM_BOX:
            return geometry.box(size.clip(min=1e-9), quality.numquads)
        if kind == _Geom.mjGEOM_PLANE:
            return self._plane(form)
        if kind in (_Geom.mjGEOM_MESH, _Geom.mjGEOM_SDF) and index % 2 == 0:
            return geometry.mesh(model, index // 2)
        if kind == _Geom.mjGEOM_HFIELD:
            shape = (model.hfield_nrow[index], model.hfield_ncol[index])
            start = model.hfield_adr[index]
            heights = model.hfield_data[start : start + shape[0] * shape[1]].reshape(shape)
            return geometry.height_field(heights, model.hfield_size[index])
        if form.type in _BARBS:
            return geometry.arrow(size.clip(min=1e-9), quality.numslices, 2, _BARBS[form.type])
        if kind == _Geom.mjGEOM_LINE:
            half = [*[_LINE_RADIUS * model.stat.extent] * 2, max(size[2] / 2, 1e-9)]
            return geometry.box(1, 1).stretched(half, [0, 0, half[2]])
        is_hull = kind == _Geom.mjGEOM_MESH
        raise unsupported(
            "a convex hull" if is_hull else f"a {kind.name.removeprefix('mjGEOM_').lower()}"
        )

    def _plane(self, form: Form) -> Triangles:
        model, far = self.model, clip_range(self.model)[1]
        if form.dataid < 0:
            return geometry.plane(np.array([*form.size[:2], max(form.size[:2]) / 4]))
        geom = np.flatnonzero(model.geom_type == form.type)[form.dataid]
        repeats = (
            model.mat_texrepeat[model.geom_matid[geom]] if model.geom_matid[geom] >= 0 else (0, 0)
        )
        # An infinite plane reaches past the sky, and moves with the camera by whole tiles.
        tiles = [
            2 / repeat if repeat > 0 else 2.1 * far / (geometry.MAX_PLANE_GRID - 2)
            for repeat in repeats
        ]
        return geometry.plane(model.geom_size[geom], 1.05 * far + np.array(tiles))

    def _has_alpha(self, texture: int) -> bool:
        model = self.model
        if texture < 0 or model.tex_nchannel[texture] != 4:
            return False
        count = 4 * model.tex_height[texture] * model.tex_width[texture]
        return bool((model.tex_data[model.tex_adr[texture] :][3:count:4] < 255).any())

    def _image(self, index: int) -> Image:
        model = self.model
        start, height, width = model.tex_adr[index], model.tex_height[index], model.tex_width[index]
        is_cube = model.tex_type[index] != _Texture.mjTEXTURE_2D
        channels = model.tex_nchannel[index]
        texels = model.tex_data[start : start + channels * height * width]
        faces = texels.reshape(-1, width if is_cube else height, width, channels)
        if is_srgb(model, index):
            faces = _linear_levels()[faces]
        return Image(
            faces if channels == 3 else faces[..., np.arange(3) % channels].copy(), bool(is_cube)
        )


def _repeats(form: Form) -> Array:
    """Give how often a texture repeats over coordinates that run from 0 to 1."""
    repeat, size = np.array(form.mapping.repeat), np.array(form.size[:2])
    metres = np.where((size > 0) & form.mapping.is_uniform, size, 1)
    return np.asarray(np.where(repeat > 0, repeat, 1) * metres)


def _linear_levels() -> Array:
    """Give the linear value of each of the 256 sRGB values."""
    levels = np.arange(256) / 255
    linear = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    return np.asarray(np.rint(255 * linear), np.uint8)


def _packed(triangles: Triangles, texture_points: Array, texture: int) -> Packed:
    count = len(triangles.corners)
    records = np.zeros((-(-count // WIDTH), WIDTH, RECORD), np.float32)
    values = np.hstack([triangles.corners, triangles.normals, texture_points])
    records.reshape(-1, RECORD)[:count, :27] = values.reshape(-1, 27)
    corners = records[..., :9].transpose(0, 2, 1).reshape(-1, 3, 3, WIDTH).copy()
    points = np.ascontiguousarray(triangles.corners.reshape(-1, 3).T)
    is_upper = np.indices((2, 2, 2)).reshape(3, WIDTH)
    bounds = np.where(is_upper, points.max(1, keepdims=True), points.min(1, keepdims=True))
    a, b, c = corners.astype(float).transpose(1, 0, 2, 3)
    outward = np.cross(b - a, c - a, axis=1)
    planes = np.concatenate([outward, -(outward * a).sum(axis=1, keepdims=True)], axis=1)
    holes, area = np.linalg.norm(outward.sum(axis=(0, 2))), np.linalg.norm(outward, axis=1).sum()
    return Packed(
        corners,
        records,
        bounds.astype(np.float32),
        texture,
        planes.astype(np.float32),
        is_closed=holes <= _MOST_OPEN * area,
    )
