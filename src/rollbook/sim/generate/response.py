"""Find out which of a task's actions move its hand, and how far, by trying each."""

from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import UsageError
from rollbook.core.rotations import rotation_vector
from rollbook.core.task import Simulator
from rollbook.sim.generate.demonstrations import Track
from rollbook.sim.generate.scene import SceneReader

_STEPS, _LAST_STEPS = 8, 2  # that an action is kept up for, and that its speed is measured over
_SIZE = 0.3  # of the action, in halves of its range
_LEVER = 0.2  # metres that count as much as a turn by one radian
_LEAST_SHARE = 0.15  # of the strongest response, for an action to count as moving the hand
_ALONG_AN_AXIS = 0.85  # the least cosine
_NEAR_ITS_AIM = 0.1  # metres
_UNBOUNDED = 0.05  # stands for half the range of an action that has no bounds


class Response(NamedTuple):
    """How the hand answers to actions. Its six axes are x, y and z, and turns about them."""

    axes: Array  # (M,), the axes that it can move on
    dimensions: Array  # (M,), the action's dimension for each
    gains: Array  # (M,), the metres or radians that it moves in a step, for an action of 1
    spans: Array  # (M,), half the range of that dimension
    lag: float  # the steps that it coasts for, when the action stops
    is_absolute: bool = False  # an action is a place to go to. Then the gains are 1


def measure_response(simulator: Simulator, scene: SceneReader, shown: Track) -> Response:
    """Try the actions from one start. `shown` is any demonstration."""
    feature, task, first = simulator.features["action"], simulator.task, shown.actions[0]
    meanings = np.array(feature.meaning or _guess_meanings(shown))
    if simulator.is_discrete or "torque" in meanings:
        raise _unsuited(task, "whole numbers" if simulator.is_discrete else "torques")
    with np.errstate(invalid="ignore"):
        spans = np.subtract(feature.high or np.inf, feature.low or -np.inf) / 2 + 0 * first
    spans = np.where(np.isfinite(spans), spans, _UNBOUNDED)
    tried, is_absolute = np.flatnonzero(meanings != "other"), "place" in meanings
    if is_absolute:
        spans, still = np.full(len(first), _UNBOUNDED), first
    else:
        still = np.where(meanings == "other", first, 0)
    drift = _motion(simulator, scene, still)
    responses = []
    for change in np.eye(len(first))[tried] * spans * _SIZE:
        # Something may be in the way on one side.
        both = [(_motion(simulator, scene, still + s * change) - drift) * s for s in (1, -1)]
        responses.append(max(both, key=lambda way: float(np.abs(way[-1]).max())) / change.sum())
    ways = np.reshape(responses, (len(tried), _STEPS + 1, 6))
    sizes = np.linalg.norm(ways[:, -1], axis=1) * spans[tried]
    if not (is_moving := sizes > max(_LEAST_SHARE * sizes.max(initial=0), 1e-4)).any():
        raise UsageError(f"no action of {task} moves what its observations name as the `hand`")
    tried, ways = tried[is_moving], ways[is_moving]
    axes = np.abs(ways[:, -1]).argmax(axis=1)
    along = ways[np.arange(len(axes)), :, axes]
    is_straight = np.abs(along[:, -1]) > _ALONG_AN_AXIS * np.linalg.norm(ways[:, -1], axis=1)
    if len(set(axes)) < len(axes) or not is_straight[axes < 3].all():
        raise _unsuited(task, "not along the world's axes, as a joint's are not")
    if is_absolute:
        return Response(axes, tried, np.ones(len(axes)), spans[tried], 0, is_absolute=True)
    speeds = (along[:, -1] - along[:, -1 - _LAST_STEPS]) / _LAST_STEPS
    lag = float(np.median((_STEPS - along[:, -1] / speeds)[axes < 3]).clip(0, _STEPS))
    return Response(axes, tried, speeds / np.where(axes < 3, 1, _LEVER), spans[tried], lag)


def _guess_meanings(shown: Track) -> list[str]:
    """Take actions for changes, unless their first three numbers stay close to the hand."""
    width = shown.actions.shape[1]
    if width >= 3 and np.abs(shown.actions[:, :3] - shown.hand[1:]).max() < _NEAR_ITS_AIM:
        return ["place"] * 3 + ["other"] * (width - 3)
    return ["change"] * width


def _motion(simulator: Simulator, scene: SceneReader, action: Array) -> Array:
    """Give the hand's way under one action, (_STEPS + 1, 6), with turns as lengths."""
    seen = [simulator.reset(0)]
    while len(seen) <= _STEPS:
        outcome = simulator.step(simulator.clip(action))
        seen += [outcome.observation] * (_STEPS + 1 - len(seen) if outcome.is_over else 1)
    shifts = [scene.hand(each) - scene.hand(seen[0]) for each in seen]
    back = scene.hand_rotation(seen[0]).T
    turns = [_LEVER * rotation_vector(scene.hand_rotation(each) @ back) for each in seen]
    return np.hstack([shifts, turns])


def _unsuited(task: str, kind: str) -> UsageError:
    return UsageError(
        f"generating needs actions that move the hand along x, y and z, and those of {task} are "
        f"{kind}"
    )
