"""Open a dataset in any registered format."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from rollbook.artifacts.manifest import manifests_in
from rollbook.core.dataset import Dataset, EpisodeList
from rollbook.core.episode import Episode
from rollbook.core.errors import DataError, UsageError, shorten
from rollbook.core.names import plain_name
from rollbook.core.registry import FORMATS, Format, resolve
from rollbook.data import hub
from rollbook.data.fields import DataPath, FieldsLike, described, fields_of
from rollbook.data.formats.refusals import explain_failure
from rollbook.data.formats.registration import BUILT_IN
from rollbook.data.provenance_file import attach_provenance
from rollbook.data.remote.address import is_pattern
from rollbook.data.remote.fetching import fetched

_MOST_FOLDERS_TRIED = 20
_OPEN_MATCHES = "rollbook.data.transforms.joined:open_matches"


def open_dataset(path: DataPath, fields: FieldsLike = None) -> Dataset:
    """Open a store, zarr (also zipped), RLDS, LeRobot, HDF5, Minari, MCAP or a plugin's format.

    Args:
        path: The dataset's file, folder or URL. Its format is detected. The matches of a pattern
            open as one dataset.
        fields: Which fields are the action, the cameras and so on, where the reader cannot know:
            a `Fields`, or a mapping of its keys.

    """
    if is_pattern(path):
        return cast(Dataset, resolve(_OPEN_MATCHES)(path, fields))
    dataset = open_damaged(described(path, fields))
    if dataset.damage:
        raise DataError(f"{dataset.damage[0]}; `rollbook repair` saves what is whole")
    return dataset


def open_damaged(path: DataPath) -> Dataset:
    """Open a dataset even if parts of it are missing. Its `damage` then says which."""
    fields, path = fields_of(path), fetched(path)
    (kind, folder), now = locate(path), time.time_ns()
    for_reader = fields.with_origin(None)
    if for_reader and not FORMATS.get(kind).takes_fields:
        raise UsageError(f"{path} states its own fields, so it takes no `fields`")
    try:
        reader = resolve(FORMATS.get(kind).open or "")
        opened = reader(folder, for_reader) if for_reader else reader(folder)
    except DataError as error:
        cause = explain_failure(folder, is_detected=True)
        if cause is None or cause in str(error):
            raise
        raise DataError(f"{cause}\nreading it failed with: {error}") from None
    if not isinstance(opened, Dataset):
        episodes = list(opened) if isinstance(opened, list | tuple | Iterator) else [opened]
        if not episodes or not all(isinstance(episode, Episode) for episode in episodes):
            raise DataError(f"{path}: the format {kind} gave {shorten(opened)}, and no episodes")
        opened = EpisodeList(episodes)
    for key, value in {"format": kind, "path": folder, "name": plain_name(folder.stem)}.items():
        if not hasattr(opened, key):
            setattr(opened, key, value)
    opened.opened_at = now
    if (repository := hub.repository_of(folder)) and hub.is_hash(opened.name):
        opened.name = plain_name(repository)
    if fields:
        vars(opened)["fields"] = fields  # so that the dataset can be passed as a path
        opened.origin = fields.origin or ""
    if FORMATS.source_of(kind):
        attach_provenance(opened, folder)
    return cast(Dataset, opened)


def locate(path: Path) -> tuple[str, Path]:
    """Detect the format at a path or a URL. Give its name, and the file or folder to read."""
    if not (path := fetched(path)).exists():
        raise UsageError(f"{path} does not exist")
    path = hub.snapshot_in(path) or path
    for name in _candidates():
        if (detect := FORMATS.get(name).detect) and (found := resolve(detect)(path)):
            return name, found if isinstance(found, Path) and found.is_dir() else path
    if cause := explain_failure(path, is_detected=False) or _datasets_below(path):
        raise UsageError(cause)
    *expected, last = filter(None, (declared.looks_like for declared in FORMATS.all().values()))
    raise UsageError(f"{path} is not a dataset: expected {', '.join(expected)}, or {last}")


def format_at(path: Path) -> Format:
    """Give the declaration of the format that the dataset at `path` is in."""
    return FORMATS.get(locate(path)[0])


def artifact_folder(path: Path) -> Path | None:
    """Give the folder with the manifest, if rollbook wrote the dataset at `path`."""
    kind, folder = locate(path)
    declared = FORMATS.get(kind)
    candidates = [folder, folder.resolve().parent] if declared.writes_subfolder else [folder]
    marked = (candidate for candidate in candidates if manifests_in(candidate))
    return next(marked, folder if declared.is_own else None)


def _datasets_below(path: Path) -> str | None:
    """Give an error's text if `path` is a folder of datasets, and not one itself."""
    for folder in sorted(path.glob("[!.]*/"))[:_MOST_FOLDERS_TRIED]:
        for name in _candidates():
            if (detect := FORMATS.get(name).detect) and resolve(detect)(folder):
                return f"{path} is not a dataset, but a folder of them; name one, such as {folder}"
    return None


def _candidates() -> Iterator[str]:
    """Try the store, then users' formats, which may be special cases of the built-in ones."""
    yield from (name for name in BUILT_IN if FORMATS.get(name).is_own)
    yield from sorted(FORMATS.all(), key=lambda name: not FORMATS.source_of(name))
