"""One transform with its options: checking it, and applying it to an episode."""

import inspect
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rollbook.core.episode import Episode
from rollbook.core.errors import UsageError, shorten, unknown_name
from rollbook.core.registry import TRANSFORMS, resolve
from rollbook.core.settings import explain
from rollbook.data.tidying import check_rows, tidy


def options_of(name: str, given: Any) -> dict[str, Any]:
    """Check a transform's options. A bare value stands for its first."""
    signature = inspect.signature(resolve(TRANSFORMS.get(name).function))
    named = [p.name for p in signature.parameters.values() if p.kind < p.VAR_KEYWORD][1:]
    if given is not None and not isinstance(given, Mapping):
        if not named:
            raise UsageError(
                f"the options of {name} must be `key: value` pairs, found {shorten(given)}"
            )
        given = {named[0]: given}
    takes_any = any(p.kind == p.VAR_KEYWORD for p in signature.parameters.values())
    for key in () if takes_any else given or ():
        if key not in named:
            raise UsageError(f"the transform {name}: {unknown_name('option', key, named)}")
    try:
        signature.bind(None, **(given or {}))
    except TypeError as error:
        raise UsageError(f"the transform {name}: {error}") from None
    parsed(name, given or {})
    return dict(given or {})


def parsed(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Hold the options of a built-in transform against its annotations."""
    if TRANSFORMS.source_of(name):
        return dict(options)
    parameters, values = inspect.signature(resolve(TRANSFORMS.get(name).function)).parameters, {}
    for key, value in options.items():
        annotation = parameters[key].annotation if key in parameters and key != "episode" else str
        try:
            values[key] = TypeAdapter(annotation).validate_python(value)
        except ValidationError as error:
            raise UsageError(explain(error, f"the transform {name}: {key}")) from None
    return values


def apply(name: str, episode: Episode, options: Mapping[str, Any]) -> Episode | None:
    """Give the new episode, and refuse one whose fields do not fit together."""
    result, where = (
        resolve(TRANSFORMS.get(name).function)(episode, **options),
        f"the transform {name}",
    )
    if result is None:
        return None
    if not isinstance(result, Episode) or not len(result):
        raise UsageError(f"{where} gave {shorten(result)}; expected an Episode or None")
    check_rows(result := tidy(result, where), where)
    return result
