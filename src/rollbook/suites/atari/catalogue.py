"""The games' names, without importing the emulator."""

import functools
import importlib.util
from pathlib import Path
from typing import Any

from rollbook.core.games import Game
from rollbook.core.registry import GAMES, resolve

_TWO_PLAYERS_ONLY = frozenset({"combat", "joust", "maze_craze", "warlords"})


@functools.cache
def roms() -> dict[str, str]:
    """Give the name of each game's ROM, by the game's id."""
    package = importlib.util.find_spec("ale_py")
    files = Path(package.origin).parent.glob("roms/*.bin") if package and package.origin else ()
    names = sorted({file.stem for file in files} - _TWO_PLAYERS_ONLY)
    return {f"ALE/{name.title().replace('_', '')}-v5": name for name in names}


def register() -> None:
    """Add every game that ale-py has."""
    ways = ("simulator:PreprocessedGame", "simulator:RawGame", "vector:VectorGames")
    for name in roms():
        GAMES.add(name, Game(*(functools.partial(_make, way) for way in ways)))


def _make(way: str, *arguments: object) -> Any:
    return resolve(f"{__package__}.{way}")(*arguments)
