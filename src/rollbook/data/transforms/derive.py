"""The derive stage: choose episodes of some datasets, and refer to them or transform them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollbook.artifacts.kept_work import NO_WORK, KeptWork
from rollbook.core.dataset import Dataset
from rollbook.core.documents import write_compact_json
from rollbook.core.errors import DataError
from rollbook.data.fields import DataPath
from rollbook.data.formats.stream import EpisodeStream
from rollbook.data.formats.zarr.export import write_buffer
from rollbook.data.opening import open_dataset
from rollbook.data.splits import VAL_SHARE
from rollbook.data.spool import Spool
from rollbook.data.transforms.chain import TransformChain, TransformSpec
from rollbook.data.transforms.chosen import Chosen
from rollbook.data.transforms.chosen_split import ChosenSplit
from rollbook.data.transforms.facts import Facts
from rollbook.data.transforms.registration import only_relabel
from rollbook.data.transforms.results import Results
from rollbook.data.transforms.selected import write_selection
from rollbook.data.transforms.selection import Selection
from rollbook.data.transforms.steps import parsed

RECORD_FILE = "derivation.json"
FORMAT_VERSION = 1

# An episode's dataset, and what `holds` takes as `about`.
_Described = tuple[Dataset, dict[str, Any]]


def derive(
    out: Path,
    *inputs: DataPath,
    names: Sequence[str],
    transforms: Sequence[TransformSpec],
    selection: Selection,
    val: str | None = None,
    allow_loss: bool = False,
    marks: Path | None = None,
    work: KeptWork = NO_WORK,
) -> dict[str, Any]:
    """Write the episodes that stay to `out`, with a record of what went and why.

    `inputs` are the datasets of these `names`, followed by their validation reports if the
    selection needs them. `val` is the condition for the split of that name, and `marks` a file of
    marks. Episodes that are at most relabelled are referred to, and others are written as a zarr
    buffer.
    """
    datasets = dict(zip(names, map(open_dataset, inputs), strict=False))
    gates = dict(zip(names, map(Path, inputs[len(names) :]), strict=False))
    selection.check_indices({name: len(dataset) for name, dataset in datasets.items()})
    choice = _Choice(datasets, Facts(datasets, gates, marks), selection)
    if work.span is not None:
        results = Results(transforms, work)
        for dataset, about in choice.candidates(work.span):
            results.prepare(dataset, about["episode"], out)
        results.finish_part()
        return {}
    if val:
        choice.split = ChosenSplit(val, choice.described(), names)
    if only_relabel(transforms):
        stream, chain, steps = _refer(out, choice, transforms, allow_loss=allow_loss)
    else:
        stream, chain, steps = _transform(out, choice, transforms, work, allow_loss=allow_loss)
    record = {
        "kept": choice.kept,
        "removed": choice.removed,
        "transforms": chain.record,
        "left_out": stream.left_out,
    }
    write_compact_json(out / RECORD_FILE, record | {"format_version": FORMAT_VERSION})
    return {"episodes": len(choice.kept), "steps": steps, "removed": choice.reasons}


class _Choice:
    """Goes through the inputs' episodes, and lists those that stay and those that go."""

    def __init__(
        self,
        datasets: Mapping[str, Dataset],
        facts: Facts,
        selection: Selection,
    ) -> None:
        self.datasets, self._facts, self._selection = datasets, facts, selection
        self._counts = dict.fromkeys(datasets, 0)
        self.kept: list[dict[str, Any]] = []
        self.removed: list[dict[str, Any]] = []
        self.split: ChosenSplit | None = None

    @property
    def reasons(self) -> dict[str, int]:
        """How many episodes went for each reason."""
        return dict(Counter(str(entry["reason"]) for entry in self.removed))

    def described(self, span: range | None = None) -> Iterator[_Described]:
        """Yield each episode's dataset, and what a condition knows of it beside its content."""
        places = ((name, n) for name, each in self.datasets.items() for n in range(len(each)))
        for number, (name, index) in enumerate(places):
            if span is None or number in span:
                yield self.datasets[name], {"index": number, **self._facts.about(name, index)}

    def candidates(self, span: range | None = None) -> Iterator[_Described]:
        """Yield the episodes that pass the filters. The caller then keeps or removes each."""
        for dataset, about in self.described(span):
            if reason := self._selection.refusal(dataset, about, self._counts):
                self.remove(about, reason)
            else:
                yield dataset, about

    def remove(self, about: Mapping[str, Any], reason: str) -> None:
        """Note that an episode goes."""
        self.removed.append(
            {"source": about["source"], "episode": about["episode"], "reason": reason}
        )

    def keep(self, dataset: Dataset, about: Mapping[str, Any]) -> str | None:
        """Note that an episode stays. Give its split, if a condition decides that."""
        self.kept.append({"source": about["source"], "episode": about["episode"]})
        self._counts[about["source"]] += 1
        if self.split is None:
            return None
        return self.split.split_of(dataset.lazy_episode(about["episode"], ()))

    def check(self) -> None:
        """Refuse a choice that has left too little."""
        if not self.kept:
            reasons = "".join(f"\n  {count}: {why}" for why, count in self.reasons.items())
            raise DataError(f"this leaves none of the {len(self.removed)} episodes:{reasons}")
        if self.split:
            self.split.check_divides()
        self._selection.check_counts(self._counts)


