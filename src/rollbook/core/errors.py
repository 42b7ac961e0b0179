"""Errors that the command line shows as a message and an exit code, without a traceback."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_CLOSE = 0.75  # one letter in four may be wrong, and one in a name of three
_MOST_LISTED = 30
_EXTRAS = {
    "robosuite": "robosuite",
    "s3fs": "s3",
    "gcsfs": "gs",
    **dict.fromkeys(("libero", "hf-libero", "bddl"), "libero"),
}  # by library


class RollbookError(Exception):
    """The run is at fault."""

    exit_code = 1


class DataError(RollbookError):
    """Stored or simulated data is at fault."""


class FindingsError(DataError):
    """Validation has gone through a dataset, and found errors."""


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
        if extra := _EXTRAS.get(library):
            return cls(
                f"this needs {library}; install rollbook with the extra `{extra}`, as in "
                f"`pip install '.[{extra}]'`"
            )
        return cls(f"this needs {library}; install the full rollbook in place of rollbook-skinny")


@contextmanager
def explain_missing_dependency() -> Iterator[None]:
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
    """Make the error for a mistyped name, with the nearest known one if that is close."""
    choices, message = list(known), f"unknown {kind} {shorten(name)}"
    by_word = {_bare(choice): choice for choice in reversed(choices)}
    word = _bare(str(name)[:100])
    begun = sorted((each for each in by_word if len(word) > 2 and each.startswith(word)), key=len)
    cutoff = _CLOSE if len(word) > 3 else 2 / 3
    if nearest := difflib.get_close_matches(word, by_word, 1, cutoff) or begun:
        return UsageError(f"{message}; did you mean {by_word[nearest[0]]!r}?")
    more = f" and {len(choices) - _MOST_LISTED} more" if len(choices) > _MOST_LISTED else ""
    return UsageError(f"{message}; choose from {', '.join(choices[:_MOST_LISTED]) or 'none'}{more}")


def _bare(name: str) -> str:
    """Leave out what many names share, which would make any two look alike."""
    return re.sub(r"^ale/|-v\d+$|[-_ ]", "", name.lower())
