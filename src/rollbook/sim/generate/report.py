"""The record of a generation, which lies in its store: the segments, and how each attempt went."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rollbook.artifacts.manifest import check_format_version
from rollbook.core.documents import read_json, write_json
from rollbook.core.errors import DataError
from rollbook.data.formats.store.layout import GENERATION_FILE
from rollbook.sim.generate.attempts import Attempt, Recipe
from rollbook.sim.generate.config import WORLD
from rollbook.sim.generate.demonstrations import Chosen, Track

Row = dict[str, Any]
FORMAT_VERSION = 1
DEMONSTRATIONS_DIGEST = "demonstrations_digest"  # an attribute of the store
_MAX_BYTES = 2**30  # an attempt takes about 300 bytes
_FAILURES_KEPT = 4
_MOST_POINTS = 60  # of a segment's path


def describe_demonstrations(
    recipe: Recipe, tracks: Sequence[Track], chosen: Sequence[Chosen], names: Sequence[str]
) -> list[Row]:
    """Give each demonstration's place and identity, and its segments with the hand's path."""
    described = []
    for source, track, (number, index) in zip(recipe.sources, tracks, chosen, strict=True):
        segments = []
        for reference, start, stop, _, carried in (piece.segment for piece in source.pieces):
            rows = [*range(start, stop, (stop - start) // _MOST_POINTS + 1), stop]
            segments.append(
                {"relative_to": reference, "carries": carried, "start": start, "stop": stop}
                | {"path": track.hand[rows].round(4).tolist()}
            )
        place = {"dataset": names[number], "episode": index, "identity": track.identities[0]}
        described.append(place | {"segments": segments})
    return described


def row_of(attempt: Attempt) -> Row:
    """Describe an attempt. Its `demonstrations` are places in the record's list, by segment."""
    return {
        "attempt": attempt.number,
        "seed": attempt.seed,
        "steps": len(attempt.actions),
        "demonstrations": attempt.sources,
        "failed_in": attempt.failed_in,
        "starts": {name: place.round(4).tolist() for name, place in attempt.starts.items()},
    }


def failures_to_show(rows: Sequence[Row]) -> list[int]:
    """Choose a few failed attempts: the first in each segment, and then the next."""
    turns, seen = [], Counter[int]()
    for row in (row for row in rows if row["failed_in"] is not None):
        turns.append((seen[row["failed_in"]], row["attempt"]))
        seen[row["failed_in"]] += 1
    return sorted(attempt for _, attempt in sorted(turns)[:_FAILURES_KEPT])


def failed_segment(row: Row, demonstrations: Sequence[Row]) -> str:
    """Say in which segment an attempt failed."""
    segments = demonstrations[row["demonstrations"][row["failed_in"]]]["segments"]
    number = row["failed_in"]
    return f"segment {number + 1} of {len(segments)} ({label_of(segments[number])})"


def label_of(segment: Mapping[str, Any]) -> str:
    """Put a segment into words."""
    target = "a fixed place" if segment["relative_to"] == WORLD else segment["relative_to"]
    has_load = segment["carries"] not in (None, segment["relative_to"])
    return f"taking {segment['carries']} to {target}" if has_load else f"relative to {target}"


def explain_shortfall(
    task: str, wanted: int, rows: Sequence[Row], demonstrations: Sequence[Row]
) -> str:
    """Say that too few attempts succeeded, and where the others failed."""
    failed = Counter(failed_segment(r, demonstrations) for r in rows if r["failed_in"] is not None)
    where = ", ".join(f"{count} in {segment}" for segment, count in failed.most_common(5))
    advice = "give more or better demonstrations, name the `segments`, or lower `noise`"
    if successes := len(rows) - failed.total():
        return (
            f"{task}: only {successes} of {len(rows)} attempts succeeded, and {wanted} episodes "
            f"are wanted. Of the others, these failed: {where}. Raise max_attempts, {advice}"
        )
    return f"{task}: all {len(rows)} attempts failed: {where}. To get a yield, {advice}"


def write(
    out: Path,
    recipe: Recipe,
    demonstrations: Sequence[Row],
    left_out: Mapping[str, int],
    rows: Sequence[Row],
    failures: Sequence[Attempt],
) -> None:
    """Write the record into a store. It holds the actions of some `failures`, for their videos."""
    record = {
        "format_version": FORMAT_VERSION,
        "task": recipe.task,
        "simulator_options": recipe.options,
        "demonstrations": demonstrations,
        "left_out": left_out,
        "attempts": rows,
        "failures": [{"attempt": a.number, "actions": a.actions.tolist()} for a in failures],
    }
    write_json(out / GENERATION_FILE, record)


def read(store: Path) -> Row:
    """Read a store's record."""
    record: Row = read_json(store / GENERATION_FILE, DataError, _MAX_BYTES)
    check_format_version(record, FORMAT_VERSION, store / GENERATION_FILE)
    return record
