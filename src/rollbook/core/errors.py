"""Errors that the command line shows as a message and an exit code, without a traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class RollbookError(Exception):
    """The run is at fault."""

    exit_code = 1


class DataError(RollbookError):
    """Stored or simulated data is at fault."""


class UsageError(RollbookError, ValueError):
    """The call or the parameters are at fault."""

    exit_code = 2


class PluginError(RollbookError):
    """A user's code is at fault."""

    exit_code = 2


class MissingPartError(RollbookError, ImportError):
    """A library is not installed, as in rollbook-skinny."""

    @classmethod
    def of(cls, module: str | None) -> "MissingPartError":
        """Say what to install."""
        library = (module or "a library").partition(".")[0]
        return cls(f"this needs {library}; install the full rollbook in place of rollbook-skinny")


@contextmanager
def needing_parts() -> Iterator[None]:
    """Turn a failed import into a `MissingPartError`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingPartError.of(error.name) from error


def shorten(value: object, width: int = 60) -> str:
    """Quote a value for a message, however long the value is."""
    text = repr(value)
    return text if len(text) <= width else text[: width - 3] + "..."


def unknown_name(kind: str, name: object, known: Iterable[str]) -> UsageError:
    """Make the error for a mistyped name, with the nearest known one."""
    by_lower_case = {choice.lower(): choice for choice in known}
    message = f"unknown {kind} {shorten(name)}"
    cutoff = 0.5 if len(by_lower_case) <= 20 else 0.0
    nearest = difflib.get_close_matches(str(name)[:100].lower(), by_lower_case, 1, cutoff)
    if nearest:
        return UsageError(f"{message}; did you mean {by_lower_case[nearest[0]]!r}?")
    return UsageError(f"{message}; choose from {', '.join(by_lower_case.values()) or 'none'}")
