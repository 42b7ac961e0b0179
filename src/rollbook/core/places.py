"""Where a path in the parameters leads."""

import os
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = Path | str
PROJECT_CODE = Path("src")  # a project's own modules, which its plugins may import


def outside_input(path: Path) -> Path:
    """Find data that git need not track: `dvc exp run --temp` works in a copy without it."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111 - it leaves an unknown ~user as it is
    original = Path(os.environ.get("DVC_ROOT", "."))
    is_copy = Path.cwd().is_relative_to(original.resolve() / ".dvc")
    return original / path if is_copy and (original / path).exists() else path
