"""Show a dataset, a replay folder or a project's reports in the browser."""

import json
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from rollbook.api.datasets import report
from rollbook.api.inputs import name_of, named_paths, usable_name
from rollbook.core.errors import DataError, RollbookError, UsageError
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.fields import Fields, FieldsLike, described, fields_of
from rollbook.data.opening import format_at, locate
from rollbook.data.patterns import matches
from rollbook.data.remote.address import address_of, is_pattern, shown
from rollbook.data.remote.fetching import Copy, fetched
from rollbook.project.folders import REPORTS
from rollbook.project.params import PARAMS_FILE, load_params
from rollbook.reports.viewer.dataset_site import DatasetSite
from rollbook.reports.viewer.server import LOOPBACK, Site, folder_site, serving
from rollbook.stages.artifact import Artifact
from rollbook.stages.derive import DERIVE, DeriveConfig

DEFAULT_PORT = 8377


def view(
    path: Path | str,
    port: int = DEFAULT_PORT,
    *,
    validation: ValidateConfig | None = None,
    fields: FieldsLike = None,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serve a dataset, a replay folder or a project's reports on loopback, until interrupted.

    Args:
        path: What to show.
        port: The port to listen on, or 0 for any free one.
        validation: The limits of the checks whose findings are shown.
        fields: Which of a dataset's fields mean what, where its files do not say.
        on_ready: Called with the address. That holds a new random token, without which every
            request is refused.

    """
    token = secrets.token_hex(24)
    checks = validation or ValidateConfig()
    site_of = _site_of_matches if is_pattern(path) else _site_of
    with site_of(path, checks, fields) as site, serving(site, port, token) as server:
        on_ready(f"http://{LOOPBACK}:{server.port}/?token={token}")
        server.serve_forever()


@contextmanager
def _site_of_matches(
    pattern: Path | str, validation: ValidateConfig, fields: FieldsLike
) -> Iterator[Site]:
    """Show a pattern's datasets as one, which a selection of all their episodes is."""
    sources = {name: Artifact.source(path) for name, path in named_paths("", pattern, fields)}
    place = shown(pattern) if address_of(pattern) else str(Path(pattern).expanduser().absolute())
    about = {
        "name": Path(shown(pattern)).name,
        "source": _source_entry("matches", place, fields_of(pattern, fields)),
        "entry": "datasets:\n  joined: {from: [matches]}\n  selection:\n    from: [joined]\n",
    }
    with tempfile.TemporaryDirectory() as folder:
        DERIVE.job(sources, DeriveConfig(), joined := Path(folder, "joined")).run()
        site = DatasetSite(joined, validation, about)
        with closing(site.survey):
            yield site


@contextmanager
def _site_of(given: Path | str, validation: ValidateConfig, fields: FieldsLike) -> Iterator[Site]:
    path = fetched(given)
    try:
        format = format_at(path)
    except UsageError:
        pages = next(
            (each for each in (path / REPORTS, path) if (each / "index.html").is_file()), None
        )
        if pages is None and (path / "Snakefile").exists():
            raise UsageError(
                f"{path} has no report yet; `rollbook report` there builds it"
            ) from None
        if pages is None:
            raise
        format = None
    if format is None:
        yield folder_site(pages or path)
        return
    site = None
    if format.holds_episodes:
        with suppress(DataError):  # then its page says why
            site = DatasetSite(described(path, fields), validation, _about(path, fields))
    if site:
        with closing(site.survey):
            yield site
        return
    with tempfile.TemporaryDirectory() as folder:
        report(path, page := Path(folder, "page"), validation=validation, fields=fields)
        yield folder_site(page)


def _about(path: Path, fields: FieldsLike) -> dict[str, str]:
    """Name the dataset, and begin the lines that derive another from it."""
    known, name = _name_in_project(path), usable_name(name_of(path))
    source = "" if known else _source_entry(name, str(path.absolute()), fields_of(path, fields))
    entry = f"datasets:\n  {name[:50]}_selection:\n    from: [{json.dumps(known or name)}]\n"
    return {"name": name_of(path), "source": source, "entry": entry}


def _source_entry(name: str, place: str, fields: Fields) -> str:
    entry = f"sources:\n  {json.dumps(name)}:\n    path: {json.dumps(place, ensure_ascii=False)}\n"
    if stated := fields.model_dump(mode="json", exclude_defaults=True):
        entry += f"    fields: {json.dumps(stated, ensure_ascii=False)}\n"
    return entry


def _name_in_project(path: Path) -> str | None:
    """Give the name that `from` knows a dataset by, in the project that it or the user is in."""
    whole = path.resolve()
    for root in (each for each in (*whole.parents, Path.cwd()) if (each / PARAMS_FILE).is_file()):
        with suppress(RollbookError, RuntimeError):
            params = load_params(root / PARAMS_FILE)
            places = {
                **{
                    f"data/{kind}/{task}.zarr": task
                    for task in params.tasks
                    for kind in ("episodes", "datasets")
                },
                **{
                    f"data/datasets/{task}-{look}.zarr": f"{look}/{task}"
                    for task in params.tasks
                    for look in params.looks
                },
                **{f"data/datasets/derived/{name}.zarr": name for name in params.datasets},
                **{str(each.path.expanduser()): name for name, each in params.sources.items()},
            }
            for name, source in params.sources.items():
                pattern = root / source.path.expanduser()
                if not address_of(source.path) and is_pattern(pattern):
                    found = matches(pattern, Copy(pattern)).items()
                    places |= {str(path): f"{name}/{origin}" for origin, path in found}
            for place, name in places.items():
                if (root / place).resolve() in (whole, locate(whole)[1]):
                    return name
    return None
