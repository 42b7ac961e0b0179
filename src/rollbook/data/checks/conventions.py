"""Checks that an episode keeps the rules of its format or its simulator."""

from collections.abc import Iterator

import numpy as np

from rollbook.core.episode import Array, Flags
from rollbook.data.findings import Finding

_HISTORY_TOLERANCE = 1e-5
_STEPS_COMPARED = 5  # on either side of a jump in time


def check_flags(flags: Flags, index: int) -> Iterator[Finding]:
    """Check that `is_first`, `is_last` and `is_terminal` mark the steps that RLDS says."""
    step = np.arange(len(flags.is_first))
    is_last = step == step[-1]
    faults = {
        "is_first": flags.is_first != (step == 0),
        "is_last": flags.is_last != is_last,
        "is_terminal": flags.is_terminal & ~is_last,
    }
    for name, is_wrong in faults.items():
        if is_wrong.any():
            wrong, values = int(is_wrong.argmax()), getattr(flags, name)
            place = "first" if name == "is_first" else "last"
            state = f"is {str(values[wrong]).lower()} here" if values.any() else "is never true"
            message = f"{name} {state}; in RLDS it marks the {place} step and no other"
            yield Finding("flags", "error", message, index, wrong, name)


def check_state_history(
    state: Array, present: list[int], previous: list[int], name: str, index: int
) -> Iterator[Finding]:
    """Check that the columns `previous` of each row repeat the last row's columns `present`."""
    with np.errstate(invalid="ignore"):
        gaps = np.abs(state[:-1, present] - state[1:, previous])
    wrong = np.argwhere(gaps > _HISTORY_TOLERANCE)
    if len(wrong):
        step, place = map(int, wrong[0])
        message = (
            f"{name}[{present[place]}] is {state[step, present[place]]:.4f}, and the next step "
            f"remembers it as {state[step + 1, previous[place]]:.4f}: "
            "the state was changed before it was stored"
        )
        yield Finding(
            "state_history", "error", message, index, step, name, np.nanmax(gaps), present[place]
        )


def check_timestamps(times: Array, fps: float | None, index: int) -> Iterator[Finding]:
    """Find a gap or a step back. Jitter evens out, and a lost frame shifts all later ones.

    Without `fps`, the times may be in any unit, and the usual step between them is the measure.
    """
    if not np.isfinite(times).all():
        step = int(np.isfinite(times).argmin())
        yield Finding("timestamps", "error", "timestamp is not finite", index, step, "timestamp")
        return
    gaps = np.diff(times := times.astype(float))
    if (period := 1 / fps if fps else float(np.median(gaps))) <= 0:
        return
    late = (times - times[0]) / period - np.arange(len(times))
    for step in (np.flatnonzero(np.abs(np.diff(late)) > 0.5) + 1).tolist():
        before, after = late[max(step - _STEPS_COMPARED, 0) : step], late[step:][:_STEPS_COMPARED]
        jump, shift = late[step] - late[step - 1], np.median(after) - np.median(before)
        if (abs(shift) > 0.7 and jump * shift > 0) or abs(jump) > 2 or gaps[step - 1] == 0:
            unit = " s" if fps else ""
            found, usual = (f"{gap:.4g}{unit}" for gap in (gaps[step - 1], period))
            message = f"this comes {found} after step {step - 1}, not {usual}"
            yield Finding("timestamps", "error", message, index, step, "timestamp", gaps[step - 1])
            return
