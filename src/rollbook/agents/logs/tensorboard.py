"""Write TensorBoard's event files.

The libraries that do so import torch or TensorFlow, which a user's training may do without.
"""

import time
from pathlib import Path
from typing import Any

from rollbook.agents.logs.log import Row
from rollbook.data.formats.rlds.messages import MANY, ONE, Field, message_classes
from rollbook.data.formats.rlds.tfrecord import write_record

# The fields that scalars need, with their numbers in TensorFlow's event.proto and summary.proto.
_MESSAGES = {
    "Value": {1: ("tag", ONE, Field.TYPE_STRING), 2: ("simple_value", ONE, Field.TYPE_FLOAT)},
    "Summary": {1: ("value", MANY, "Value")},
    "SessionLog": {1: ("status", ONE, Field.TYPE_INT32)},
    "Event": {
        1: ("wall_time", ONE, Field.TYPE_DOUBLE),
        2: ("step", ONE, Field.TYPE_INT64),
        3: ("file_version", ONE, Field.TYPE_STRING),
        5: ("summary", ONE, "Summary"),
        7: ("session_log", ONE, "SessionLog"),
    },
}
_START = 1  # the status at which TensorBoard drops an earlier try's points from this step on
_Event = message_classes(_MESSAGES, syntax="proto2")["Event"]  # which also writes a value of 0


class EventFile:
    """One try's scalars, in a new file of the run's folder."""

    def __init__(self, run: Path, first_step: int) -> None:
        run.mkdir(parents=True, exist_ok=True)
        self._path = run / f"events.out.tfevents.{time.time_ns()}"
        now, start = time.time(), {"status": _START}
        version = _Event(wall_time=now, file_version="brain.Event:2")
        self._append([version, _Event(wall_time=now, step=first_step, session_log=start)])

    def add(self, rows: list[Row]) -> None:
        """Write the figures of some steps, so that TensorBoard sees them at once."""
        events = []
        for row in rows:
            tags = (name.encode(errors="replace") for name in row.figures)
            values = zip(tags, row.figures.values(), strict=True)
            summary = {"value": [{"tag": tag, "simple_value": value} for tag, value in values]}
            events.append(_Event(wall_time=row.logged_at, step=row.step, summary=summary))
        self._append(events)

    def _append(self, events: list[Any]) -> None:
        with self._path.open("ab") as file:
            for event in events:
                payload = event.SerializeToString()
                write_record(file, len(payload), [payload])
