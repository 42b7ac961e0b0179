"""How an agent's training data differs from what its environment gives and takes.

A `Preparation` sums up the changes that transforms made to one task's episodes. It is kept in the
checkpoint, and `agents.prepared_policy` acts on it in play.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from rollbook.core.episode import Episode
from rollbook.core.errors import UsageError
from rollbook.core.registry import TASKS
from rollbook.core.settings import ImageSize
from rollbook.data.transforms import changes
from rollbook.data.transforms.rows import MOST_REPEATS


class Scaling(BaseModel):
    """The sizes that a picture was scaled to, in turn."""

    kind: Literal["image", "depth", "segmentation", "points"]
    sizes: list[ImageSize] = Field(min_length=1, max_length=100)


class Preparation(BaseModel):
    """Fields go by the environment's names, unless a comment says otherwise."""

    # By a field's name in the data: the environment's fields that it may be, in order of choice.
    renamed: dict[str, Annotated[list[str], Field(min_length=1)]] = {}
    dropped: list[str] = []
    scaled: dict[str, Scaling] = {}
    intrinsics: dict[str, str] = {}  # each camera matrix that was scaled, with its picture
    offsets: list[changes.Offset] = []
    rate: changes.Resampled | None = None
    # Whether the data was recorded elsewhere, so that a simulator has a rate of its own.
    is_foreign: bool = False
    action_shape: tuple[int, ...] = ()
    # By a field's name in the data, or `action`: why it cannot be reproduced in play.
    obstacles: dict[str, str] = {}
    added: dict[str, str] = {}  # by a field's name in the data: the user's transform that made it

    @classmethod
    def of(cls, episode: Episode) -> "Preparation":
        """Sum up the changes that one episode has been through."""
        found = cls(is_foreign=not TASKS.find(episode.task), action_shape=episode.action.shape[1:])
        for change in changes.changes_of(episode):
            found._add(change)
        return found

    @property
    def changes_actions(self) -> bool:
        """Whether a policy's actions must be converted before they are played."""
        return bool(self.offsets or self.rate)

    @property
    def is_empty(self) -> bool:
        """Whether it says nothing that matters in play."""
        observed = (self.renamed, self.dropped, self.scaled, self.obstacles, self.added)
        return not (self.changes_actions or any(observed))

    def original_name(self, name: str) -> str:
        """Give the environment's name for a field of the data."""
        return self.renamed.get(name, [name])[0]

    def left_for(self, episode: Episode, where: str) -> "Preparation":
        """Give what remains to be done to show a policy a stored episode, which `where` names."""
        done = Preparation.of(episode)
        if done.offsets and _measure(done) != _measure(self):
            raise UsageError(
                f"{where} has {_in_words(done)}, and the agent learnt from {_in_words(self)}; "
                "score it on the data before `relative_actions`"
            )
        rate = self.rate
        if rate and episode.fps:
            rate = rate.model_copy(update={"source_fps": episode.fps})
        left = {
            "renamed": {k: names for k, names in self.renamed.items() if k not in done.renamed},
            "dropped": [],
            "offsets": [] if done.offsets else self.offsets,
            "rate": rate if rate and rate.source_fps != rate.fps else None,
            "is_foreign": False,
        }
        return self.model_copy(update=left)

    def _add(self, change: changes.Change) -> None:
        match change:
            case changes.Renamed(names=names):
                moved = {new: [self.original_name(old)] for old, new in names.items()}
                self.renamed = {k: v for k, v in self.renamed.items() if k not in names} | moved
                self.obstacles = {names.get(k, k): v for k, v in self.obstacles.items()}
                self.added = {names.get(k, k): v for k, v in self.added.items()}
            case changes.Dropped(fields=fields):
                self.dropped += [self.original_name(name) for name in fields]
                self.renamed = {k: v for k, v in self.renamed.items() if k not in fields}
                self.obstacles = {k: v for k, v in self.obstacles.items() if k not in fields}
                self.added = {k: v for k, v in self.added.items() if k not in fields}
            case changes.Resized():
                for name, kind in change.fields.items():
                    earlier = self.scaled.get(original := self.original_name(name))
                    sizes = [*(earlier.sizes if earlier else ()), change.size]
                    self.scaled[original] = Scaling(kind=kind, sizes=sizes)
                for name, picture in change.intrinsics.items():
                    self.intrinsics[self.original_name(name)] = self.original_name(picture)
            case changes.Offset(observation=name):
                if name in self.obstacles:
                    self.obstacles["action"] = self.obstacles[name]
                if self.rate and set(self.rate.summed) & set(change.dimensions):
                    self.obstacles["action"] = _SUMS_AND_OFFSETS
                original = self.original_name(name)
                self.offsets.append(change.model_copy(update={"observation": original}))
            case changes.Resampled():
                self._add_rate(change)
            case changes.Opaque(transform=transform):
                for name in change.changed:
                    self.obstacles[name] = (
                        f"the transform {transform} changed `{name}`, which rollbook cannot repeat "
                        "or undo in play. If it still means what the task's own does, register "
                        "the transform with keeps_meaning=True"
                    )
                if "action" in change.changed:  # so nothing before it can be undone either
                    self.offsets, self.rate = [], None
                self.added |= dict.fromkeys(change.added, transform)
                self.dropped = [name for name in self.dropped if name not in change.added]

    def _add_rate(self, change: changes.Resampled) -> None:
        if any(set(offset.dimensions) & set(change.summed) for offset in self.offsets):
            self.obstacles["action"] = _SUMS_AND_OFFSETS
        if self.rate:
            if self.rate.summed != change.summed:
                self.obstacles["action"] = "it was resampled twice, with different `actions`"
            first = self.rate.source_fps * change.source_fps / self.rate.fps
            change = change.model_copy(update={"source_fps": first})
        self.rate = change

    @model_validator(mode="after")
    def _check_rate(self) -> Self:
        if self.rate and self.rate.fps > MOST_REPEATS**2 * self.rate.source_fps:
            raise ValueError("the rate is too far above that of the source")
        return self


