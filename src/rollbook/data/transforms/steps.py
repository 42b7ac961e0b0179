"""One transform with its options: checking it, and applying it to an episode."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rollbook.core import lazy
from rollbook.core.episode import Episode
from rollbook.core.errors import UsageError, shorten, unknown_name
from rollbook.core.feature import ActionMeaning
from rollbook.core.registry import TRANSFORMS, resolve
from rollbook.core.settings import explain
from rollbook.data.tidying import check_rows, tidy
from rollbook.data.transforms.changes import Opaque, with_change
from rollbook.data.transforms.comparing import Snapshot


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
    for key in given or ():
        if key not in named and not takes_any:
            raise UsageError(f"the transform {name}: {unknown_name('option', key, named)}")
    try:
        signature.bind(None, **(given or {}))
    except TypeError as error:
        raise UsageError(f"the transform {name}: {error}") from None
    parsed(name, given or {})
    return dict(given or {})


def parsed(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Validate the options of a built-in transform against its function's annotations."""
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
    """Apply the transform `name` to an episode, and check that the result is a valid episode."""
    transform, where = TRANSFORMS.get(name), f"the transform {name}"
    before = None
    if TRANSFORMS.source_of(name):
        episode = lazy.loaded(episode)
        before = Snapshot(episode)
    result = resolve(transform.function)(episode, **options)
    if result is None:
        return None
    if not isinstance(result, Episode) or not len(result):
        raise UsageError(f"{where} gave {shorten(result)}; expected an Episode or None")
    check_rows(result := tidy(result, where), where)
    if before is None:  # a built-in transform notes its own changes
        return result
    # A transform that builds a new `Episode` need not hand on what the dataset says.
    result = replace(
        result,
        fps=result.fps or episode.fps,
        split=result.split or episode.split,
        features=result.features or episode.features,
        provenance=episode.provenance,
    )
    for change in before.changes_to(result, name, keeps_meaning=transform.keeps_meaning):
        result = with_change(result, change)
        if isinstance(change, Opaque) and "action" in change.changed:
            result = _without_old_meaning(result, episode)
    return result


def with_meaning(episode: Episode, meaning: tuple[ActionMeaning, ...] | None) -> Episode:
    """State in an episode's features what its actions mean, or that this is not known."""
    features = dict(episode.features)
    for name in features.keys() & {"action", "expert_action"}:
        if features[name].shape == features["action"].shape:
            features[name] = replace(features[name], meaning=meaning)
    return replace(episode, features=features)


def _without_old_meaning(result: Episode, episode: Episode) -> Episode:
    """Forget what changed actions meant before, unless the transform has described them anew."""
    if "action" in result.features and result.features["action"] == episode.features.get("action"):
        return with_meaning(result, None)
    return result
