"""Describe one record of a replay folder, for `rollbook inspect --view-replay`."""

from typing import Any

import numpy as np

from rollbook.core.errors import UsageError, shorten
from rollbook.data.formats.yarr.folder import ReplayFolder, integer
from rollbook.data.formats.yarr.layout import FINAL, SUFFIX

# YARR fills whatever a final record was not given with `np.empty`. These it is never given.
_NEVER_GIVEN = frozenset(
    [
        "action",
        "reward",
        "timeout",
        "demo",
        "keypoint_idx",
        "episode_idx",
        "keypoint_frame",
        "next_keypoint_frame",
        "sample_frame",
        "initial_frame",
    ]
)
_MOST_VALUES = 20


def describe_record(folder: ReplayFolder, name: int | str) -> dict[str, Any]:
    """Give each key's type, shape and range, and its values if they are few."""
    name = str(name).removesuffix(SUFFIX)
    numbers = list(folder.sizes)
    if name not in map(str, numbers) and name + SUFFIX not in folder.named:
        span = f"its numbers run from {numbers[0]} to {numbers[-1]}" if numbers else "it has none"
        raise UsageError(f"{folder.path} has no record {shorten(name)}; {span}")
    record = folder.record(name)
    terminal = integer(record.get("terminal"))
    has_garbage = terminal == FINAL and not folder.is_ours
    fields = {}
    for key, value in record.items():
        is_boxed = isinstance(value, np.ndarray) and value.ndim == 0 and key != "terminal"
        is_garbage = has_garbage and (key in _NEVER_GIVEN or is_boxed)
        contents = {} if is_garbage else _contents(value)
        fields[str(key)] = _form(value) | contents | {"uninitialised": is_garbage}
    size = (
        folder.sizes[int(name)]
        if name in map(str, numbers)
        else (folder.path / f"{name}{SUFFIX}").stat().st_size
    )
    return {"record": name, "bytes": size, "terminal": terminal, "keys": fields}


def _form(value: Any) -> dict[str, Any]:
    form: dict[str, Any] = {"type": type(value).__name__}
    if isinstance(value, np.ndarray | np.generic):
        return form | {"dtype": str(value.dtype), "shape": list(value.shape)}
    return form | ({"shape": [len(value)]} if isinstance(value, list | tuple | dict) else {})


def _contents(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {}
    if not isinstance(value, np.ndarray | np.generic | list | tuple):
        return {"value": _plain(value)}
    items = value if isinstance(value, list | tuple) else value.ravel()
    contents: dict[str, Any] = {}
    if len(items) <= _MOST_VALUES:
        values = [_plain(item) for item in items]
        contents["value"] = values[0] if getattr(value, "ndim", 1) == 0 else values
    if isinstance(items, np.ndarray) and items.dtype.kind in "biuf":
        finite = items[np.isfinite(items)]
        if finite.size:
            contents |= {"min": _plain(finite.min()), "max": _plain(finite.max())}
        if finite.size < items.size:
            contents["not_finite"] = items.size - finite.size
    return contents


def _plain(value: Any) -> Any:
    """Give what JSON can hold. Containers are only named: they may nest without end."""
    if isinstance(value, np.floating):
        value = float(str(value))
    elif isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    if isinstance(value, str):
        return value[:100]
    if value is None or isinstance(value, int | float):
        return value
    return repr(value[:40]) if isinstance(value, bytes) else f"<{type(value).__name__}>"
