"""The shadow map: drawn once a pose for all cameras, over a saved map of the fixed shapes."""

import numpy as np

from rollbook.core.episode import Floats
from rollbook.rendering.cpu.scene import Scene
from rollbook.rendering.cpu.surface import NOTHING, Surface
from rollbook.rendering.cpu.views import Placement, View

_TEXEL_CENTRE = [(0.5, 0.5)]
_STOCK_SLOPE_BIAS = 1.5  # in texels of MuJoCo's own map
_LEAST_SLOPE_BIAS = 1.0  # in ours: with less, a flat face would shadow itself
NO_SHADOWS = np.full((1, 1), -np.inf, np.float32)


class ShadowMap:
    """Depths as the one light that casts shadows sees them."""

    def __init__(self, scene: Scene, reach: float, side: int, stock_side: int) -> None:
        self._scene, self._reach, self._side = scene, reach, side
        self._is_used = scene.shadow_light is not None and side > 0
        self._fixed_state = b""
        self.view: View | None = None
        self.depth: Floats = NO_SHADOWS
        self.moving = NOTHING  # the part of the map that moving shapes reach
        if self._is_used:
            bias = max(_STOCK_SLOPE_BIAS * side / stock_side, _LEAST_SLOPE_BIAS)
            self._surface = Surface(
                scene, (side, side), _TEXEL_CENTRE, farthest=-np.inf, has_ids=False, slope_bias=bias
            )
            self.depth = self._surface.target.depth
        # Look-ups outside the map land on its rim, which stays empty and so leaves them lit.
        self._inside_rim = (8, 1, side - 8, side - 1)

    def draw_fixed(self, placement: Placement) -> None:
        """Hold the shadows of the fixed shapes alone."""
        if not self._is_used:
            return
        self.view = placement.light_view(self._reach, self._side)
        if placement.fixed_state == self._fixed_state:
            self._surface.restore()
            return
        self._surface.clear()
        self._surface.draw(self.view, self._scene.fixed, self._inside_rim)
        self._surface.save()
        self._fixed_state = placement.fixed_state

    def add_moving(self) -> None:
        """Add the shadows of all other shapes. In MuJoCo, transparent ones cast full shadows."""
        if self.view is not None:
            shapes = np.concatenate([self._scene.moving, self._scene.transparent])
            self.moving = self._surface.draw(self.view, shapes, self._inside_rim)
