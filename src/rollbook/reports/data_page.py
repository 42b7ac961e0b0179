"""The page of one task, or of somebody else's dataset or replay folder."""

import shlex
import shutil
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rollbook.artifacts.manifest import MAX_BYTES, read_manifest
from rollbook.core.dataset import Dataset
from rollbook.core.digests import size_of
from rollbook.core.documents import read_json
from rollbook.core.errors import DataError
from rollbook.core.registry import FORMATS
from rollbook.core.tables import read_csv, write_csv
from rollbook.data.checks.replays import REPORT as REPLAYS
from rollbook.data.checks.replays import REPORT_FILE as REPLAYS_FILE
from rollbook.data.checks.replays import describe_report
from rollbook.data.fields import DataPath
from rollbook.data.formats.store.layout import GENERATION_FILE
from rollbook.data.formats.yarr.folder import ReplayFolder
from rollbook.data.formats.yarr.layout import REPORT_FILE
from rollbook.data.formats.yarr.summary import summarise
from rollbook.data.formats.yarr.text import spans, summary_text
from rollbook.data.opening import locate, open_damaged
from rollbook.data.quality.measures import read_measures
from rollbook.data.transforms.derive import RECORD_FILE
from rollbook.reports.config import ReportConfig
from rollbook.reports.dataset_view import view_dataset
from rollbook.reports.findings import COLUMNS, grouped, totals
from rollbook.reports.page_lineage import data_pages
from rollbook.reports.pages import artifacts_behind, write_page


def write_data_page(
    out: Path,
    data: DataPath,
    gate: Path,
    replay: Path | None = None,
    *,
    group: str,
    name: str,
    config: ReportConfig,
    places: Mapping[str, str],
) -> dict[str, Any]:
    """Write the page of a dataset of the project, and give its row of the overview."""
    manifests = [read_manifest(path) for path in (gate, replay) if path]
    artifacts = artifacts_behind(manifests, places)
    validation = read_json(gate / "report.json", DataError, MAX_BYTES)
    buffer = read_json(replay / REPORT_FILE, DataError, MAX_BYTES) if replay else None
    validation |= {"params": manifests[0].params["config"], "measures": read_measures(gate)}
    row = write_dataset_page(
        out, data, name, config, validation, artifacts, buffer=buffer, group=group
    )
    return row | {"group": group, "data": data_pages(artifacts)}


def write_dataset_page(
    out: Path,
    data: DataPath,
    name: str,
    config: ReportConfig,
    validation: Mapping[str, Any],
    artifacts: list[dict[str, Any]],
    *,
    buffer: Mapping[str, Any] | None = None,
    group: str | None = None,
) -> dict[str, Any]:
    """Write `index.html`, its videos and its tables, and give the headline figures.

    `group` is the folder under `pages` that it is in, if it is a project's page.
    """
    kind, findings = locate(Path(data))[0], validation["findings"]
    view: dict[str, Any] = {
        "rows": [],
        "episodes": [],
        "places": {},
        "lengths": None,
        "features": {},
    }
    attributes: Mapping[str, Any] = {}
    if not FORMATS.get(kind).holds_episodes:
        with suppress(DataError):  # which validation has found, and the page lists
            buffer = summarise(ReplayFolder(Path(data)))
    elif dataset := _opened(data):
        keyframes = buffer["keyframes"] if buffer else {}
        view = view_dataset(out, dataset, config, findings, validation["measures"], keyframes)
        attributes = getattr(dataset, "attributes", {}) if dataset.is_collected else {}
    groups = grouped(findings)
    write_csv(
        out / "findings.csv", [finding for group in groups for finding in group.findings], COLUMNS
    )
    for artifact in artifacts[:2]:
        if artifact["role"] == "outside":
            artifact |= {"name": name, "params": {"validate": validation["params"]}}
    derivation = None
    if (record := Path(data, RECORD_FILE)).is_file() and any(
        artifact["role"] == "transform" for artifact in artifacts[:2]
    ):
        derivation = read_json(record, DataError, MAX_BYTES)
        write_csv(out / "removed.csv", derivation["removed"], ("source", "episode", "reason"))
    replays = []
    if (table_file := Path(data, REPLAYS_FILE)).is_file() and REPLAYS in attributes:
        shutil.copyfile(table_file, out / REPLAYS_FILE)
        replays = _worst_first(read_csv(table_file))
    if buffer:
        table = (row | {"records": spans(row["records"])} for row in buffer["table"])
        write_csv(out / "replay.csv", table, ("demo", "initial_frame", "records"))
    # The key of the nearest artifact of each role, for the figures to point to.
    keys = {artifact["role"]: artifact["key"] for artifact in reversed(artifacts)}
    stored = [
        artifact["key"] for artifact in artifacts if artifact["role"] not in ("check", "keyframes")
    ]
    keys["data"] = stored[0] if stored else artifacts[0]["key"]
    lengths = [row["steps"] for row in view["rows"] if row["readable"]]
    attempts = attributes.get("attempts")
    row = {
        "name": name,
        "format": kind,
        "episodes": len(view["rows"]),
        "unreadable": len(view["rows"]) - len(lengths),
        "steps": sum(lengths),
        "yield": round(attributes["successes"] / attempts, 6) if attempts else None,
        "shortest": min(lengths, default=None),
        "mean_length": round(sum(lengths) / len(lengths), 1) if lengths else None,
        "longest": max(lengths, default=None),
        **totals(findings),
        "bytes": size_of(Path(data)),
        "keys": {"collection": keys["data"]} | keys,
    }
    write_page(
        out / "index.html",
        "data.html",
        name,
        row=row,
        view=view,
        derivation=derivation,
        generation=_generation(out, Path(data)) if attributes else None,
        attempts=attempts,
        replays=replays,
        replay_text=describe_report(attributes[REPLAYS]) if replays else [],
        instructions=Counter(r["instruction"] for r in view["rows"] if r["instruction"]),
        validation=validation,
        groups=groups,
        typed=_path_to_type(keys["data"], artifacts),
        buffer=buffer,
        buffer_text=summary_text(dict(buffer)) if buffer else "",
        artifacts=artifacts,
        home=bool(group),
        own_page=f"{group}/{name}",
    )
    return row


def _generation(out: Path, store: Path) -> dict[str, Any] | None:
    if not (store / GENERATION_FILE).is_file():
        return None
    from rollbook.reports.generation_view import view_generation  # which can draw a simulator

    try:
        return view_generation(out, store)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise DataError(f"{store / GENERATION_FILE} is damaged: {error!r}") from None


def _worst_first(replays: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Order the replay report's rows: mismatched actions, then failures, then by drift."""
    return sorted(
        replays,
        key=lambda row: (row["mismatch_at_step"] == "", row["replay_succeeds"], -row["drift"]),
    )


def _path_to_type(key: str, artifacts: list[dict[str, Any]]) -> str:
    """Give the dataset's path for example commands, or `PATH` if it is outside the project."""
    own = next(artifact for artifact in artifacts if artifact["key"] == key)
    is_within = own["path"] and not own["path"].startswith("sources.")
    return shlex.quote(own["path"]) if is_within else "PATH"


def _opened(data: DataPath) -> Dataset | None:
    try:
        return open_damaged(data)
    except DataError:  # which validation has found, and the page lists
        return None
