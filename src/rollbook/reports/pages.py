"""Fill the HTML templates. A page holds its own style and script, and all text is escaped."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jinja2

from rollbook.artifacts.manifest import Origin
from rollbook.core.display import in_bytes
from rollbook.data.formats.mp4 import CLIP_FPS
from rollbook.reports.lineage import settings_of, trace
from rollbook.reports.traces import HEIGHT

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"CLIP_FPS": CLIP_FPS, "HEIGHT": HEIGHT}
_templates.filters |= {
    "zip": zip,
    "bytes": in_bytes,
    "count": "{:,}".format,
    "percent": "{:.1%}".format,
    "settings": lambda params: list(settings_of(params)),
}


def write_page(path: Path, template: str, **values: Any) -> None:
    """Write one page."""
    path.write_bytes(filled(template, **values))


def filled(template: str, **values: Any) -> bytes:
    """Give a page, or a part of one."""
    return _templates.get_template(template).render(**values).encode(errors="replace")


def behind(
    chains: Iterable[tuple[str, Mapping[str, Origin]]], places: Mapping[str, str]
) -> list[dict[str, Any]]:
    """List the artifacts behind a page, from each input's key and chain."""
    by_key = dict(chains)
    whole = {key: origin for chain in by_key.values() for key, origin in chain.items()}
    return trace(list(by_key), whole, places)
