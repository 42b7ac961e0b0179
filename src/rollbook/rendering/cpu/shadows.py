"""A shadow map: drawn once a pose for all cameras, over a saved map of the fixed shapes."""

import numpy as np

from rollbook.core.episode import Floats
from rollbook.rendering.cpu.scene import Scene
from rollbook.rendering.cpu.surface import NOTHING, Surface
from rollbook.rendering.cpu.views import Placement, View

_TEXEL_CENTRE = [(0.5, 0.5)]
_STOCK_SLOPE_BIAS = 1.5  # in texels of MuJoCo's own map
_LEAST_SLOPE_BIAS = 1.0  # in ours: with less, a flat face would shadow itself
NO_SHADOWS = np.full((1, 1), -np.inf, np.float32)
ALL_SHADOWS = -NO_SHADOWS


class ShadowMap:
    """Depths as one light sees them."""

    view: View
    _drawn: View

    def __init__(self, scene: Scene, light: int, side: int | None) -> None:
        """Allocate a map of `side` texels a side, or by default of the size of MuJoCo's."""
        stock_side = scene.model.vis.quality.shadowsize
        self._scene, self.light, self._side = scene, light, min(side or stock_side, stock_side)
        # MuJoCo draws into all but the outer texels, and looks up over all of them.
        self._is_coarse = bool(side) and not scene.spots[light, 0]
        self._shrink, side = (1 if side else 1 - 2 / stock_side), self._side
        self._fixed_state = b""
        self.moving = NOTHING  # the part of the map that moving shapes reach
        bias = max(_STOCK_SLOPE_BIAS * side / stock_side, _LEAST_SLOPE_BIAS)
        self._surface = Surface(
            scene, (side, side), _TEXEL_CENTRE, farthest=-np.inf, has_ids=False, slope_bias=bias
        )
        self.depth: Floats = self._surface.target.depth
        # Look-ups outside the map land on its rim, which stays empty and so leaves them lit.
        self._inside_rim = (8, 1, side - 8, side - 1)
        self._fixed = scene.fixed[scene.casts_shadow[scene.fixed]]
        others = np.concatenate([scene.moving, scene.transparent])
        self._others = others[scene.casts_shadow[others]]

    def draw_fixed(self, placement: Placement) -> None:
        """Hold the shadows of the fixed shapes alone."""
        self.view = placement.light_view(self.light, self._side)
        self._drawn = self.view._replace(is_coarse=self._is_coarse)
        if self._shrink < 1:
            rows, centre = self.view.to_screen.copy(), (1 - self._shrink) * self._side / 2
            rows[:, :2] = self._shrink * rows[:, :2] + centre * rows[:, 2:3]
            self._drawn = self.view._replace(to_screen=rows)
        if placement.fixed_state == self._fixed_state:
            self._surface.restore()
            return
        self._surface.clear()
        self._surface.draw(self._drawn._replace(is_coarse=False), self._fixed, self._inside_rim)
        self._surface.save()
        self._fixed_state = placement.fixed_state

    def add_moving(self) -> None:
        """Add the shadows of all other shapes. In MuJoCo, transparent ones cast full shadows."""
        self.moving = self._surface.draw(self._drawn, self._others, self._inside_rim)
