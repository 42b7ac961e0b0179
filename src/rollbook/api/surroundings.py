"""Find the project around a dataset that is viewed: its names for it, and its file of marks."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from rollbook.api.inputs import usable_name
from rollbook.core.errors import RollbookError, UsageError
from rollbook.core.registry import TASKS
from rollbook.data.fields import Fields
from rollbook.data.marks import MARKS_FILE
from rollbook.data.opening import locate
from rollbook.data.patterns import matches
from rollbook.data.remote.address import address_of, is_pattern
from rollbook.data.remote.fetching import Copy
from rollbook.project.params import MERGED, PARAMS_FILE, Params, dataset_name, load_params
from rollbook.reports.viewer.entry import EntryNames


class Surroundings(NamedTuple):
    """The project that a dataset belongs to, or else the one that the user is in."""

    root: Path  # without any project, the working directory
    params: Params | None = None
    known_as: str | None = None  # the name that `from` knows the dataset by

    def marks_file(self, given: Path | None, datasets: Collection[Path]) -> Path:
        """Give the file for marks, which lies in none of the `datasets`."""
        file = (given.expanduser() if given else self.root / MARKS_FILE).resolve()
        for folder in (each.resolve() for each in datasets):
            if file.is_relative_to(folder):
                if given:
                    raise UsageError(f"{given} lies in the dataset; keep the marks elsewhere")
                file = folder.parent / MARKS_FILE
        return file

    def entry_names(
        self, name: str, place: str, fields: Fields, sizes: Mapping[str, int]
    ) -> EntryNames:
        """Give the names for an entry that derives from the dataset `name` at `place`.

        `sizes` has the episodes of each match of a pattern, or else of one with an empty name.
        """
        params, known = self.params, self.known_as
        taken = {MERGED, *map(dataset_name, TASKS.all())}
        taken |= {*params.sources, *params.datasets, *params.looks} if params else set()
        stem = usable_name(name)[:30]
        selection = _unused(f"{stem}_selection", taken)
        if params and known:
            inputs = {known: sizes[""]}
            if (source := known.partition("/")[0]) not in params.sources:
                return EntryNames(selection, inputs)
            return EntryNames(
                selection, inputs, source, {}, params.sources[source].validation.accept
            )
        source = _unused(stem, taken)
        stated = fields.model_dump(mode="json", exclude_defaults=True)
        keys = {"path": place, "fields": stated, "export": {"formats": []}}
        inputs = {f"{source}/{origin}".rstrip("/"): size for origin, size in sizes.items()}
        return EntryNames(selection, inputs, source, keys)


def surroundings_of(path: Path | None, fields: Fields) -> Surroundings:
    """Look above the dataset at `path`, and then above the working directory."""
    whole = path.resolve() if path else None
    spellings = (whole, locate(whole)[1]) if whole else ()
    own = next(filter(_is_project, (Path.cwd(), *Path.cwd().parents)), None)
    found = Surroundings(own or Path.cwd())
    for root in filter(_is_project, (*(whole.parents if whole else ()), *([own] if own else ()))):
        with suppress(RollbookError, RuntimeError):
            params = load_params(root / PARAMS_FILE)
            for place, name in _places_in(root, params, fields):
                if (root / place).resolve() in spellings:
                    return Surroundings(root, params, name)
            if root == own:
                found = Surroundings(root, params)
    return found


def _is_project(folder: Path) -> bool:
    return (folder / PARAMS_FILE).is_file()


def _places_in(root: Path, params: Params, fields: Fields) -> Iterator[tuple[Path | str, str]]:
    """Yield the path and name of each dataset whose episodes `from` numbers as the viewer does."""
    for task in params.tasks:
        yield from ((f"data/{kind}/{task}.zarr", task) for kind in ("episodes", "datasets"))
        yield from (
            (f"data/datasets/{task}-{look}.zarr", f"{look}/{task}") for look in params.looks
        )
    yield from ((f"data/datasets/derived/{name}.zarr", name) for name in params.datasets)
    for name, source in params.sources.items():
        if source.simulate or source.render or fields not in (Fields(), source.fields):
            continue
        yield (place := root / source.path.expanduser()), name
        if not address_of(source.path) and is_pattern(place):
            found = matches(place, Copy(place)).items()
            yield from ((path, f"{name}/{origin}") for origin, path in found)


def _unused(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name}_{number}" if number > 1 else name for number in count(1))
    return next(each for each in numbered if each not in taken)
