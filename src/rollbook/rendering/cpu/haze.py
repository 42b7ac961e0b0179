"""The band of haze that MuJoCo lays over the horizon of an infinite plane."""

import numpy as np

from rollbook.core.episode import Floats, Frames
from rollbook.rendering.cpu.assets import ROUND_SKY
from rollbook.rendering.cpu.shading import SAMPLES
from rollbook.rendering.cpu.views import Placement
from rollbook.rendering.listing import PLANE
from rollbook.rendering.viewpoint import Viewpoint


def add_haze(placement: Placement, viewpoint: Viewpoint, depths: Floats, out: Frames) -> None:
    """Blend the haze into `out`, (3, H, W), where the samples' `depths` lie beyond it.

    It is a cone around the eye, from the plane up to the eye's height at the sky's distance. It is
    clear at both rims, and opaque where it hides the seam between the plane and the sky.
    """
    listing, model = placement.listing, placement.scene.model
    rows = np.flatnonzero(
        (listing.geoms["type"] == PLANE) & ~listing.geoms["size"][:, :2].any(axis=1)
    )
    if viewpoint.is_orthographic or not rows.size or not (width := model.vis.map.haze):
        return
    normal, radius = listing.rotations[rows[0], 2::3], ROUND_SKY * placement.scene.far
    if (elevation := normal @ (viewpoint.eye - listing.positions[rows[0]])) <= 0:
        return
    x, y = (
        (np.arange(side, dtype=np.float32) + 0.5 - c) / f
        for side, c, f in zip(viewpoint.size[::-1], viewpoint.centre, viewpoint.focal, strict=True)
    )
    right, up, back = (viewpoint.axes @ normal).tolist()
    fall = back + y[:, None] * up - x * right  # of each pixel's ray, for each metre of depth
    level = np.sqrt((1 + x * x + (y * y)[:, None] - fall * fall).clip(min=1e-12))
    down, across = np.nonzero((fall > 0) & (fall * radius * (1 - width) < elevation * level))
    fall, level = fall[down, across], level[down, across]
    depth = radius / (level + width * radius * fall / elevation)
    seam = width / (1 + width)  # its height on the cone
    height = 1 - depth * fall / elevation
    alpha = np.minimum(height / seam, (1 - height) / (1 - seam))
    alpha *= (depths.reshape(len(depths), -1, SAMPLES)[down, across] <= 1 / depth[:, None]).mean(
        axis=1
    )
    beneath = out[:, down, across]
    out[:, down, across] = np.rint(
        beneath + alpha * (255 * model.vis.rgba.haze[:3, None].clip(0, 1) - beneath)
    )
