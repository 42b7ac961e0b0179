"""Draw listings on one thread, keeping what stays the same from one to the next."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from rollbook.core.episode import Array, Floats, Frames
from rollbook.rendering.cpu.assets import Assets
from rollbook.rendering.cpu.camera import Camera
from rollbook.rendering.cpu.canvas import Workspace
from rollbook.rendering.cpu.scene import Scene, signature
from rollbook.rendering.cpu.shadows import ShadowMap
from rollbook.rendering.cpu.survey import Survey
from rollbook.rendering.cpu.views import Placement
from rollbook.rendering.listing import Listing
from rollbook.rendering.viewpoint import Viewpoint


class Viewer(NamedTuple):
    """A camera, by any name. It is drawn quicker if it `is_fixed` during an episode."""

    name: Hashable
    viewpoint: Viewpoint
    is_fixed: bool


class _Buffers(NamedTuple):
    scene: Scene
    space: Workspace
    shadows: list[ShadowMap]
    cameras: dict[Hashable, Camera]
    surveys: dict[Hashable, Survey]


class Painter:
    """Draws listings. A picture depends on its listing and camera, and not on earlier ones."""

    _buffers: _Buffers
    _placement: Placement

    def __init__(self, assets: Assets, most_scenes: int = 1) -> None:
        """`most_scenes` is how many are drawn in turn, each with its own look or fixed shapes."""
        self._assets, self._most_scenes = assets, most_scenes
        # By signature and by the places of the fixed shapes, in the order of their last use.
        self._kept: dict[tuple[bytes, bytes], _Buffers] = {}

    def place(self, listing: Listing) -> None:
        """Make `listing` the scene to draw."""
        look, kept = signature(listing), self._kept
        alike = next((buffers for key, buffers in kept.items() if key[0] == look), None)
        if alike is None and len(kept) >= self._most_scenes:
            del kept[next(iter(kept))]
        scene = alike.scene if alike else Scene(self._assets, listing)
        scene.stretch(listing)
        self._placement = Placement(scene, listing)
        buffers = kept.pop(key := (look, self._placement.fixed_places), None)
        if len(kept) >= self._most_scenes:
            oldest = kept.pop(next(iter(kept)))
            buffers = oldest if oldest.scene is scene else None
        space = alike.space if alike else Workspace(scene)
        self._buffers = kept[key] = buffers or _Buffers(scene, space, [], {}, {})

    def paint(self, viewers: Sequence[Viewer], outs: Sequence[Frames]) -> None:
        """Write each viewer's picture, (3, H, W). They share the shadow maps."""
        (scene, space, shadows, cameras, _), placement = self._buffers, self._placement
        shadows[:] = shadows or [
            ShadowMap(scene, n, self._assets.shadow_side) for n in scene.shadow_lights
        ]
        for shadow in shadows:
            shadow.draw_fixed(placement)
        for name, viewpoint, is_fixed in viewers:
            cameras[name] = cameras.get(name) or Camera(
                scene, viewpoint.size, space, is_fixed=is_fixed
            )
            cameras[name].prepare(placement, viewpoint, shadows)
        for shadow in shadows:
            shadow.add_moving()
        for (name, viewpoint, _), out in zip(viewers, outs, strict=True):
            cameras[name].take(placement, viewpoint, shadows, out)

    def survey(
        self,
        viewer: Viewer,
        label: Callable[[Array], tuple[Array, Array]],
        depth: Floats,
        labels: Array,
    ) -> None:
        """Write a viewer's depth and labels. `label` gives the geoms' labels, and which to hide."""
        scene, surveys = self._buffers.scene, self._buffers.surveys
        if viewer.name not in surveys:
            names, is_hidden = label(self._placement.listing.geoms)
            surveys[viewer.name] = Survey(
                scene, viewer.viewpoint.size, names, is_hidden, is_fixed=viewer.is_fixed
            )
        surveys[viewer.name].take(self._placement, viewer.viewpoint, depth, labels)
