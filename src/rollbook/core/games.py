"""Atari games as the agents see them: names, preprocessing, and many games at once."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, Protocol

from pydantic import AfterValidator, Field, model_validator

from rollbook.core.episode import Array, Frames
from rollbook.core.errors import MissingPartError, unknown_name
from rollbook.core.registry import GAMES
from rollbook.core.settings import ImageSize, Settings, Share
from rollbook.core.task import MAX_STEPS, Simulator

MAX_NOOPS = 30
MAX_FRAMES = MAX_STEPS  # half an hour of play, the usual limit
FRAMES_PER_SECOND = 60
SCREEN = "screen"  # the camera of a recorded game


def check_game(name: str) -> str:
    """Turn `ALE/Pong-v5`, `PongNoFrameskip-v4` or `pong` into the first, or suggest a game."""
    ids = {_bare(game): game for game in GAMES.all()}
    if not ids:
        raise MissingPartError.of("ale_py")
    if _bare(name) not in ids:
        raise unknown_name("game", name, ids.values())
    return ids[_bare(name)]


def _bare(name: str) -> str:
    return re.sub(r"^ale/|(noframeskip|deterministic)?-v[045]$|[_ ]", "", name.strip().lower())


class AtariConfig(Settings):
    """A game and its preprocessing: the arguments of `make_env`."""

    env_id: Annotated[str, AfterValidator(check_game)] = "ALE/SpaceInvaders-v5"
    gray_scale: bool = True
    resize: ImageSize | Literal["none"] = (84, 84)
    frame_stack: int = Field(default=4, ge=1, le=64)
    reward_clip: Literal["scale", "clip", "none"] = "scale"  # divide by 10, to [-1, 1], raw
    noop_reset: bool = True
    max_skip: int = Field(default=4, ge=1, le=1000)
    sticky_actions: Share = 0.0  # the chance that a frame repeats the action before it
    mode: int | None = Field(default=None, ge=0)
    difficulty: int | None = Field(default=None, ge=0)
    max_frames: int = Field(default=MAX_FRAMES, gt=MAX_NOOPS, le=MAX_FRAMES)

    @model_validator(mode="before")
    @classmethod
    def _read_legacy_values(cls, values: Any) -> Any:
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


class Steps(NamedTuple):
    """What follows an action in each game. Each field is (games, ...)."""

    frames: Frames  # single ones, not stacks
    rewards: Array  # raw
    terminated: Array
    truncated: Array
    lives: Array


class Games(Protocol):
    """The step after a game's end ignores its action, and gives the next game's first frame."""

    frame_shape: tuple[int, ...]
    actions: int

    def reset(self, seed: int) -> Frames:
        """Start all games. `seed` is below 2**30."""

    def restart(self, chosen: Array, seeds: Array) -> tuple[Frames, Array]:
        """Start the `chosen` games anew, each from its seed alone. Give their frames and lives."""

    def send(self, actions: Array) -> None:
        """Begin a step, and return at once."""

    def receive(self) -> Steps:
        """Wait for the step."""

    def close(self) -> None:
        """End the threads or processes."""


class Game(NamedTuple):
    """The ways to play a game."""

    preprocessed: Callable[[AtariConfig], Simulator]  # observes `frames`, as a policy gets them
    raw: Callable[[AtariConfig], Simulator]  # observes `ram` and the full screen, to be stored
    vector: Callable[[AtariConfig, int, int], Games]  # so many games, on so many threads
