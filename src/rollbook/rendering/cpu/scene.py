"""All of a listing but its places, laid out for the kernels."""

from typing import NamedTuple

import mujoco
import numpy as np

from rollbook.core.episode import Array, Floats
from rollbook.kernels.lanes import WIDTH, aligned
from rollbook.rendering.cpu.assets import RECORD, Assets, Form, TextureMapping, unsupported
from rollbook.rendering.listing import GEOM, PLANE, SITE, Listing, clip_range, is_fixed_body
from rollbook.rendering.versions import light_kinds

OPAQUE_ALPHA = 0.995
_BOX, _CAPSULE, _LINE = (
    int(getattr(mujoco.mjtGeom, f"mjGEOM_{n}")) for n in ("BOX", "CAPSULE", "LINE")
)
_UNLIT = 0.3  # the ambient light of a scene without lights
# Fields of geoms and lights that change with the pose or the camera, or that do not show.
_NOT_IN_SIGNATURE = frozenset(
    ["pos", "mat", "dir", "size", "segid", "label", "camdist", "modelrbound", "transparent"]
)


class Blocks(NamedTuple):
    """Triangles in blocks of eight, one to a lane. A triangle's id is 8 * block + lane."""

    corners: Floats  # (blocks, 3 corners, 3 axes, 8), in the frame of their shape
    triangles: Floats  # (blocks, 8, RECORD): each one's corners, normals and texture points
    shape: Array  # (blocks,) int32
    first: Array  # (shapes + 1,) int32: where each shape's blocks start
    bounds: Floats  # (shapes, 3 axes, 8): the corners of a box around each shape
    planes: Floats  # (blocks, 4, 8): each triangle's, facing outward
    coarse: Array  # (shapes,) int32: the number of its final blocks that only cast its shadow
    is_closed: Array  # (shapes,)


class Materials(NamedTuple):
    """The materials, with one row for each shape."""

    colour: Floats  # (shapes, 3)
    glow: Floats  # (shapes, 3)
    specular: Floats
    shininess: Floats  # the exponent
    texture: Array  # int32


def signature(listing: Listing) -> bytes:
    """Give bytes that are equal for all listings that one `Scene` can draw."""
    parts = (
        rows[name]
        for rows in (listing.geoms, listing.lights)
        for name in rows.dtype.names or ()
        if name not in _NOT_IN_SIGNATURE
    )
    return b"".join(part.tobytes() for part in (*parts, _sizes(listing.geoms), listing.flags))


