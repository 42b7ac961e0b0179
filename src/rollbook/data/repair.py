"""Write a new dataset from what can be saved of a damaged one."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rollbook.core.documents import write_json
from rollbook.core.errors import DataError
from rollbook.data.export.export import write
from rollbook.data.fields import DataPath
from rollbook.data.findings import Finding
from rollbook.data.opening import open_damaged
from rollbook.data.subset import Subset

RECORD_FILE = "repair.json"
FORMAT_VERSION = 1
# Errors that writing the dataset again mends, and how. Any other drops its episode, unless that is
# still usable (`_KEPT`).
_MENDED = {
    "indices": "numbered the rows and files anew",
    "video_length": "gave the episode one picture for each row",
    "statistics": "computed the statistics anew",
    "flags": "marked the first and the last step",
    "structure": "counted only what is there",
    "version": "wrote the layout that info.json names",
    "absent_cameras": "left the camera out",
    "split_leak": "left the episode in one split",
}
_KEPT = ("action_range", "state_history", "idle_steps", "digests", "lengths")


def repair(
    out: Path, path: DataPath, *, findings: Sequence[Finding], **options: Any
) -> dict[str, Any]:
    """Write the undamaged episodes to `out`, with a record of what was changed and dropped."""
    dataset, dropped = open_damaged(path), dict[int, Finding]()
    errors = [finding for finding in findings if finding.severity == "error"]
    for finding in errors:
        if finding.episode is not None and not _is_mended(finding) and finding.check not in _KEPT:
            dropped.setdefault(finding.episode, finding)
    kept = [index for index in range(len(dataset)) if index not in dropped]
    if not kept:
        raise DataError(f"no episode of {path} can be saved: {errors[0]}")
    saved = Subset(dataset, kept)
    saved.is_collected = False  # a damaged store's episodes may differ from each other
    summary = write(out, [saved], allow_loss=True, **options)
    rest = [finding for finding in errors if finding.episode not in dropped]
    record = {
        "kept": kept,
        "dropped": [asdict(finding) for _, finding in sorted(dropped.items())],
        "changed": [
            asdict(finding) | {"change": _MENDED[finding.check]}
            for finding in rest
            if _is_mended(finding)
        ],
        "unchanged": [asdict(finding) for finding in rest if not _is_mended(finding)],
        "left_out": summary["left_out"],
    }
    write_json(out / RECORD_FILE, record | {"format_version": FORMAT_VERSION})
    return summary | record


def _is_mended(finding: Finding) -> bool:
    if finding.check == "structure":
        return finding.episode is None
    if finding.check == "split_leak":  # one episode in two splits, as against a copy of one
        return finding.field == "split"
    if finding.check == "video_length":  # one that is too short would borrow the next one's
        return "too few" not in finding.message
    return finding.check in _MENDED and finding.field != "is_terminal"
