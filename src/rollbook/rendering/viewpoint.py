"""A camera at one moment: where it is, and its lens."""

from typing import NamedTuple, Self

import mujoco
import numpy as np

from rollbook.core.episode import Array


class Viewpoint(NamedTuple):
    """A camera's place and lens. Pixels count from the top left corner of the picture."""

    eye: Array  # (3,)
    axes: Array  # (3, 3): rows that point right, up and back
    size: tuple[int, int]  # height, width
    focal: tuple[float, float]  # across and down. If it is orthographic, pixels a metre
    centre: tuple[float, float]
    is_orthographic: bool = False

    @classmethod
    def of_angle(cls, eye: Array, axes: Array, size: tuple[int, int], fovy: float) -> Self:
        """Make a viewpoint that sees `fovy` degrees from top to bottom."""
        focal = size[0] / 2 / np.tan(np.radians(fovy) / 2)
        return cls(eye, axes, size, (focal, focal), (size[1] / 2, size[0] / 2))

    @classmethod
    def of_scene(cls, scene: mujoco.MjvScene, size: tuple[int, int]) -> Self:
        """Take the viewpoint midway between a scene's two stereo cameras."""
        (height, width), lens = size, mujoco.mjv_averageCamera(*scene.camera)
        forward, up = lens.forward.astype(float), lens.up.astype(float)
        axes = np.array([np.cross(forward, up), up, -forward])
        tall = lens.frustum_top - lens.frustum_bottom
        wide = 2 * lens.frustum_width or tall * width / height
        near = 1 if lens.orthographic else lens.frustum_near
        centre = (width * (0.5 - lens.frustum_center / wide), height * lens.frustum_top / tall)
        focal = (width * near / wide, height * near / tall)
        return cls(lens.pos.astype(float), axes, size, focal, centre, bool(lens.orthographic))

    def write_to(self, scene: mujoco.MjvScene, near: float, far: float) -> None:
        """Undo `of_scene`."""
        height, width = self.size
        across, down = ((1 if self.is_orthographic else near) / focal for focal in self.focal)
        for lens in scene.camera:
            lens.pos, lens.forward, lens.up = self.eye, -self.axes[2], self.axes[1]
            lens.frustum_top = down * self.centre[1]
            lens.frustum_bottom = down * (self.centre[1] - height)
            lens.frustum_center = across * (width / 2 - self.centre[0])
            lens.frustum_width, lens.orthographic = across * width / 2, self.is_orthographic
            lens.frustum_near, lens.frustum_far = near, far

    @property
    def state(self) -> bytes:
        """Bytes that are equal for equal viewpoints."""
        return np.concatenate(
            [self.eye, self.axes.ravel(), self.focal, self.centre, [self.is_orthographic]]
        ).tobytes()

    @property
    def intrinsics(self) -> Array:
        """The 3x3 camera matrix, with (0, 0) at the centre of the top left pixel."""
        (across, down), (x, y) = self.focal, self.centre
        return np.array([[across, 0, x - 0.5], [0, down, y - 0.5], [0, 0, 1]], np.float32)

    @property
    def extrinsics(self) -> Array:
        """The 4x4 matrix from the camera (x right, y down, z forward) to the world."""
        matrix = np.eye(4, dtype=np.float32)
        matrix[:3, :3], matrix[:3, 3] = self.axes.T * [1, -1, -1], self.eye
        return matrix


def axes_toward(direction: Array, up: Array) -> Array:
    """Give the axes of a camera that looks along `direction`. If that is `up`, y is up."""
    back = -direction / np.linalg.norm(direction)
    rights = (np.cross(axis / np.linalg.norm(axis), back) for axis in (up, *np.eye(3)[1:]))
    right = next(candidate for candidate in rights if np.linalg.norm(candidate) > 1e-6)
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(back, right), back])
