"""Fill the HTML templates. A page holds its own style and script, and all text is escaped."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jinja2

from rollbook.artifacts.manifest import Manifest
from rollbook.core.display import in_bytes
from rollbook.data.formats.mp4 import CLIP_FPS
from rollbook.data.quality.measures import MEASURES
from rollbook.reports.episode_view import EPISODE_HEADINGS
from rollbook.reports.lineage import settings_of, trace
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
_templates.filters |= {
    "zip": zip,
    "dimension_id": dimension_id,
    "bytes": in_bytes,
    "count": "{:,}".format,
    "percent": "{:.1%}".format,
    "settings": lambda params: list(settings_of(params)),
}


def write_page(path: Path, template: str, **values: Any) -> None:
    """Render a template to the file `path`."""
    path.write_bytes(render_template(template, **values))


def render_template(template: str, **values: Any) -> bytes:
    """Render a template to the bytes of a page, or of a part of one."""
    return _templates.get_template(template).render(**values).encode(errors="replace")


def artifacts_behind(
    manifests: Iterable[Manifest], places: Mapping[str, str]
) -> list[dict[str, Any]]:
    """List the artifacts of a page's lineage. `places` has their paths in the project, by key."""
    chains = {manifest.key: manifest.chain for manifest in manifests}
    whole = {key: origin for chain in chains.values() for key, origin in chain.items()}
    return trace(list(chains), whole, places)


def compile_shared_templates() -> None:
    """Compile those that several pages need, for a process that forks the pages' jobs."""
    for name in ("base.html", "parts.html", "player.html", "agent.html", "style.css"):
        _templates.get_template(name)
