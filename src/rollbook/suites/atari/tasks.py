"""The games as tasks, without importing the emulator."""

import functools
import importlib.util
from pathlib import Path
from typing import Any

from rollbook.core.registry import add_task, resolve
from rollbook.core.seeding import WIDE_SEED_BITS
from rollbook.core.task import Task
from rollbook.suites.atari.scores import score_limits

_EPSILON = 0.01  # the usual protocol's chance of a random action
_TWO_PLAYERS_ONLY = frozenset({"combat", "joust", "maze_craze", "warlords"})


@functools.cache
def roms() -> dict[str, str]:
    """Give the name of each game's ROM, by the game's id."""
    package = importlib.util.find_spec("ale_py")
    files = Path(package.origin).parent.glob("roms/*.bin") if package and package.origin else ()
    names = sorted({file.stem for file in files} - _TWO_PLAYERS_ONLY)
    return {f"ALE/{name.title().replace('_', '')}-v5": name for name in names}


def register() -> None:
    """Add every game that ale-py has as a task. Its options are the keys of `AtariConfig`."""
    for name in roms():
        task = Task(
            name,
            functools.partial(_simulator, "PreprocessedGame", env_id=name),
            [f"Play {name.removeprefix('ALE/').removesuffix('-v5')}"],
            has_expert=False,
            packages=("ale-py",),
            seed_bits=WIDE_SEED_BITS,
            has_success=False,
            return_limits=score_limits(name),
            epsilon=_EPSILON,
            make_unreduced=functools.partial(_simulator, "RawGame", env_id=name),
        )
        add_task(task)


def _simulator(kind: str, **options: Any) -> Any:
    return resolve(f"{__package__}.simulator:{kind}")(**options)
