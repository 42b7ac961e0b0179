"""Atari games. `make_env` is imported when it is first used, since the emulator takes a while."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name != "make_env":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.environment").make_env
