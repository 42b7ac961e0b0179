"""Tell a zarr chunk that is lost from one that its writer left out for holding only zeros."""

from collections.abc import Iterator

from rollbook.core.episode import Episode
from rollbook.data.findings import Finding, Severity
from rollbook.data.formats.columns import Column
from rollbook.data.formats.store.arrays import StoredArray
from rollbook.data.motion import idle_steps, moving_parts


def check_chunks(
    array: StoredArray, start: int, stop: int, column: Column, episode: Episode, index: int
) -> Iterator[Finding]:
    """Find a missing chunk among rows `start:stop` of an array, which are episode `index`.

    Zeros that begin and end just where a chunk does are suspect. They are an error in actions while
    the robot moves, and in an observation of several floats.
    """
    for first, last, file in array.absent(start, stop):
        if not array.is_dense_around(first, last):
            continue
        step, end = max(first, start) - start, min(last, stop) - start
        is_lost = array.dtype.kind == "f" and array.shape[1:] not in ((), (1,))
        if column.role == "action":
            moving = [rows[step:end] for rows in moving_parts(episode)]
            is_lost = not moving or end - step < 2 or not idle_steps(moving).all()
        elif column.role != "observation":
            is_lost = False
        severity: Severity = "error" if is_lost else "warning"
        message = f"the chunk {file} is missing, so rows {first} to {last - 1} read as zeros"
        yield Finding("lost_chunks", severity, message, index, step, column.name, last - first)
        return
