"""A game's name and its preprocessing, without importing the emulator."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, model_validator

from rollbook.core.errors import MissingPartError, unknown_name
from rollbook.core.settings import ImageSize, Settings, Share, setting
from rollbook.core.task import MAX_STEPS
from rollbook.suites.atari.tasks import roms

MAX_NOOPS = 30
MAX_FRAMES = MAX_STEPS  # half an hour of play, the usual limit
FRAMES_PER_SECOND = 60
SCREEN = "screen"  # the camera of a recorded game


def check_game(name: str) -> str:
    """Turn `ALE/Pong-v5`, `PongNoFrameskip-v4` or `pong` into the first, or suggest a game."""
    ids = {_bare(game): game for game in roms()}
    if not ids:
        raise MissingPartError.of("ale_py")
    if _bare(name) not in ids:
        raise unknown_name("game", name, ids.values())
    return ids[_bare(name)]


def _bare(name: str) -> str:
    return re.sub(r"^ale/|(noframeskip|deterministic)?-v[045]$|[_ ]", "", name.strip().lower())


class AtariConfig(Settings):
    """A game and its preprocessing: the arguments of `make_env`."""

    env_id: Annotated[str, AfterValidator(check_game)] = setting(
        "ALE/SpaceInvaders-v5", "Any game of ale-py. `pong` and `PongNoFrameskip-v4` also name one."
    )
    gray_scale: bool = setting(True, "Observe grey frames. Colour adds a last axis of 3.")
    resize: ImageSize | Literal["none"] = setting(
        (84, 84), "The frames' size: one side, height and width, or false for the screen's own."
    )
    frame_stack: int = setting(
        4, "Frames in an observation, along its first axis. With 1 there is none.", ge=1, le=64
    )
    reward_clip: Literal["scale", "clip", "none"] = setting(
        "scale", "`scale` or true divides rewards by 10, `clip` clips them to [-1, 1]."
    )
    noop_reset: bool = setting(True, "Start a game after 1 to 30 idle frames, by its seed.")
    max_skip: int = setting(
        4, "Frames that an action lasts. The last two are observed as their maximum.", ge=1, le=1000
    )
    sticky_actions: Share = setting(
        0.0, "The chance that a frame repeats the action before it. True means 0.25."
    )
    mode: int | None = setting(None, "The game's variant.", shown="the game's", ge=0)
    difficulty: int | None = setting(None, "The game's difficulty.", shown="the game's", ge=0)
    max_frames: int = setting(
        MAX_FRAMES, "Frames after which a game is truncated.", gt=MAX_NOOPS, le=MAX_FRAMES
    )

    @model_validator(mode="before")
    @classmethod
    def _read_true_and_false(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values = dict(values)
        meanings: dict[str, dict[bool, object]] = {
            "resize": {False: "none", True: (84, 84)},
            "reward_clip": {False: "none", True: "scale"},
            "sticky_actions": {False: 0.0, True: 0.25},
        }
        for key, meaning in meanings.items():
            if isinstance(values.get(key), bool):
                values[key] = meaning[values[key]]
        for key in ("frame_stack", "max_skip"):
            if values.get(key) == 0:
                values[key] = 1
        return values


def tenth(reward: Any) -> Any:
    """Scale a reward as `reward_clip: scale` does."""
    return reward / 10
