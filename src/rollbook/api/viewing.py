"""Show a dataset, a replay folder or a project's reports in the browser."""

import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from rollbook.api.datasets import report
from rollbook.api.inputs import name_of, named_paths
from rollbook.api.surroundings import surroundings_of
from rollbook.core.errors import DataError, UsageError
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.fields import Fields, FieldsLike, described, fields_of
from rollbook.data.opening import format_at, open_damaged
from rollbook.data.remote.address import address_of, is_pattern, shown
from rollbook.data.remote.fetching import fetched
from rollbook.project.folders import REPORTS
from rollbook.reports.viewer.dataset_site import DatasetSite, Viewed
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
    marks: Path | str | None = None,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serve a dataset, a replay folder or a project's reports on loopback, until interrupted.

    Args:
        path: What to show.
        port: The port to listen on, or 0 for any free one.
        validation: The limits of the checks whose findings are shown.
        fields: Which of a dataset's fields mean what, where its files do not say.
        marks: The file in which episodes' marks are kept. By default, `marks.csv` in the project,
            or else in the working directory.
        on_ready: Called with the address. That holds a new random token, without which every
            request is refused.

    """
    token = secrets.token_hex(24)
    checks = validation or ValidateConfig()
    site_of = _site_of_matches if is_pattern(path) else _site_of
    marks = Path(marks) if marks else None
    with (
        site_of(path, checks, fields_of(path, fields), marks) as site,
        serving(site, port, token) as server,
    ):
        on_ready(f"http://{LOOPBACK}:{server.port}/?token={token}")
        server.serve_forever()


@contextmanager
def _site_of_matches(
    pattern: Path | str, validation: ValidateConfig, fields: Fields, marks: Path | None
) -> Iterator[Site]:
    """Show a pattern's datasets as one, which a selection of all their episodes is."""
    paths = dict(named_paths("", pattern, fields))
    sources = {name: Artifact.source(path) for name, path in paths.items()}
    around = surroundings_of(None, fields)
    marks = around.marks_file(marks, list(map(Path, paths.values())))
    sizes = {name: len(open_damaged(path)) for name, path in paths.items()}
    names = around.entry_names("matches", _place_of(pattern), fields, sizes)
    with tempfile.TemporaryDirectory() as folder:
        DERIVE.job(sources, DeriveConfig(), joined := Path(folder, "joined")).run()
        name, inputs = Path(shown(pattern)).name, list(paths.values())
        viewed = Viewed(joined, open_damaged(joined), name, names, marks, inputs)
        site = DatasetSite(viewed, validation)
        with closing(site.survey):
            yield site


@contextmanager
def _site_of(
    given: Path | str, validation: ValidateConfig, fields: Fields, marks: Path | None
) -> Iterator[Site]:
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
            source, around = described(path, fields), surroundings_of(path, fields)
            name, dataset = name_of(path), open_damaged(source)
            names = around.entry_names(name, _place_of(given), fields, {"": len(dataset)})
            marks = around.marks_file(marks, [path])
            site = DatasetSite(Viewed(source, dataset, name, names, marks), validation)
    if site:
        with closing(site.survey):
            yield site
        return
    with tempfile.TemporaryDirectory() as folder:
        report(path, page := Path(folder, "page"), validation=validation, fields=fields)
        yield folder_site(page)


def _place_of(path: Path | str) -> str:
    """Spell a path or a URL so that it holds in any project."""
    return shown(path) if address_of(path) else str(Path(path).expanduser().absolute())
