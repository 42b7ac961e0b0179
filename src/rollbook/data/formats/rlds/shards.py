"""Find the records of a TFDS folder, and check them against `dataset_info.json`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rollbook.core.errors import DataError
from rollbook.core.names import free_name, plain_name
from rollbook.data.formats.rlds.tfrecord import Record, walk_records

_USUAL = re.compile(r".+-(?P<split>[^-]+)\.tfrecords?(-(?P<index>\d+)(-of-(?P<count>\d+))?)?")
_PLACEHOLDERS = {
    "DATASET": ".+",
    "FILEFORMAT": "tfrecords?",
    "SHARD_INDEX": r"(?P<index>\d+)",
    "NUM_SHARDS": r"(?P<count>\d+)",
    "SHARD_X_OF_Y": r"(?P<index>\d+)-of-(?P<count>\d+)",
}
_MOST_PLACEHOLDERS = 8


def find_shards(path: Path, info: dict[str, Any]) -> tuple[dict[str, list[Record]], list[str]]:
    """List each split's whole records, `train` first, and say what is missing."""
    if info.get("fileFormat", "tfrecord") != "tfrecord":
        raise DataError(
            f"{path} is in the file format {info['fileFormat']}; rollbook reads tfrecord"
        )
    stated = {split["name"]: split for split in info.get("splits", [])}
    files = sorted(
        file.relative_to(path).as_posix()
        for pattern in ("*", "*/*", "*/*/*")
        for file in path.glob(pattern)
        if file.is_file() and not file.name.startswith(".")
    )
    shards: dict[str, list[re.Match[str]]] = {}
    for name, split in stated.items():
        pattern = _pattern(split.get("filepathTemplate", ""), name)
        shards[name] = [match for file in files if (match := pattern.fullmatch(file))]
    listed = {name for name, matches in shards.items() if matches}
    claimed = {match[0] for matches in shards.values() for match in matches}
    for file in files:
        match = None if file in claimed or "/" in file else _USUAL.fullmatch(file)
        if match and match["split"] not in listed:
            shards.setdefault(match["split"], []).append(match)
    by_split: dict[str, list[Record]] = {}
    faults: list[str] = []
    for name in sorted(shards, key=lambda name: (name != "train", name)):
        lengths = [int(length) for length in stated.get(name, {}).get("shardLengths", [])]
        by_split[name] = _records(path, name, shards[name], lengths, faults)
    if not any(by_split.values()):
        raise DataError(faults[0] if faults else f"{path} has no episodes in .tfrecord shards")
    return by_split, faults


def split_names(splits: Sequence[str]) -> dict[str, str]:
    """Give each split a name that TFDS allows."""
    names: dict[str, str] = {}
    for split in sorted(set(splits), key=lambda split: (plain_name(split) != split, split)):
        names[split] = free_name(plain_name(split), ["all", *names.values()])
    return names


def _records(
    path: Path, split: str, shards: list[re.Match[str]], lengths: list[int], faults: list[str]
) -> list[Record]:
    numbered = sorted((int(shard.groupdict().get("index") or 0), shard[0]) for shard in shards)
    counted = int(shards[0].groupdict().get("count") or len(shards)) if shards else 0
    if len(shards) != (expected := len(lengths) or counted):
        faults.append(f"{path}: the split {split} has {len(shards)} .tfrecord shards of {expected}")
    records: list[Record] = []
    for number, name in numbered:
        before = len(records)
        try:
            records.extend(walk_records(path / name))
        except DataError as error:
            faults.append(str(error))
            continue
        found = len(records) - before
        if number < len(lengths) and found != lengths[number]:
            faults.append(
                f"{path / name}, record {min(found, lengths[number])}: the shard has {found} "
                f"records, and dataset_info.json gives it {lengths[number]}"
            )
    return records


def _pattern(template: str, split: str) -> re.Pattern[str]:
    parts = re.split(r"\{(\w+)\}", template)
    if len(parts) > 2 * _MOST_PLACEHOLDERS or len(set(parts[1::2]) - {"SPLIT"}) < len(
        [part for part in parts[1::2] if part != "SPLIT"]
    ):
        raise ValueError("filepathTemplate repeats its placeholders")
    known = _PLACEHOLDERS | {"SPLIT": re.escape(split)}
    pieces = (known[part] if place % 2 else re.escape(part) for place, part in enumerate(parts))
    try:
        return re.compile("".join(pieces))
    except re.error:
        raise ValueError("filepathTemplate numbers its shards twice") from None
