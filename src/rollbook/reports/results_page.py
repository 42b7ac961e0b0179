"""The page of a plugin's stage: its figures and pictures for each dataset."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rollbook.artifacts.manifest import read_manifest
from rollbook.core.tables import write_csv
from rollbook.reports.pages import artifacts_behind, write_page

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif")


def write_results_page(
    out: Path,
    *results: Path,
    group: str,
    name: str,
    datasets: Sequence[str],
    places: Mapping[str, str],
) -> dict[str, Any]:
    """Write the page of the stage `name`, from its result for each of `datasets`."""
    manifests = [read_manifest(folder) for folder in results]
    columns = list(dict.fromkeys(key for manifest in manifests for key in manifest.summary))
    rows: list[dict[str, Any]] = []
    for dataset, folder, manifest in zip(datasets, results, manifests, strict=True):
        files = (file for file in manifest.files if file.lower().endswith(_PICTURE_SUFFIXES))
        pictures = {file: f"{dataset}-{n}{Path(file).suffix}" for n, file in enumerate(files)}
        for file, copy in pictures.items():
            shutil.copyfile(folder / file, out / copy)
        cells = {column: _cell(manifest.summary.get(column, "")) for column in columns}
        rows.append({"name": dataset, "key": manifest.key, "cells": cells, "pictures": pictures})
    write_csv(out / "results.csv", [{"dataset": row["name"], **row["cells"]} for row in rows])
    write_page(
        out / "index.html",
        "results.html",
        name,
        name=name,
        columns=columns,
        rows=rows,
        artifacts=artifacts_behind(manifests, places),
        home=True,
    )
    return {"group": group, "name": name, "datasets": len(rows)}


def _cell(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
