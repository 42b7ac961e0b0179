"""LeRobot, as `lerobot-eval` shows Meta-World to a policy."""

from dataclasses import replace
from pathlib import Path

from rollbook.consumers.picking import is_metaworld, lacking, robot, world
from rollbook.core.display import note
from rollbook.core.documents import read_json
from rollbook.core.episode import Episode
from rollbook.core.errors import UsageError
from rollbook.core.feature import Feature
from rollbook.core.places import outside_input
from rollbook.core.registry import register_consumer

_CAMERA = "corner2"


def register() -> None:
    """Register the consumer `lerobot`."""
    view = {"cameras": [{"name": _CAMERA, "position": [0.75, 0.075, 0.7]}], "size": 480}
    render = view | {"orientation": "upright", "goal_marker": "upstream"}
    register_consumer("lerobot", "lerobot", convert, render=render, files=["texts"])


def convert(episode: Episode, texts: str | None = None) -> Episode:
    """Keep the robot's own state, and its camera or else the world's state.

    `texts` is LeRobot's `metaworld_config.json`, which has its wording of each task.
    """
    observations = {"state": robot(episode)}
    if not episode.frames:
        observations["environment_state"] = world(episode)
    if not is_metaworld(episode):
        return replace(episode, observations=observations)
    if episode.frames and _CAMERA not in episode.frames:
        raise lacking(f"camera {_CAMERA}", "render.cameras", f"rollbook render --cameras {_CAMERA}")
    names, robot_state = episode.features["state"].names, observations["state"]
    width = robot_state.shape[1]
    state = Feature("vector", robot_state.dtype, (width,), names=names and names[:width])
    wording = _task_descriptions(texts).get(episode.task) if texts else episode.instruction
    if not isinstance(wording, str):
        raise UsageError(f"{texts} has no text for {episode.task}")
    if not texts:
        note("these are not the task texts of `lerobot-eval`; the option `texts` gives those")
    return replace(
        episode,
        observations=observations,
        frames={"observation.image": episode.frames[_CAMERA]} if episode.frames else {},
        instruction=wording,
        instructions=None if texts else episode.instructions,
        features={**episode.features, "state": state},
    )


def _task_descriptions(path: str) -> dict[str, object]:
    found = read_json(outside_input(Path(path)), UsageError)
    if not isinstance(found, dict) or not isinstance(texts := found.get("TASK_DESCRIPTIONS"), dict):
        raise UsageError(f"{path} has no TASK_DESCRIPTIONS; name LeRobot's metaworld_config.json")
    return texts
