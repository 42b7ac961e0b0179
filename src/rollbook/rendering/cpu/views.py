"""Where the shapes are in one pose, and how a camera, its mirror image and a light see them."""

from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array, Floats
from rollbook.rendering.cpu.scene import Scene
from rollbook.rendering.pose import Pose


class View(NamedTuple):
    """A projection of every shape. A point (x, y, w, z) lands on (x / w, y / w) at depth z / w.

    Pixels count from the top left, and a greater depth is nearer.
    """

    to_screen: Floats  # (shapes, 4, 4), from each shape's own frame
    near: float  # the least w that is drawn
    nearest: float  # the greatest depth that is drawn
    front: float  # the sign of a front face's area on the screen; 0 draws both faces

    def depth_of_plane(self, shape: int) -> tuple[float, float, float]:
        """Give (a, b, c) such that a plane's depth in a camera is just under a*x + b*y + c."""
        (x0, x1, x2), (y0, y1, y2), (w0, w1, w2) = self.to_screen[shape][:3, [0, 1, 3]].tolist()
        a, b, c = y0 * w1 - y1 * w0, x1 * w0 - x0 * w1, x0 * y1 - x1 * y0
        scale = 1.001 / (a * x2 + b * y2 + c * w2 or 1e-30)
        return a * scale, b * scale, c * scale


class Lighting(NamedTuple):
    """The eye and the lights in each shape's own frame, where its normals already are."""

    eye: Floats  # (shapes, 3)
    directions: Floats  # (shapes, lights, 3), toward each light
    colours: Floats  # (lights, 3, 3): ambient, diffuse, specular
    tint: float  # multiplies each shape's colour
    shadow_light: int  # the light that the shadow map can block, or -1
    to_shadow: Floats  # (shapes, 4, 4), into the shadow map


class Placement:
    """The scene in one pose."""

    def __init__(self, scene: Scene, pose: Pose) -> None:
        self.scene, self.pose = scene, pose
        positions = np.concatenate([pose.geom_xpos, pose.site_xpos, np.zeros((1, 3))])
        rotations = np.concatenate([pose.geom_xmat, pose.site_xmat, np.eye(3).reshape(1, 9)])
        self.to_world = np.zeros((len(scene.frames), 4, 4))
        self.to_world[:, :3, :3] = rotations[scene.frames].reshape(-1, 3, 3)
        self.to_world[:, :3, 3] = positions[scene.frames]
        self.to_world[:, 3, 3] = 1
        # While this stays the same, so does all that was drawn of the fixed shapes.
        lasting = (self.to_world[scene.fixed], pose.light_xpos, pose.light_xdir)
        self.fixed_state = b"".join(part.tobytes() for part in lasting)

    def light_view(self, reach: float, side: int) -> View:
        """Look along the shadow light, at a square of `side` texels and half-width `reach`."""
        scene = self.scene
        light = scene.world_lights[(scene.shadow_light or 0) - scene.has_headlight]
        x, y, z = forward = self.pose.light_xdir[light]
        # MuJoCo's choice of axes, which decides where the texels' edges fall.
        up = np.array([0, -z, y] if y * y + z * z > 0.01 else [-z, 0, x])
        up /= np.sqrt(up @ up)
        right = np.array([y * up[2] - z * up[1], z * up[0] - x * up[2], x * up[1] - y * up[0]])
        scale = side / (2 * reach)
        rows = np.array([right * scale, up * -scale, np.zeros(3), -forward])
        return self._view(
            rows, self.pose.light_xpos[light], [side / 2, side / 2, 1, 0], -scene.near, 0
        )

    def camera_view(
        self,
        eye: Array,
        axes: Array,
        fovy: float,
        size: tuple[int, int],
        *,
        is_mirrored: bool = False,
    ) -> View:
        """Look from `eye`. The rows of `axes` point right, up and back; `fovy` is in degrees."""
        height, width = size
        focal = height / 2 / np.tan(np.radians(fovy) / 2)
        lens = np.array([[focal, 0, -width / 2], [0, -focal, -height / 2], [0, 0, -1], [0, 0, 0]])
        self.to_world[self.scene.sky, :3, 3] = eye
        return self._view(
            lens @ axes, eye, [0, 0, 0, 1], 1 / self.scene.near, 1 if is_mirrored else -1
        )

    def lighting(self, eye: Array, headlight: Array, tint: float, shadow: View | None) -> Lighting:
        """Light the scene for `eye`. `headlight` points from the scene to the real camera."""
        scene = self.scene
        toward = -self.pose.light_xdir[scene.world_lights]
        if scene.has_headlight:
            toward = np.concatenate([headlight[None], toward])
        rotations, positions = self.to_world[:, :3, :3], self.to_world[:, :3, 3]
        return Lighting(
            ((eye - positions)[:, None] @ rotations)[:, 0].astype(np.float32),
            (toward @ rotations).astype(np.float32),
            scene.light_colours,
            tint,
            -1 if shadow is None or scene.shadow_light is None else scene.shadow_light,
            np.zeros_like(self.to_world, np.float32) if shadow is None else shadow.to_screen,
        )

    def mirrored(self, shape: int, eye: Array, axes: Array) -> tuple[Array, Array]:
        """Give the eye and axes of a camera's image in a plane."""
        normal, origin = self.to_world[shape, :3, 2], self.to_world[shape, :3, 3]
        flip = np.eye(3) - 2 * np.outer(normal, normal)
        return origin + flip @ (eye - origin), axes @ flip

    def nearest_first(self, shapes: Array, eye: Array) -> Array:
        """Sort shapes by how near `eye` is to a ball around each."""
        if len(shapes) < 2:
            return shapes
        radii = np.linalg.norm(self.scene.blocks.bounds[shapes], axis=1).max(axis=1)
        distances = np.linalg.norm(self.to_world[shapes, :3, 3] - eye, axis=1)
        return shapes[np.argsort(distances - radii, kind="stable")]

    def is_behind_a_plane(self, eye: Array) -> bool:
        """Say whether `eye` sees the back of any plane."""
        planes = self.to_world[self.scene.planes, :3]
        return bool((((eye - planes[:, :, 3]) * planes[:, :, 2]).sum(axis=1) < 0).any())

    def _view(
        self, rows: Array, origin: Array, shift: list[float], nearest: float, front: float
    ) -> View:
        matrix = np.empty((4, 4))
        matrix[:, :3], matrix[:, 3] = rows, shift - rows @ origin
        to_screen = (matrix @ self.to_world).astype(np.float32)
        return View(to_screen, float(self.scene.near), float(nearest), float(front))
