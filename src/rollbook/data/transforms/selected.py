"""A selection: a derived dataset that names episodes of its inputs, and reads them there."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from pydantic import BaseModel, NonNegativeInt, ValidationError

from rollbook.artifacts.manifest import MAX_BYTES, check_format_version
from rollbook.artifacts.places import MOST_NESTED, read_places
from rollbook.core.digests import content_digest
from rollbook.core.documents import read_json, write_compact_json
from rollbook.core.errors import DataError, UsageError
from rollbook.core.settings import explain
from rollbook.data.fields import Fields, described, fields_of
from rollbook.data.formats.selection.declaration import SELECTION_FILE
from rollbook.data.formats.store.layout import stated_schema
from rollbook.data.formats.stream import EpisodeStream
from rollbook.data.opening import open_dataset
from rollbook.data.transforms.chosen import Chosen
from rollbook.data.transforms.joined import Joined
from rollbook.data.transforms.steps import options_of, parsed

FORMAT_VERSION = 1
_depth = ContextVar("depth", default=0)  # of the selections that are being opened


class _Input(BaseModel):
    name: str
    position: NonNegativeInt  # among the job's inputs, of which some may have no episode left
    fields: dict[str, Any]
    digest: str  # of its files
    checksum: str  # of the chosen episodes, which still holds if others are added
    episodes: list[NonNegativeInt]


class _Record(BaseModel):
    inputs: list[_Input]
    relabel: list[dict[str, Any]]
    features: list[dict[str, Any]]
    has_final: bool
    splits: dict[str, list[NonNegativeInt]]  # the indices in each. Empty if it has none


def write_selection(
    out: Path,
    stream: EpisodeStream,
    inputs: Mapping[int, Chosen],
    relabellings: Sequence[Mapping[str, Any]],
) -> None:
    """Describe the `stream` of these `inputs`, which go by their positions among the job's."""
    splits: dict[str, list[int]] = {}
    if stream.has_splits:
        for place in stream.places():
            splits.setdefault(place.split, []).append(place.position)
    record = _Record(
        inputs=[
            _Input(
                name=chosen.origin,
                position=position,
                fields=fields_of(chosen.whole).model_dump(mode="json", exclude_defaults=True),
                digest=content_digest(Path(chosen.whole.path)),
                checksum=chosen.checksum(),
                episodes=list(chosen.indices),
            )
            for position, chosen in inputs.items()
        ],
        relabel=list(map(dict, relabellings)),
        features=[{"name": name, **each.as_json()} for name, each in stream.merge.features.items()],
        has_final=stream.has_final,
        splits=splits,
    )
    write_compact_json(
        out / SELECTION_FILE, {"format_version": FORMAT_VERSION, **record.model_dump()}
    )


class Selected(Joined):
    """A selection's folder. Opening it makes sure that its inputs still have its episodes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        document = read_json(file := path / SELECTION_FILE, DataError, MAX_BYTES)
        check_format_version(document, FORMAT_VERSION, file)
        try:
            record = _Record.model_validate(document)
            relabellings = [parsed("relabel", options_of("relabel", o)) for o in record.relabel]
        except ValidationError as error:
            raise DataError(explain(error, str(file))) from None
        except UsageError as error:
            raise DataError(f"{file}: {error}") from None
        count, features = sum(len(each.episodes) for each in record.inputs), stated_schema(document)
        listed = {index: name for name, indices in record.splits.items() for index in indices}
        if not (features and count) or (listed and listed.keys() != set(range(count))):
            raise DataError(f"{file} is damaged: its episodes, splits or features do not fit")
        places = dict(enumerate(read_places(path)))
        inputs = [
            self._open(each, places.get(each.position, []), relabellings) for each in record.inputs
        ]
        splits = [listed[index] for index in range(count)] if listed else None
        super().__init__(path, inputs, features, splits, has_final=record.has_final)

    def _open(
        self, wanted: _Input, places: Sequence[Path], relabellings: Sequence[Mapping[str, Any]]
    ) -> Chosen:
        """Open an input at the first of its `places` that still has the chosen episodes."""
        if _depth.get() >= MOST_NESTED:
            raise DataError(f"{self.path}: selections are nested deeper than {MOST_NESTED} levels")
        token, fault = _depth.set(_depth.get() + 1), ""
        try:
            for place in filter(Path.exists, places):
                fault = f"{place} no longer has the episodes that were chosen"
                try:
                    whole = open_dataset(described(place, Fields.parse(wanted.fields)))
                except UsageError:
                    continue
                if max(wanted.episodes, default=0) < len(whole):
                    chosen = Chosen(wanted.name, whole, wanted.episodes, relabellings)
                    is_unchanged = content_digest(Path(whole.path)) == wanted.digest
                    if is_unchanged or chosen.checksum() == wanted.checksum:
                        return chosen
        finally:
            _depth.reset(token)
        fault = fault or f"it is not at {places[-1] if places else 'any place that is noted'}"
        raise DataError(
            f"{self.path} is a selection, which reads its episodes from {wanted.name}, and "
            f"{fault}. Put that back, or derive the selection again; in a project, `rollbook run` "
            "does so"
        )