class Scene:
    """A listing's shapes, in this order: fixed, the sky, moving, transparent."""

    def __init__(self, assets: Assets, listing: Listing) -> None:
        for flag in ("WIREFRAME", "ADDITIVE", "FOG", "DEPTH"):
            if listing.has(flag):
                raise unsupported(f"with the flag mjRND_{flag}")
        self.model, geoms = assets.model, listing.geoms
        self.near, self.far = clip_range(self.model)
        self.front = -1 if listing.has("CULL_FACE") else 0
        self._lay_out(assets, listing)
        alphas = np.append(geoms["rgba"][:, 3], 1)[self.frames]
        self.alphas, kinds = alphas.astype(float), np.append(geoms["type"], -1)[self.frames]
        self.is_plane, self.planes = kinds == PLANE, np.flatnonzero(kinds == PLANE)
        is_decor = np.append(geoms["category"] == int(mujoco.mjtCatBit.mjCAT_DECOR), True)
        self.casts_shadow = ~is_decor[self.frames]
        if "castshadow" in (geoms.dtype.names or ()):  # later versions of MuJoCo say so for each
            self.casts_shadow &= np.append(geoms["castshadow"] != 0, False)[self.frames]
        self._find_mirror(listing)
        self._list_lights(listing)

    def stretch(self, listing: Listing) -> None:
        """Give each tendon's segments their present lengths."""
        for shape, heights in self._stretching.items():
            more = listing.geoms["size"][self.frames[shape], 2] - 1
            blocks = slice(*self.blocks.first[shape : shape + 2])
            stretched = self.blocks.corners[blocks, :, 2] = heights + more * heights.clip(-1, 1)
            self.blocks.triangles[blocks, :, 2:9:3] = stretched.transpose(0, 2, 1)
            self.blocks.bounds[shape, 2] = [stretched.min(), stretched.max()] * 4

    def triangle_ids(self, first_shape: int, last_shape: int) -> tuple[int, int]:
        """Give the range of ids that a run of shapes has, both shapes included."""
        first = self.blocks.first
        return WIDTH * int(first[first_shape]), WIDTH * int(first[last_shape + 1])

    def _lay_out(self, assets: Assets, listing: Listing) -> None:
        geoms, sizes = listing.geoms, _sizes(listing.geoms)
        is_opaque = geoms["rgba"][:, 3] >= OPAQUE_ALPHA
        forms = [
            Form(
                int(geom["type"]),
                int(geom["dataid"]),
                tuple(size),
                TextureMapping.of(self.model, geom),
                bool(opaque),
            )
            for geom, size, opaque in zip(geoms, sizes.tolist(), is_opaque, strict=True)
        ]
        # The sky hides what lies beyond it, so its form counts if a plane reaches that far.
        reaches = np.where(sizes[:, :2] > 0, sizes[:, :2], np.inf)[geoms["type"] == PLANE]
        self.has_horizon = bool((reaches > self.far / 2).any())
        sky = assets.sky(is_round=self.has_horizon) if listing.has("SKYBOX") else None
        is_fixed = np.array(
            [
                geom["objtype"] == GEOM
                and is_fixed_body(self.model, self.model.geom_bodyid[geom["objid"]])
                for geom in geoms
            ],
            bool,
        )
        fixed, moving, clear = map(
            np.flatnonzero, (is_opaque & is_fixed, is_opaque & ~is_fixed, ~is_opaque)
        )
        # Each shape's row in the listing. The sky's is -1.
        self.frames = np.concatenate([fixed, np.full(int(bool(sky)), -1), moving, clear])
        ends = np.cumsum([len(fixed), bool(sky), len(moving)])
        self.fixed, self.sky, self.moving, self.transparent = np.split(
            np.arange(len(self.frames)), ends
        )
        shapes = [sky if sky and row < 0 else assets.shape(forms[row]) for row in self.frames]
        self.concave = {
            n for n in self.transparent.tolist() if not assets.is_convex(forms[self.frames[n]])
        }

        counts = [len(shape.corners) for shape in shapes]
        corners, triangles, planes = (
            np.concatenate(
                [np.empty((0, *row), np.float32), *(getattr(shape, name) for shape in shapes)],
                out=aligned((sum(counts), *row), np.float32),
            )
            for name, row in {
                "corners": (3, 3, WIDTH),
                "triangles": (WIDTH, RECORD),
                "planes": (4, WIDTH),
            }.items()
        )
        owners = np.repeat(np.arange(len(shapes), dtype=np.int32), counts)
        bounds = np.array([shape.bounds for shape in shapes], np.float32).reshape(-1, 3, WIDTH)
        first = np.cumsum([0, *counts], dtype=np.int32)
        is_closed = np.array([shape.is_closed for shape in shapes], bool)
        coarse = np.array([shape.coarse for shape in shapes], np.int32)
        self.blocks = Blocks(corners, triangles, owners, first, bounds, planes, coarse, is_closed)
        stretching = np.flatnonzero(np.append(_is_segment(geoms), False)[self.frames])
        planes[np.isin(owners, stretching)] = 0  # not known, and so never taken to face away
        self._stretching = {shape: shapes[shape].corners[:, :, 2] for shape in stretching}

        self.textures, numbers = assets.textures(shape.texture for shape in shapes)
        rows = np.append(geoms, np.zeros(1, geoms.dtype))[self.frames]
        is_unlit = (rows["type"] == _LINE)[:, None]
        glow = rows["rgba"][:, :3] * np.where(is_unlit, 1, rows["emission"][:, None])
        glow[self.sky] = 1
        self.materials = Materials(
            rows["rgba"][:, :3] * ~is_unlit,
            glow,
            rows["specular"].copy(),
            128 * rows["shininess"].clip(0, 1),
            np.array([numbers[shape.texture] for shape in shapes], np.int32),
        )

    def _find_mirror(self, listing: Listing) -> None:
        """MuJoCo lets only the first plane or box that asks for it reflect: a box with its top."""
        geoms = listing.geoms
        asks = np.isin(geoms["type"], (PLANE, _BOX)) & (geoms["reflectance"] > 0)
        rows = np.flatnonzero(
            asks & (geoms["rgba"][:, 3] >= OPAQUE_ALPHA) & listing.has("REFLECTION")
        )
        self.mirror, self.mirror_ids, self.mirror_height, self.reflectance = None, (0, 0), 0.0, 0.0
        if rows.size:
            self.mirror = mirror = int(np.flatnonzero(self.frames == rows[0])[0])
            self.mirror_ids = self.triangle_ids(mirror, mirror)
            self.reflectance = float(geoms["reflectance"][rows[0]])
            if geoms["type"][rows[0]] == _BOX:
                first, face = self.mirror_ids[0], 2 * self.model.vis.quality.numquads**2
                self.mirror_ids = (first + 4 * face, first + 5 * face)
                self.mirror_height = float(geoms["size"][rows[0], 2])

    def _list_lights(self, listing: Listing) -> None:
        self.lights = lights = listing.lights
        is_directional, is_spot = light_kinds(lights)
        if not (is_directional | is_spot).all():
            raise unsupported("a light of the type point or image")
        self.headlights = np.flatnonzero(lights["headlight"])
        self.light_colours = lights["colours"].copy()  # (lights, 3 kinds, 3)
        self.materials.glow[:] += (0 if len(lights) else _UNLIT) * self.materials.colour
        is_cone = lights["cutoff"] <= 90
        cones = (
            np.where(is_cone, np.cos(np.radians(lights["cutoff"])), -2),
            lights["exponent"] * is_cone,
        )
        self.spots = np.column_stack([is_spot, *cones, lights["attenuation"]]).astype(np.float32)
        has_shadows = listing.has("SHADOW") and self.model.vis.quality.shadowsize > 0
        self.shadow_lights: list[int] = np.flatnonzero(lights["castshadow"] & has_shadows).tolist()


def _is_segment(geoms: Array) -> Array:
    """Mark the capsules that only join two places, whose lengths change from frame to frame."""
    return np.asarray(
        (geoms["type"] == _CAPSULE) & (geoms["objtype"] != GEOM) & (geoms["objtype"] != SITE)
    )


def _sizes(geoms: Array) -> Array:
    sizes: Array = geoms["size"].copy()
    sizes[_is_segment(geoms), 2] = 1
    return sizes
