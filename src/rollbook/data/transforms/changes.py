"""What a transform did to an episode, as far as a policy that learns from it must know.

Changes are kept in the episode's provenance, and `agents.preparation` applies or undoes them in
play. Fields go by the names that they had when the change was made.
"""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from rollbook.core.episode import Episode
from rollbook.core.errors import DataError
from rollbook.core.settings import ImageSize, explain

Rate = Annotated[float, Field(ge=0.001, le=10**6)]  # steps a second
Dimensions = tuple[Annotated[int, Field(ge=0)], ...]


class _Change(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Renamed(_Change):
    """Fields got new names."""

    kind: Literal["renamed"] = "renamed"
    names: dict[str, str]  # old: new


class Dropped(_Change):
    """Observations or cameras were left out."""

    kind: Literal["dropped"] = "dropped"
    fields: tuple[str, ...]


class Resized(_Change):
    """Pictures were scaled."""

    kind: Literal["resized"] = "resized"
    size: ImageSize
    fields: dict[str, Literal["image", "depth", "segmentation", "points"]]  # with their kinds
    intrinsics: dict[str, str] = {}  # each matrix that was scaled too, with its picture


class Offset(_Change):
    """Columns of an observation were subtracted from dimensions of the action."""

    kind: Literal["offset"] = "offset"
    observation: str
    columns: Dimensions
    dimensions: Dimensions


class Resampled(_Change):
    """The episode got another rate."""

    kind: Literal["resampled"] = "resampled"
    source_fps: Rate
    fps: Rate
    summed: Dimensions = ()  # of the flat action: those that add up over a step


class Opaque(_Change):
    """A user's transform did something that cannot be repeated or undone in play."""

    kind: Literal["opaque"] = "opaque"
    transform: str
    changed: tuple[str, ...] = ()  # observations, cameras, and `action`
    added: tuple[str, ...] = ()


Change = Renamed | Dropped | Resized | Offset | Resampled | Opaque
_CHANGES: TypeAdapter[list[Change]] = TypeAdapter(
    list[Annotated[Change, Field(discriminator="kind")]], config=ConfigDict(defer_build=True)
)


def with_change(episode: Episode, change: Change) -> Episode:
    """Note a change in an episode's provenance."""
    if episode.provenance is None:
        return episode
    return replace(episode, provenance=episode.provenance.after(change.model_dump(mode="json")))


def changes_of(episode: Episode) -> list[Change]:
    """List the changes that an episode has been through, oldest first."""
    if episode.provenance is None or not episode.provenance.changes:
        return []
    try:
        return _CHANGES.validate_python(episode.provenance.changes)
    except ValidationError as error:
        raise DataError(explain(error, "an episode's provenance is damaged")) from None