def _refer(
    out: Path, choice: _Choice, transforms: Sequence[TransformSpec], *, allow_loss: bool
) -> tuple[EpisodeStream, TransformChain, int]:
    """Write a selection. Give its stream, the record of its transforms, and its steps."""
    chain, steps = TransformChain(transforms), 0
    splits: dict[str, dict[int, str | None]] = defaultdict(dict)  # by input and episode
    for dataset, about in choice.candidates():
        episode = dataset.episode_without_images(about["episode"])
        chain.count(chain.apply(episode, dataset))
        splits[about["source"]][about["episode"]] = choice.keep(dataset, about)
        steps += len(episode)
    choice.check()
    relabellings, inputs = [parsed(name, options) for name, options in transforms], {}
    for position, (name, dataset) in enumerate(choice.datasets.items()):
        if name in splits:
            inputs[position] = Chosen(name, dataset, list(splits[name]), relabellings)
            if choice.split:
                inputs[position].splits = list(map(str, splits[name].values()))
    # The share counts only if some inputs have splits, so that the others need them too.
    stream = EpisodeStream(list(inputs.values()), VAL_SHARE, allow_loss=allow_loss)
    stream.needs_equal_endings = True
    write_selection(out, stream, inputs, relabellings)
    return stream, chain, steps


def _transform(
    out: Path,
    choice: _Choice,
    transforms: Sequence[TransformSpec],
    work: KeptWork,
    *,
    allow_loss: bool,
) -> tuple[EpisodeStream, TransformChain, int]:
    """Write a zarr buffer. Give its stream, the record of its transforms, and its steps."""
    results, keys = Results(transforms, work), []
    with ExitStack() as stack:
        spools = {name: stack.enter_context(closing(Spool(name, out))) for name in choice.datasets}
        for spool, dataset in zip(spools.values(), choice.datasets.values(), strict=True):
            spool.robot_type = dataset.robot_type
            spool.metadata = dataset.metadata
            spool.left_out = dataset.losses
        for dataset, about in choice.candidates():
            name, key = about["source"], results.key_of(dataset, about["episode"])
            transformed = results.of(dataset, about["episode"], key)
            results.chain.count(transformed)
            if isinstance(result := transformed.result, str):
                choice.remove(about, result)
                continue
            result = replace(result, split=choice.keep(dataset, about) or result.split)
            if result.provenance:
                result = replace(result, provenance=result.provenance.taken_from(name))
            spools[name].add(result)
            keys.append(key)
        for spool in spools.values():
            spool.finish()
        choice.check()
        filled = [*filter(len, spools.values())]
        stream = EpisodeStream(filled, VAL_SHARE, allow_loss=allow_loss, work=work)
        stream.is_lazy = stream.needs_equal_endings = True
        numbers = (number for number, spool in enumerate(filled) for _ in range(len(spool)))
        keys = [work.key(key, stream.schema_of(n)) for key, n in zip(keys, numbers, strict=True)]
        columns = write_buffer(stream, out, keys, with_splits=stream.has_splits)
        results.keep_buffer(columns, has_final=stream.has_final)
    return stream, results.chain, stream.statistics.counts["actions"]
