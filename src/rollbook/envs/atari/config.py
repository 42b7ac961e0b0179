"""The games' names and how they are preprocessed, without importing the emulator."""

import difflib
import functools
import importlib.util
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from rollbook.core.errors import UsageError, shorten
from rollbook.core.settings import ImageSize, Settings, Share

MAX_NOOPS = 30
MAX_FRAMES = 108_000  # half an hour of play, the usual limit
FRAMES_PER_SECOND = 60
_TWO_PLAYERS_ONLY = frozenset({"combat", "joust", "maze_craze", "warlords"})


@functools.cache
def roms() -> dict[str, str]:
    """Give the name of each game's ROM, by the game's id."""
    package = importlib.util.find_spec("ale_py")
    files = Path(package.origin).parent.glob("roms/*.bin") if package and package.origin else ()
    names = sorted({file.stem for file in files} - _TWO_PLAYERS_ONLY)
    return {f"ALE/{name.title().replace('_', '')}-v5": name for name in names}


def check_game(name: str) -> str:
    """Turn `ALE/Pong-v5`, `PongNoFrameskip-v4` or `pong` into the first, or suggest a game."""
    ids = {_bare(game): game for game in roms()}
    if _bare(name) not in ids:
        (nearest,) = difflib.get_close_matches(_bare(name)[:100], ids, 1, cutoff=0)
        raise UsageError(f"unknown game {shorten(name)}; did you mean {ids[nearest]!r}?")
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
