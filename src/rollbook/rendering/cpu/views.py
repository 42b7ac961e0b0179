"""Where the shapes are in one pose, and how a camera, its mirror image and a light see them."""

import functools
from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array, Floats
from rollbook.kernels.compiler import kernel
from rollbook.rendering.cpu.scene import Scene
from rollbook.rendering.listing import Listing
from rollbook.rendering.viewpoint import Viewpoint

_MIRROR_DEPTH = 10.0  # of the mirror itself, in a view that is cut off there
_WIDEST_SPOT = 160  # degrees


class View(NamedTuple):
    """A projection of every shape. A point (x, y, w, z) lands on (x / w, y / w) at depth z / w.

    Pixels count from the top left, and a greater depth is nearer.
    """

    to_screen: Floats  # (shapes, 4, 4), from each shape's own frame
    near: float  # the least w that is drawn
    nearest: float  # the greatest depth that is drawn
    front: float  # the sign of a front face's area on the screen; 0 draws both faces
    is_coarse: bool = (
        False  # a shadow's: it takes a shape's coarser form, and one side if it is closed
    )

    def depth_of_plane(self, shape: int) -> tuple[float, float, float]:
        """Give (a, b, c) such that a plane's depth in a camera is just under a*x + b*y + c."""
        (x0, x1, x2), (y0, y1, y2), (w0, w1, w2) = self.to_screen[shape][:3, [0, 1, 3]].tolist()
        a, b, c = y0 * w1 - y1 * w0, x1 * w0 - x0 * w1, x0 * y1 - x1 * y0
        scale = 1.001 / (a * x2 + b * y2 + c * w2 or 1e-30)
        return a * scale, b * scale, c * scale


class Lighting(NamedTuple):
    """The eye and the lights in each shape's own frame, where its normals already are."""

    places: Floats  # (shapes, 2 lights + 1, 3): directions toward the lights, the lights, the eye
    colours: Floats  # (lights, 3, 3): ambient, diffuse, specular
    spots: Floats  # (lights, 6): is it one, the cosine of its cutoff, its exponent, its attenuation
    tint: float  # multiplies each shape's colour
    shadow_light: int = -1  # the light that the shadow map can block
    to_shadow: Floats = np.zeros((0, 4, 4), np.float32)  # (shapes, 4, 4), into the shadow map
    skipped: int = 0  # a bit for each light that another pass adds
    adds: bool = False  # this is such a pass

    @property
    def is_shadow_of_spot(self) -> bool:
        """Whether the shadow map has perspective."""
        return self.shadow_light >= 0 and bool(self.spots[self.shadow_light, 0])


