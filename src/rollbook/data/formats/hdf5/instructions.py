"""Find an episode's instruction among the attributes of its group or its file."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from rollbook.data.formats.columns import plain

# The usual names of an instruction, as an attribute or as an array.
NAMES = (
    *("instruction", "language_instruction", "lang", "language", "language_raw"),
    *("task_description", "prompt", "mission"),
)
# After a dot comes a key of the attribute's JSON: RoboCasa's, and LIBERO's.
PLACES = (*NAMES, "ep_meta.lang", "problem_info.language_instruction")


def instruction_in(values: Mapping[str, Any], places: Sequence[str] = PLACES) -> str:
    """Give the first text that is not empty at any of `places` in `values`, or an empty one."""
    return next(filter(None, (_text_at(values, place) for place in places)), "")


def _text_at(values: Mapping[str, Any], place: str) -> str:
    value = plain(values.get(place))
    attribute, _, key = place.partition(".")
    if value is None and attribute in values:
        with suppress(LookupError, TypeError, ValueError, RecursionError):
            value = json.loads(plain(values[attribute]))[key]
            # LIBERO's may be a list of letters, and in quotes.
            value = "".join(value).strip('"') if attribute == "problem_info" else value
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, str) else ""
