"""Apply a derived dataset's transforms to one episode after another, and count what they do."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode
from rollbook.data.tidying import all_fields
from rollbook.data.transforms.changes import Opaque, changes_of
from rollbook.data.transforms.meaning import action_meaning
from rollbook.data.transforms.steps import apply, parsed, with_meaning

TransformSpec = tuple[str, Mapping[str, Any]]  # a transform's name, and its options


class Transformed(NamedTuple):
    """What became of an episode."""

    result: Episode | str  # or the reason why it was dropped
    # For each transform that it reached: its steps before and after, and the fields removed.
    effects: list[tuple[int, int, list[str]]]


class TransformChain:
    """The transforms in order, with a record of the steps and fields that each removed."""

    def __init__(self, transforms: Sequence[TransformSpec]) -> None:
        self._options = [parsed(name, options) for name, options in transforms]
        self._meaning_of = functools.cache(action_meaning)
        self.record: list[dict[str, Any]] = [
            {
                "name": name,
                "options": options,
                "steps_before": 0,
                "steps_after": 0,
                "fields_removed": [],
            }
            for name, options in transforms
        ]
        self._is_automatic = [
            name == "resample" and options.get("actions", "auto") == "auto"
            for name, options in transforms
        ]

    @property
    def reads_other_episodes(self) -> bool:
        """Whether a result also depends on the dataset's first episodes, by `action_meaning`."""
        return any(self._is_automatic)

    def apply(self, episode: Episode, dataset: Dataset) -> Transformed:
        """Transform an episode of `dataset`."""
        effects: list[tuple[int, int, list[str]]] = []
        steps = zip(self.record, self._options, self._is_automatic, strict=True)
        for entry, options, is_automatic in steps:
            if is_automatic and _lacks_meaning(episode):
                episode = with_meaning(episode, self._meaning_of(dataset))
            if (result := apply(entry["name"], episode, options)) is None:
                return Transformed(
                    f"left out by {entry['name']}", [*effects, (len(episode), 0, [])]
                )
            effects.append((len(episode), len(result), sorted(_names(episode) - _names(result))))
            episode = result
        return Transformed(episode, effects)

    def count(self, transformed: Transformed) -> None:
        """Add an episode to the record."""
        for entry, (before, after, removed) in zip(self.record, transformed.effects, strict=False):
            entry["steps_before"] += before
            entry["steps_after"] += after
            entry["fields_removed"] = sorted({*entry["fields_removed"], *removed})


def _lacks_meaning(episode: Episode) -> bool:
    """Tell whether an episode's actions are unchanged and have no stated `meaning`."""
    action = episode.features.get("action")
    opaque = (change for change in changes_of(episode) if isinstance(change, Opaque))
    is_changed = any("action" in change.changed for change in opaque)
    is_alike = action is not None and action.shape == episode.action.shape[1:]
    return action is not None and is_alike and action.meaning is None and not is_changed


def _names(episode: Episode) -> set[str]:
    return {*all_fields(episode), *episode.metadata}
