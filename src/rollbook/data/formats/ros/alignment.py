"""Sample streams of messages at a fixed rate, and find where they have gaps.

Each step takes every stream's latest message at or before it. So no step sees the future, and no
value is made up by interpolation. All times are nanoseconds.
"""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from rollbook.core.episode import Array
from rollbook.data.findings import Finding

MAX_STEPS = 10**6
_SECOND = 10**9
_SLACK = 1000  # a time that has been a float of seconds may be this far off
_GAP_IN_PERIODS, _GAP_IN_STEPS = 2.5, 1.5  # a gap is longer than both
_MOST_SECONDS_CUT = 1.0  # from either end, without a warning
_LONGEST_GAP_PASSED = 1.0  # seconds; a longer one is an error
_IF_LATCHED = "if it is only sent when it changes, name it under `latched`"


def step_times(times: Mapping[str, Array], latched: Collection[str], rate: float) -> Array:
    """Give the time of each step, from when all streams have begun until the first one ends.

    `times` has each stream's sorted times. A `latched` stream is only sent when it changes, so its
    last message ends nothing.
    """
    last_to_begin = max(times, key=lambda name: times[name][0])
    first_to_end = min(
        times.keys() - set(latched) or times, key=lambda name: (times[name][-1], name)
    )
    start, end = int(times[last_to_begin][0]), int(times[first_to_end][-1])
    if end < start:
        raise ValueError(
            f"{first_to_end} ends {(start - end) / _SECOND:.3g} s before {last_to_begin} begins; "
            + _IF_LATCHED
        )
    if (count := int((end - start + _SLACK) * rate / _SECOND) + 1) > MAX_STEPS:
        raise ValueError(f"it would have {count:,} steps, over the limit of {MAX_STEPS:,}")
    return np.asarray(start + np.rint(np.arange(count) * (_SECOND / rate)).astype(np.int64))


def latest(times: Array, steps: Array) -> Array:
    """Give the index of each step's message among the sorted `times`; the first before any."""
    return np.asarray((np.searchsorted(times, steps + _SLACK, side="right") - 1).clip(min=0))


def findings_of(
    times: Mapping[str, Array], latched: Collection[str], steps: Array, rate: float, episode: int
) -> Iterator[Finding]:
    """Report gaps, streams that are slower than `rate`, and time that is cut from either end.

    `times` has each stream's sorted times, and `steps` the time of each step. A `latched` stream is
    only sent when it changes, so it has no gaps.
    """
    steady = {name: own for name, own in times.items() if name not in latched}
    for name, own in steady.items():
        yield from _gaps(name, np.unique(own), steps, rate, episode)
    if not steady:
        return
    allowed = max(_MOST_SECONDS_CUT, _GAP_IN_STEPS / rate)
    if (cut := float(steps[0] - min(own[0] for own in steady.values())) / _SECOND) > allowed:
        name = max(times, key=lambda name: times[name][0])
        text = f"{name} begins {cut:.3g} s late, and the episode begins with it"
        yield Finding("timestamps", "warning", text, episode, 0, name, cut)
    if (cut := float(max(own[-1] for own in steady.values()) - steps[-1]) / _SECOND) > allowed:
        name = min(steady, key=lambda name: steady[name][-1])
        text = f"{name} ends {cut:.3g} s early, and the episode ends with it; {_IF_LATCHED}"
        yield Finding("timestamps", "warning", text, episode, len(steps) - 1, name, cut)


def _gaps(name: str, times: Array, steps: Array, rate: float, episode: int) -> Iterator[Finding]:
    """Report one stream's longest gap, and whether it is too slow. Its `times` are distinct."""
    intervals = np.diff(times) / _SECOND
    period = float(np.median(intervals)) if len(intervals) else 0.0
    if period > _GAP_IN_STEPS / rate:
        text = f"{name} has {1 / period:.3g} messages a second, so steps at {rate:g} repeat them"
        yield Finding("timestamps", "warning", text, episode, 0, name, period)
    is_long = intervals > max(_GAP_IN_PERIODS * period, _GAP_IN_STEPS / rate)
    gaps = np.flatnonzero(is_long & (times[1:] > steps[0]) & (times[:-1] < steps[-1]))
    if not gaps.size:
        return
    worst = gaps[intervals[gaps].argmax()]
    seconds = float(intervals[worst])
    step = min(int(np.searchsorted(steps, times[worst] + _SLACK, side="right")), len(steps) - 1)
    text = f"{name} has a gap of {seconds:.3g} s, in which its last message is repeated"
    if len(gaps) > 1:
        text += f"; it is the longest of {len(gaps)}"
    if seconds > _LONGEST_GAP_PASSED:
        yield Finding("timestamps", "error", f"{text}; {_IF_LATCHED}", episode, step, name, seconds)
    else:
        yield Finding("timestamps", "warning", text, episode, step, name, seconds)
