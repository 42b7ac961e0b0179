"""The derive stage: select episodes of some datasets, transform them, and write a zarr buffer."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from rollbook.artifacts.manifest import MAX_BYTES
from rollbook.core.dataset import Dataset
from rollbook.core.documents import read_json, write_json
from rollbook.core.episode import Episode
from rollbook.core.errors import DataError
from rollbook.data.fields import DataPath
from rollbook.data.formats.stream import EpisodeStream
from rollbook.data.formats.zarr.export import write_buffer
from rollbook.data.opening import open_dataset
from rollbook.data.splits import VAL_SHARE
from rollbook.data.spool import Spool
from rollbook.data.tidying import all_fields
from rollbook.data.transforms.changes import Opaque, changes_of
from rollbook.data.transforms.chosen_split import ChosenSplit
from rollbook.data.transforms.meaning import action_meaning
from rollbook.data.transforms.selection import Selection
from rollbook.data.transforms.steps import apply, parsed, with_meaning

TransformSpec = tuple[str, Mapping[str, Any]]  # a transform's name, and its options
RECORD_FILE = "derivation.json"
FORMAT_VERSION = 1


def derive(
    out: Path,
    *inputs: DataPath,
    names: Sequence[str],
    transforms: Sequence[TransformSpec],
    selection: Selection,
    val: str | None = None,
    allow_loss: bool = False,
) -> dict[str, Any]:
    """Write the episodes that stay to `out`, with a record of what went and why.

    `inputs` are the datasets of these `names`, followed by their validation reports if the
    selection needs them. `val` is the condition for the split of that name.
    """
    datasets = [open_dataset(path) for path in inputs[: len(names)]]
    findings = [_findings_in(Path(gate)) for gate in inputs[len(names) :]] or [{}] * len(names)
    selection.check_indices(dict(zip(names, map(len, datasets), strict=True)))
    counts = dict.fromkeys(names, 0)
    steps = _TransformChain(transforms)
    removed, kept = list[dict[str, Any]](), list[dict[str, Any]]()
    chosen = ChosenSplit(val, _described(names, datasets, findings), names) if val else None
    with ExitStack() as stack:
        spools = {name: stack.enter_context(closing(Spool(name, out))) for name in names}
        for spool, dataset in zip(spools.values(), datasets, strict=True):
            spool.robot_type = dataset.robot_type
            spool.metadata = dataset.metadata
            spool.left_out = dataset.losses
        for dataset, about in _described(names, datasets, findings):
            name, index = about["source"], about["episode"]
            reason = selection.refusal(dataset.lazy_episode(index, cameras=()), about, counts)
            result = reason or steps.apply(dataset.lazy_episode(index), dataset)
            if isinstance(result, str):
                removed.append({"source": name, "episode": index, "reason": result})
                continue
            if chosen:
                result = replace(result, split=chosen.split_of(dataset.lazy_episode(index, ())))
            if result.provenance:
                result = replace(result, provenance=result.provenance.taken_from(name))
            spools[name].add(result)
            kept.append({"source": name, "episode": index})
            counts[name] += 1
        for spool in spools.values():
            spool.finish()
        reasons = dict(Counter(str(entry["reason"]) for entry in removed))
        if not kept:
            raise DataError(f"this leaves none of the {len(removed)} episodes: {reasons}")
        if chosen:
            chosen.check_divides()
        selection.check_counts(counts)
        # The share counts only if some inputs have splits, so that the others need them too.
        stream = EpisodeStream([*filter(len, spools.values())], VAL_SHARE, allow_loss=allow_loss)
        stream.is_lazy = True
        write_buffer(stream, out, with_splits=stream.has_splits)
    record = {
        "kept": kept,
        "removed": removed,
        "transforms": steps.record,
        "left_out": stream.left_out,
    }
    write_json(out / RECORD_FILE, record | {"format_version": FORMAT_VERSION})
    return {"episodes": len(kept), "steps": stream.statistics.counts["actions"], "removed": reasons}


def _described(
    names: Sequence[str], datasets: Sequence[Dataset], findings: Sequence[Mapping[int, set[str]]]
) -> Iterator[tuple[Dataset, dict[str, Any]]]:
    """Yield, for each episode, its dataset and what a condition knows of it beside its content."""
    numbers = count()
    for name, dataset, found in zip(names, datasets, findings, strict=True):
        for index in range(len(dataset)):
            about = {"source": name, "episode": index, "index": next(numbers)}
            yield dataset, about | {"findings": sorted(found.get(index, ()))}


class _TransformChain:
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

    def apply(self, episode: Episode, dataset: Dataset) -> Episode | str:
        """Transform an episode of `dataset`. Give the result, or the reason why it was dropped."""
        for entry, options in zip(self.record, self._options, strict=True):
            entry["steps_before"] += len(episode)
            is_automatic = entry["name"] == "resample" and options.get("actions", "auto") == "auto"
            if is_automatic and _lacks_meaning(episode):
                episode = with_meaning(episode, self._meaning_of(dataset))
            if (result := apply(entry["name"], episode, options)) is None:
                return f"left out by {entry['name']}"
            entry["steps_after"] += len(result)
            entry["fields_removed"] = sorted(
                {*entry["fields_removed"], *(_names(episode) - _names(result))}
            )
            episode = result
        return episode


def _lacks_meaning(episode: Episode) -> bool:
    """Tell whether an episode's actions are unchanged and have no stated `meaning`."""
    action = episode.features.get("action")
    opaque = (change for change in changes_of(episode) if isinstance(change, Opaque))
    is_changed = any("action" in change.changed for change in opaque)
    is_alike = action is not None and action.shape == episode.action.shape[1:]
    return action is not None and is_alike and action.meaning is None and not is_changed


def _names(episode: Episode) -> set[str]:
    return {*all_fields(episode), *episode.metadata}


def _findings_in(gate: Path) -> dict[int, set[str]]:
    found = defaultdict(set)
    for finding in read_json(gate / "report.json", DataError, MAX_BYTES)["findings"]:
        found[finding["episode"]].add(finding["check"])
    return found