class Placement:
    """The scene in one pose."""

    def __init__(self, scene: Scene, listing: Listing) -> None:
        self.scene, self.listing = scene, listing
        self.to_world = np.zeros((len(scene.frames), 4, 4))
        _place(listing.positions, listing.rotations, scene.frames, self.to_world)
        # While these stay the same, so does all that was drawn of the fixed shapes.
        self.fixed_places = self.to_world[: len(scene.fixed)].tobytes()
        is_own = ~scene.lights["headlight"]
        lights = listing.light_positions[is_own], listing.light_directions[is_own]
        self.fixed_state = self.fixed_places + b"".join(part.tobytes() for part in lights)

    def light_view(self, light: int, side: int) -> View:
        """Look along a light, at a square of `side` texels."""
        scene, model, source = self.scene, self.scene.model, self.listing.light_positions[light]
        x, y, z = forward = self.listing.light_directions[light]
        # MuJoCo's choice of axes, which decides where the texels' edges fall.
        up = np.array([0, -z, y] if y * y + z * z > 0.01 else [-z, 0, x])
        up /= np.sqrt(up @ up)
        right = np.array([y * up[2] - z * up[1], z * up[0] - x * up[2], x * up[1] - y * up[0]])
        if scene.spots[light, 0]:
            angle = min(2 * scene.lights["cutoff"][light] * model.vis.map.shadowscale, _WIDEST_SPOT)
            viewpoint = Viewpoint.of_angle(
                source, np.array([right, up, -forward]), (side, side), float(angle)
            )
            return self._view(_projection(viewpoint), source, [0, 0, 0, 1], 1 / scene.near, 0)
        scale = side / (2 * (model.stat.extent * model.vis.map.shadowclip))
        rows = np.array([right * scale, up * -scale, np.zeros(3), -forward])
        return self._view(rows, source, [side / 2, side / 2, 1, 0], -scene.near, 0)

    def camera_view(self, viewpoint: Viewpoint, *, is_mirrored: bool = False) -> View:
        """Look through a camera. All depths lie above 1 / far, and with perspective are 1 / z."""
        scene, rows, shift = self.scene, _projection(viewpoint), [0.0, 0, 0, 1]
        nearest, front = 1 / scene.near, -scene.front if is_mirrored else scene.front
        self.to_world[scene.sky, :3, 3] = viewpoint.eye
        if viewpoint.is_orthographic:
            rows = viewpoint.axes[[0, 1, 2, 2]] * [
                [viewpoint.focal[0]],
                [-viewpoint.focal[1]],
                [0],
                [1 / scene.far],
            ]
            shift = [*viewpoint.centre, 1, 1 + 1 / scene.far]
            nearest = shift[3] - scene.near / scene.far
        elif is_mirrored and self.has_shapes_under_mirror:
            # The height above the mirror, over w, orders points along a ray as well as 1 / w does.
            normal, origin = self._mirror_plane
            rows[3], shift[3] = _MIRROR_DEPTH * rows[2] - normal, normal @ (origin - viewpoint.eye)
            nearest = _MIRROR_DEPTH
        return self._view(rows, viewpoint.eye, shift, nearest, front)

    def lighting(self, eye: Array, headlight: Array, tint: float) -> Lighting:
        """Light the scene for `eye`. `headlight` points from the scene to the real camera."""
        scene, listing = self.scene, self.listing
        count = len(scene.lights)
        wanted = np.ones((2 * count + 1, 4))
        wanted[:count, :3], wanted[:count, 3] = -listing.light_directions, 0
        wanted[scene.headlights, :3] = headlight
        wanted[count:-1, :3], wanted[-1, :3] = listing.light_positions, eye
        own = np.empty((len(self.to_world), len(wanted), 3), np.float32)
        _into_frames(self.to_world, wanted, own)
        return Lighting(
            own,
            scene.light_colours,
            scene.spots,
            tint,
        )

    def mirrored(self, viewpoint: Viewpoint) -> Viewpoint | None:
        """Give a camera's image in the mirror, unless it is behind that."""
        normal, origin = self._mirror_plane
        flip = np.eye(3) - 2 * np.outer(normal, normal)
        image = viewpoint._replace(
            eye=origin + flip @ (viewpoint.eye - origin), axes=viewpoint.axes @ flip
        )
        return image if normal @ (viewpoint.eye - origin) >= 0 else None

    @functools.cached_property
    def has_shapes_under_mirror(self) -> bool:
        """Whether any shape would come between the mirror and a camera's image in it."""
        if self.scene.mirror is None:
            return False
        normal, origin = self._mirror_plane
        heights = (self.listing.positions - origin) @ normal
        return bool(((heights < -1e-3) & (heights > -self.scene.far)).any())

    @functools.cached_property
    def _mirror_plane(self) -> tuple[Array, Array]:
        normal, origin = self.to_world[self.scene.mirror or 0, :3, 2:].T
        return normal, origin + self.scene.mirror_height * normal

    def nearest_first(self, shapes: Array, eye: Array) -> Array:
        """Sort shapes by how near `eye` is to a ball around each. Planes come last."""
        if len(shapes) < 2:
            return shapes
        radii = np.linalg.norm(self.scene.blocks.bounds[shapes], axis=1).max(axis=1)
        distances = np.linalg.norm(self.to_world[shapes, :3, 3] - eye, axis=1)
        distances[self.scene.is_plane[shapes]] = np.inf
        return shapes[np.argsort(distances - radii, kind="stable")]

    def planes_facing_away(self, eye: Array) -> Array:
        """List the planes whose back `eye` sees."""
        away = (
            plane
            for plane in self.scene.planes.tolist()
            if (eye - self.to_world[plane, :3, 3]) @ self.to_world[plane, :3, 2] < 0
        )
        return np.fromiter(away, np.int64)

    def _view(
        self, rows: Array, origin: Array, shift: list[float], nearest: float, front: float
    ) -> View:
        matrix = np.empty((4, 4))
        matrix[:, :3], matrix[:, 3] = rows, shift - rows @ origin
        to_screen = np.empty(self.to_world.shape, np.float32)
        _multiply(matrix, self.to_world, to_screen)
        near = 0.5 if shift[2] else self.scene.near  # without perspective, w is 1
        return View(to_screen, float(near), float(nearest), float(front))


def _projection(viewpoint: Viewpoint) -> Array:
    (across, down), (x, y) = viewpoint.focal, viewpoint.centre
    return np.asarray(
        np.array([[across, 0, -x], [0, -down, -y], [0, 0, -1], [0, 0, 0]]) @ viewpoint.axes
    )


@kernel
def _place(positions: Array, rotations: Array, frames: Array, to_world: Array) -> None:
    """Fill in each shape's matrix. The sky, whose frame is -1, is not turned."""
    for shape in range(len(frames)):
        frame, to_world[shape, 3, 3] = frames[shape], 1
        for row in range(3):
            to_world[shape, row, 3] = positions[frame, row] if frame >= 0 else 0
            for column in range(3):
                to_world[shape, row, column] = (
                    rotations[frame, 3 * row + column] if frame >= 0 else row == column
                )


@kernel
def _multiply(matrix: Array, others: Array, out: Floats) -> None:
    for shape in range(len(others)):
        for row in range(4):
            for column in range(4):
                total = 0.0
                for inner in range(4):
                    total += matrix[row, inner] * others[shape, inner, column]
                out[shape, row, column] = total


@kernel
def _into_frames(to_world: Array, places: Array, out: Floats) -> None:
    """Express `places`, each (x, y, z, 1) or a direction (x, y, z, 0), in each shape's frame."""
    for shape in range(len(to_world)):
        for place in range(len(places)):
            for axis in range(3):
                total = 0.0
                for row in range(3):
                    offset = places[place, row] - places[place, 3] * to_world[shape, row, 3]
                    total += offset * to_world[shape, row, axis]
                out[shape, place, axis] = total
