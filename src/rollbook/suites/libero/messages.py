"""What each project's evaluation script sends a policy, made of rollbook's observations.

Each function takes a batch of observations with upright pictures, and gives one field, (B, ...).
"""

import functools
import io
from collections.abc import Mapping

import numpy as np
import simplejpeg
from PIL import Image

from rollbook.core.episode import Array, Frames

MODEL_SIDE = 224  # of the pictures that openpi's and OpenVLA's models take
_KEPT_AREA = 0.9  # by OpenVLA's crop
Batch = Mapping[str, Array]


def state(batch: Batch) -> Array:
    """Give the hand's position, its rotation as an axis times an angle, and the two fingers.

    The angle goes up to 2π. The hand points down, which is a half turn, so a quaternion whose sign
    had been normalised would jump between two opposite values.
    """
    quaternion = batch["robot0_eef_quat"]
    cosine = quaternion[..., 3:].clip(-1, 1)
    sine = np.sqrt(1 - cosine**2)
    turn = quaternion[..., :3] * 2 * np.arccos(cosine) / np.where(sine > 0, sine, np.inf)
    return np.concatenate([batch["robot0_eef_pos"], turn, batch["robot0_gripper_qpos"]], axis=-1)


def observations_in(states: Array) -> dict[str, Array]:
    """Undo `state`."""
    turn = states[..., 3:6]
    half = np.linalg.norm(turn, axis=-1, keepdims=True) / 2
    quaternion = np.concatenate([turn / 2 * np.sinc(half / np.pi), np.cos(half)], axis=-1)
    names = ("robot0_eef_pos", "robot0_eef_quat", "robot0_gripper_qpos")
    return dict(zip(names, (states[..., :3], quaternion, states[..., 6:]), strict=True))


def as_opengl_gives(frames: Frames) -> Frames:
    """Put the bottom row first."""
    return frames[:, ::-1]


def turned(frames: Frames) -> Frames:
    """Turn OpenGL's pictures by 180°, as the scripts do, which leaves them upright and mirrored."""
    return frames[:, :, ::-1]


def for_openpi(frames: Frames) -> Frames:
    """Turn pictures, and scale them as `resize_with_pad` of openpi's client does square ones."""
    sides = (MODEL_SIDE, MODEL_SIDE)
    pictures = (Image.fromarray(frame) for frame in turned(frames))
    return np.stack(
        [np.asarray(each.resize(sides, Image.Resampling.BILINEAR)) for each in pictures]
    )


def for_openvla(frames: Frames) -> Frames:
    """Turn pictures, pass them through JPEG, scale them, and cut out their middle, as it does."""
    decoded = np.stack([_through_jpeg(frame) for frame in turned(frames)])
    scaled = _resampled(decoded, _lanczos(decoded.shape[1])).round().clip(0, 255)
    cropped = _resampled(scaled, _middle()) / 255
    return np.asarray((cropped * 255.5).clip(0, 255), np.uint8)  # as TensorFlow makes bytes


def from_openvla(actions: Array) -> Array:
    """Turn its gripper, from 0 for closed to 1 for open, into -1 for open or 1 for closed."""
    return np.concatenate([actions[..., :-1], -np.sign(2 * actions[..., -1:] - 1)], axis=-1)


def _through_jpeg(frame: Frames) -> Frames:
    """TensorFlow encodes with libjpeg's exact transform, and decodes with its fast one."""
    Image.fromarray(frame).save(file := io.BytesIO(), "JPEG", quality=95, subsampling="4:2:0")
    return np.asarray(simplejpeg.decode_jpeg(file.getvalue(), fastdct=True))


def _resampled(frames: Array, weights: Array) -> Array:
    """Apply `weights`, (new side, side), down and across square frames."""
    planes = frames.transpose(0, 3, 1, 2).astype(np.float64)
    return np.asarray((weights @ planes @ weights.T).transpose(0, 2, 3, 1))


@functools.cache
def _lanczos(side: int) -> Array:
    """Give the weights of TensorFlow's `lanczos3` with antialiasing."""
    scale = side / MODEL_SIDE
    offsets = (np.arange(side) + 0.5 - (np.arange(MODEL_SIDE)[:, None] + 0.5) * scale) / max(
        scale, 1
    )
    weights = np.sinc(offsets) * np.sinc(offsets / 3) * (np.abs(offsets) < 3)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


@functools.cache
def _middle() -> Array:
    """Give the weights of TensorFlow's bilinear `crop_and_resize`."""
    margin = (1 - _KEPT_AREA**0.5) / 2
    places = np.linspace(margin, 1 - margin, MODEL_SIDE) * (MODEL_SIDE - 1)
    return np.asarray((1 - np.abs(np.arange(MODEL_SIDE) - places[:, None])).clip(min=0))