_SUMS_AND_OFFSETS = (
    "the same dimensions of its actions were both summed by `resample` and made relative, which "
    "cannot be undone; give `resample` the option `actions: nearest`"
)


def common_preparation(episodes: Iterable[tuple[Episode, Preparation]]) -> Preparation:
    """Give the one preparation that serves all of a task's episodes, each given with its own.

    Raises a `UsageError` if some have relative actions and others do not.
    """
    kinds = {
        (own.model_dump_json(), episode.fps, *episode.observations, *episode.frames): (episode, own)
        for episode, own in episodes
    }
    ordered = [kinds[key] for key in sorted(kinds, key=repr)]
    preparations = [own for _, own in ordered]
    common = preparations[0].model_copy(deep=True)
    for own in preparations[1:]:
        if _measure(own) != _measure(common):
            raise UsageError(
                f"some of the data has {_in_words(common)} and some has {_in_words(own)}; one "
                "agent needs the same throughout, so lead all of it through the same transforms"
            )
        for name, originals in own.renamed.items():
            common.renamed[name] = sorted({*common.renamed.get(name, ()), *originals})
        common.dropped = [name for name in common.dropped if name in own.dropped]
        common.scaled = own.scaled | common.scaled
        common.intrinsics |= own.intrinsics
        common.obstacles |= own.obstacles
        common.added |= own.added
        common.is_foreign |= own.is_foreign
    for episode, own in ordered:  # a field that some data has under its name needs no stand-in
        for name in {*episode.observations, *episode.frames} - own.renamed.keys():
            if name in common.renamed:
                common.renamed[name] = list(dict.fromkeys([name, *common.renamed[name]]))
    _settle_rate(common, ordered)
    return common


def _settle_rate(common: Preparation, kinds: Sequence[tuple[Episode, Preparation]]) -> None:
    rates = [own.rate for _, own in kinds if own.rate]
    if not rates:
        return
    final = sorted({episode.fps or rates[0].fps for episode, _ in kinds})
    sources = {own.rate.source_fps if own.rate else rates[0].fps for _, own in kinds}
    common.rate = rates[0]
    if len(final) > 1 or any(rate.summed != rates[0].summed for rate in rates):
        common.rate = None
        common.obstacles["action"] = (
            f"its episodes were not resampled alike (they have {' and '.join(map(str, final))} "
            "fps); lead all of them through the same `resample`"
        )
    elif len(sources) > 1:  # recordings of several rates were brought to one, which is the robot's
        common.rate = rates[0].model_copy(update={"source_fps": rates[0].fps})


def _measure(preparation: Preparation) -> list[object]:
    """Give what its actions are measured from, by the names that the data has in the end."""
    names = {old: new for new, olds in preparation.renamed.items() for old in olds}
    return [
        (names.get(offset.observation, offset.observation), offset.columns, offset.dimensions)
        for offset in preparation.offsets
    ]


def _in_words(preparation: Preparation) -> str:
    parts = [
        f"relative to {offset.observation} in the dimensions {list(offset.dimensions)}"
        for offset in preparation.offsets
    ]
    return f"actions {' and '.join(parts)}" if parts else "actions as they were recorded"
