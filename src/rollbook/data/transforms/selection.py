"""Choose the episodes of a derived dataset."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from rollbook.core.dataset import Dataset
from rollbook.core.errors import DataError, UsageError, unknown_name
from rollbook.core.settings import Names, Settings, as_list, setting
from rollbook.data.checks.config import CHECKS
from rollbook.data.quality.measures import MEASURES
from rollbook.data.transforms.condition import MAX_LENGTH, check_condition, holds, mentions
from rollbook.data.transforms.indices import has_ranges, unfolded


def _form(value: Any) -> str:
    """Tell which form a value has, so that an error speaks of that form alone."""
    if isinstance(value, Mapping):
        return "by input"
    return "list" if isinstance(value, list | tuple) or has_ranges(value) else "count"


_Indices = Annotated[
    tuple[Annotated[int, Field(ge=0, strict=True)], ...], BeforeValidator(unfolded), Tag("list")
]
_Count = Annotated[int, Field(ge=1, strict=True), Tag("count")]
_Kept = Annotated[
    _Count
    | _Indices
    | Annotated[dict[str, Annotated[_Count | _Indices, Discriminator(_form)]], Tag("by input")],
    Discriminator(_form),
]
_Excluded = Annotated[
    _Indices | Annotated[dict[str, Annotated[_Indices, BeforeValidator(as_list)]], Tag("by input")],
    Discriminator(lambda value: "by input" if isinstance(value, Mapping) else "list"),
    BeforeValidator(as_list),
]


class Selection(Settings):
    """Filters, all of which an episode must pass. Indices count within one input, from 0."""

    where: str | None = setting(
        None, "A condition, such as `success and steps < 100`.", max_length=MAX_LENGTH
    )
    episodes: _Kept | None = setting(
        None,
        "How many to keep of those that pass, or a list of the indices to keep, from 0, such as "
        "`[2, 10-19]`. Either can go by input, as in `{mon: 20, tue: [1, 4]}`; an input that is "
        "not named is kept whole.",
        shown="all",
    )
    exclude: _Excluded = setting(
        (),
        "The indices to leave out, such as `[2, 10-19]`. With several inputs, they must go by "
        "input: `{tue: [1, 4]}`.",
    )
    without_findings: Names = setting(
        (),
        "Leave out episodes with a finding of these checks, or of any with `true`. In a project, "
        "the input's `validate` must `accept` those that are errors.",
    )

    @property
    def conditions(self) -> tuple[str | None, ...]:
        """The conditions that are evaluated for each episode. One that is not set is None."""
        return (self.where,)

    @property
    def reads_reports(self) -> bool:
        """Whether it needs its inputs' validation reports."""
        return bool(self.without_findings) or mentions(self.conditions, ("findings", *MEASURES))

    @property
    def counts_episodes(self) -> bool:
        """Whether an episode's fate depends on how many have stayed before it."""
        wanted = self.episodes.values() if isinstance(self.episodes, dict) else [self.episodes]
        return any(isinstance(each, int) for each in wanted)

    def most_kept(self, sizes: Mapping[str, int]) -> int:
        """Give the most episodes that can stay, given each input's length."""
        wanted = {name: _of_input(self.episodes, name) for name in sizes}
        limits = {k: len(v) if isinstance(v, tuple) else v for k, v in wanted.items()}
        most = sum(size if limits[k] is None else min(size, limits[k]) for k, size in sizes.items())
        return int(min(most, self.episodes) if isinstance(self.episodes, int) else most)

    def check_names(self, inputs: Sequence[str]) -> None:
        """Refuse a name under `episodes` or `exclude` that is not among `inputs`."""
        for key, given in self._choices.items():
            if isinstance(given, dict) and (unknown := sorted(given.keys() - set(inputs))):
                raise UsageError(f"{key}: {unknown_name('input', unknown[0], inputs)}")

    def check_indices(self, sizes: Mapping[str, int]) -> None:
        """Refuse indices that are out of range or ambiguous, given each input's length."""
        self.check_names(list(sizes))
        for key, given in self._choices.items():
            if isinstance(given, tuple) and given and len(sizes) > 1:
                raise UsageError(
                    f"{key}: with several inputs, a bare list would mean other episodes as soon "
                    f"as one input grows. Write `{key}: {_by_input(key, given, sizes)}`"
                )
            for name, size in sizes.items():
                listed = _of_input(given, name)
                if isinstance(listed, tuple) and max(listed, default=0) >= size:
                    raise UsageError(f"{key}: there is no episode {max(listed)}; {name} has {size}")

    def check_counts(self, kept: Mapping[str, int]) -> None:
        """Refuse if fewer episodes have passed than `episodes` asks for. `kept` goes by input."""
        if isinstance(self.episodes, int) and (total := sum(kept.values())) < self.episodes:
            raise DataError(f"episodes asks for {self.episodes}, and only {total} pass")
        for name, count in kept.items():
            wanted = self.episodes.get(name) if isinstance(self.episodes, dict) else None
            if isinstance(wanted, int) and count < wanted:
                raise DataError(f"episodes asks for {wanted} of {name}, and only {count} pass")

    def refusal(self, dataset: Dataset, about: Mapping[str, Any], kept: Mapping[str, int]) -> str:
        """Say why an episode is left out, or give an empty text if it stays.

        Args:
            dataset: The input that has the episode.
            about: Its input as `source`, its index there as `episode`, and its `findings`.
            kept: For every input, how many of its episodes have stayed so far.

        """
        name, index = about["source"], about["episode"]
        found: Collection[str] = about["findings"]
        unwanted = (
            found if "any" in self.without_findings else set(found) & set(self.without_findings)
        )
        wanted = _of_input(self.episodes, name)
        if index in (_of_input(self._listed["exclude"], name) or ()):
            return "listed under exclude"
        if isinstance(wanted, tuple) and index not in _of_input(self._listed["episodes"], name):
            return "not listed under episodes"
        if unwanted:
            return f"validation found {', '.join(sorted(unwanted))}"
        if self.where and not holds(
            self.where, dataset.lazy_episode(index, ()), about, kept.keys()
        ):
            return f"fails where: {self.where}"
        count = kept[name] if isinstance(self.episodes, dict) else sum(kept.values())
        return f"past the first {count}" if wanted == count else ""

    @property
    def _choices(self) -> dict[str, Any]:
        return {"episodes": self.episodes, "exclude": self.exclude}

    @functools.cached_property
    def _listed(self) -> dict[str, Any]:
        """The `_choices`, with sets in the place of their lists."""
        return {key: _with_sets(given) for key, given in self._choices.items()}

    @field_validator("where")
    @classmethod
    def _check_condition(cls, text: str) -> str:
        return check_condition(text)

    @model_validator(mode="before")
    @classmethod
    def _read_switch(cls, values: Any) -> Any:
        given = values.get("without_findings") if isinstance(values, Mapping) else None
        if isinstance(given, bool) or given in ("true", "false"):  # as a flag gives them
            return {**values, "without_findings": ("any",) if given in (True, "true") else ()}
        return values

    @field_validator("without_findings")
    @classmethod
    def _check_checks(cls, checks: tuple[str, ...]) -> tuple[str, ...]:
        for check in checks:
            if check not in (*CHECKS, "any"):
                raise unknown_name("check", check, (*CHECKS, "any"))
        return tuple(sorted(set(checks)))


def _with_sets(given: Any) -> Any:
    if isinstance(given, dict):
        return {name: _with_sets(each) for name, each in given.items()}
    return frozenset(given) if isinstance(given, tuple) else given


def _of_input(given: Any, name: str) -> Any:
    return given.get(name) if isinstance(given, dict) else given


def _by_input(key: str, indices: Sequence[int], sizes: Mapping[str, int]) -> str:
    """Spell indices that count through all inputs as YAML that names each input."""
    entries, first = [], 0
    for name, size in sizes.items():
        own = [index - first for index in sorted(set(indices)) if 0 <= index - first < size]
        if own or key == "episodes":  # where an input that is not named is kept whole
            entries.append(f"{name}: {own}")
        first += size
    if max(indices) >= first:
        raise UsageError(f"{key}: there is no episode {max(indices)}; its inputs have {first}")
    return "{" + ", ".join(entries) + "}"
