"""What NVIDIA's GR00T adds to a LeRobot folder: annotation columns and `meta/modality.json`.

An annotation column holds indices into the table of tasks. That table is numbered anew whenever a
dataset is written, so episodes hold the texts.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

MODALITY_FILE = "modality.json"
ANNOTATION = "annotation."
# The key that an entry of each section stands for, unless it has an `original_key`.
_USUAL_KEYS = {
    "state": "observation.state",
    "action": "action",
    "video": "observation.images.{}",
    "annotation": ANNOTATION + "{}",
}


def is_annotation(key: str, metadata: Mapping[str, Any]) -> bool:
    """Tell whether the column `key` holds task indices for GR00T, by the dataset's `metadata`."""
    if MODALITY_FILE not in metadata:
        return key.startswith(f"{ANNOTATION}human.")
    entries = _entries(metadata[MODALITY_FILE], "annotation").items()
    return key.startswith(ANNOTATION) or any(
        key == _key_of("annotation", name, entry) for name, entry in entries
    )


def updated_modality(
    modality: Any, features: Mapping[str, Any], new_key: Callable[[str], str]
) -> tuple[Any, list[str]]:
    """Make `modality.json` describe a dataset that was written anew.

    Args:
        modality: The source's file, parsed.
        features: The features of the new `info.json`.
        new_key: Gives the new key of a column that the source had.

    Returns:
        The new content, and the entries that were removed since their data is no longer there.

    """
    if not isinstance(modality, dict):
        return modality, []
    updated, removed = dict(modality), []
    for section in _USUAL_KEYS.keys() & modality.keys():
        kept = {}
        for name, entry in _entries(modality, section).items():
            old = _key_of(section, name, entry)
            new = old if old in features else new_key(old)
            end = entry["end"] if isinstance(entry.get("end"), int) else 0
            if new in features and end <= math.prod(features[new]["shape"]):
                kept[name] = entry if new == old else entry | {"original_key": new}
            else:
                removed.append(f"{section}.{name}")
        updated[section] = kept
    return updated, sorted(removed)


def _entries(modality: Any, section: str) -> dict[str, dict[str, Any]]:
    entries = modality.get(section) if isinstance(modality, dict) else None
    if not isinstance(entries, dict):
        return {}
    return {name: entry if isinstance(entry, dict) else {} for name, entry in entries.items()}


def _key_of(section: str, name: str, entry: Mapping[str, Any]) -> str:
    return str(entry.get("original_key") or _USUAL_KEYS[section].format(name))
