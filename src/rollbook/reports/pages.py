"""Fill the HTML templates. A page holds its own style and script, and all text is escaped."""

import functools
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from rollbook.artifacts.manifest import Manifest
from rollbook.core.display import in_bytes
from rollbook.data.formats.mp4 import CLIP_FPS
from rollbook.data.quality.measures import MEASURES
from rollbook.reports.episode_view import EPISODE_HEADINGS
from rollbook.reports.lineage import settings_of, trace
from rollbook.reports.page_lineage import steps_of, with_pages
from rollbook.reports.score_tables import Bold
from rollbook.reports.traces import dimension_id

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    "CLIP_FPS": CLIP_FPS,
    "EPISODE_HEADINGS": EPISODE_HEADINGS,
    "MEASURES": MEASURES,
}
_templates.tests["bold"] = lambda text: isinstance(text, Bold)
_templates.filters |= {
    "steps": steps_of,
    "dimension_id": dimension_id,
    "bytes": in_bytes,
    "count": "{:,}".format,
    "percent": "{:.1%}".format,
    "settings": lambda params: list(settings_of(params)),
}


def write_page(path: Path, template: str, downloads_as: str = "", **values: Any) -> None:
    """Render a template to the file `path`. Its downloads' names begin with `downloads_as`."""
    prefix = re.sub(r"[^A-Za-z0-9_.+-]+", "-", downloads_as).strip(".-")[:120] or "page"
    download = functools.partial(_offer_download, path.parent, prefix)
    path.write_bytes(render_template(template, download=download, **values))


def _offer_download(folder: Path, prefix: str, file: str) -> str:
    """Give a page's `file` a second name, which tells it from other pages', and give the link.

    On a page that is opened from disk, browsers heed no name but the file's own.
    """
    name = file.removeprefix("tables/").replace("/", "-").replace("-_.", ".")
    if not (second := folder / "downloads" / f"{prefix}-{name}").exists():
        second.parent.mkdir(exist_ok=True)
        shutil.copyfile(folder / file, second)
    return quote(f"downloads/{second.name}")


def render_template(template: str, **values: Any) -> bytes:
    """Render a template to the bytes of a page, or of a part of one."""
    return _templates.get_template(template).render(**values).encode(errors="replace")


def artifacts_behind(
    manifests: Iterable[Manifest], places: Mapping[str, str]
) -> list[dict[str, Any]]:
    """List the artifacts of a page's lineage. `places` has their paths in the project, by key."""
    chains = {manifest.key: manifest.chain for manifest in manifests}
    whole = {key: origin for chain in chains.values() for key, origin in chain.items()}
    return with_pages(trace(list(chains), whole, places), places)


def compile_shared_templates() -> None:
    """Compile those that several pages need, for a process that forks the pages' jobs."""
    for name in (
        "base.html",
        "lineage.html",
        "parts.html",
        "player.html",
        "agent.html",
        "style.css",
    ):
        _templates.get_template(name)
