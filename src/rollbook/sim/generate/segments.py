"""Cut a demonstration into segments, each relative to one object.

Each time that the hand handles an object, there is a segment that reaches for it, and one that
takes it to its destination. If it is a tool, a segment for the object that it moves lies between.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rollbook.core.episode import Array
from rollbook.core.errors import UsageError, unknown_name
from rollbook.core.task import HAND
from rollbook.sim.generate.config import WORLD, split_segment
from rollbook.sim.generate.demonstrations import Track

# All lengths are in metres.
_LEVER = 0.05  # that count as much as a turn by one radian
_STILL = 3e-4  # an object's motion in a step
_BEGUN, _MOVED = 0.004, 0.015  # how far it has gone when its motion begins, and for that to count
_SETTLING = 20  # the first steps, in which objects may drop onto the table
_PAUSE = 3  # steps that do not end a motion
_WITHIN_REACH = 0.15  # of the hand, where contacts are not known
_NEAR = 0.2  # from an object to its destination
_STAYS = 0.06  # across the table, for an object that is only lifted or turned
_CLEAR = 0.07  # that the hand withdraws before the next segment
_LOOKING_BACK = 4  # rows at the end of a motion in which contacts show its destination


class Segment(NamedTuple):
    """The steps `start:stop` of a demonstration."""

    reference: str  # the object that they move with, or `WORLD`
    start: int
    stop: int
    arrives: int  # the step from which the hand must be where it was from the reference
    carried: str | None = None  # the object that the hand has as they begin


class _Motion(NamedTuple):
    start: int
    stop: int
    name: str


def find_segments(track: Track) -> list[Segment]:
    """Cut a demonstration by its objects' motion and contacts."""
    end, handlings = len(track.actions), _handlings(track)
    if not handlings:  # the hand itself goes somewhere
        last = track.hand[-1]
        names = sorted(track.bodies, key=lambda n: _distance(track.bodies[n][-1].position, last))
        return [Segment(next(iter(names), WORLD), 0, end, end)]
    segments: list[Segment] = []
    for number, motions in enumerate(handlings):
        start, carried = segments[-1].stop if segments else 0, None
        for motion in motions:
            if motion.start > start:
                segments.append(Segment(motion.name, start, motion.start, motion.start, carried))
            start, carried = max(start, motion.start), motions[0].name
        done = min(max(motion.stop for motion in motions), end)
        is_last = number == len(handlings) - 1
        stop = end if is_last else _withdrawn(track, done, handlings[number + 1][0].start)
        destination = _destination(track, motions[-1], {motion.name for motion in motions})
        if segments and segments[-1].reference == destination and segments[-1].stop == start:
            segments[-1] = segments[-1]._replace(stop=stop)
        elif stop > start:
            segments.append(Segment(destination, start, stop, max(done, start + 1), carried))
    return segments


def named_segments(track: Track, named: Sequence[str]) -> list[Segment]:
    """Cut a demonstration as the user says. Without any ends, those that are found are kept."""
    references, ends = zip(*map(split_segment, named), strict=True)
    for name in references:
        if name not in (known := [*track.bodies, WORLD]):
            raise UsageError(f"segments: {unknown_name('object', name, known)}")
    found = find_segments(track)
    if len(found) == len(named) and all(end is None for end in ends):
        return [each._replace(reference=name) for each, name in zip(found, references, strict=True)]
    segments: list[Segment] = []
    for number, (name, end) in enumerate(zip(references, ends, strict=True), 1):
        start, length = segments[-1].stop if segments else 0, len(track.actions)
        stop = length if number == len(named) else _step_of(track, name, end or "moved", start)
        if stop is None or not start < stop <= length - (len(named) - number):
            raise UsageError(
                f"segments: number {number}, {named[number - 1]}, starts at step {start} and has "
                f"no end `{end or 'moved'}` in the {length - start} steps that are left"
            )
        within = next(each for each in found if each.start <= start < each.stop)
        arrivals = [each.arrives for each in found if start < each.arrives <= stop]
        carried = within.carried or (within.reference if start >= within.arrives else None)
        segments.append(Segment(name, start, stop, max(arrivals, default=stop), carried))
    return segments


def _step_of(track: Track, name: str, end: str | int, start: int) -> int | None:
    """Find the first step after `start` at which the object moves, or the fingers have arrived."""
    if isinstance(end, int):
        return end
    if end == "moved":
        motions = _motions(track, name) if name in track.bodies else ()
        return next((motion.start for motion in motions if motion.start > start), None)
    fingers = track.fingers[start:] * (1 if end == "opened" else -1)
    span = np.ptp(track.fingers)
    has_gone = fingers - np.minimum.accumulate(fingers) > 0.2 * span
    has_arrived = has_gone[:-1] & (np.diff(fingers) < 0.02 * span)
    return start + int(has_arrived.argmax()) if has_arrived.any() else None


def _handlings(track: Track) -> list[list[_Motion]]:
    """Group the motions that the hand causes: that of the object in it, then a tool's work."""
    groups: list[list[_Motion]] = []
    for motion in sorted(each for name in track.bodies for each in _motions(track, name)):
        last = groups[-1] if groups else []
        names = [each.name for each in last]
        is_meanwhile = bool(last) and motion.start <= max(each.stop for each in last)
        if motion.name in names and (is_meanwhile or _is_by_hand(track, motion)):
            place = names.index(motion.name)
            last[place] = last[place]._replace(stop=motion.stop)
        elif is_meanwhile:
            if track.bodies[names[0]][0].is_free:  # and no drawer that takes its content along
                last.append(motion)
        elif _is_by_hand(track, motion):
            groups.append([motion])
    for group in groups:  # what a load merely jostles as it is put down needs no segment
        group[1:] = [each for each in group[1:] if _travel(track, each) > 2 * _MOVED]
    return groups


def _motions(track: Track, name: str) -> Iterator[_Motion]:
    bodies = track.bodies[name]
    poses = np.array(
        [[*body.position, *(body.rotation.ravel() * _LEVER / 2**0.5)] for body in bodies]
    )
    is_moving = np.linalg.norm(np.diff(poses, axis=0), axis=1) > _STILL
    for step, body in enumerate(bodies[: min(_SETTLING, len(is_moving))]):
        is_near = _distance(body.position, track.hand[step]) < _WITHIN_REACH / 2
        is_moving[step] &= is_near if body.touches is None else HAND in body.touches
    steps = np.flatnonzero(is_moving)
    for run in np.split(steps, np.flatnonzero(np.diff(steps) > _PAUSE) + 1) if steps.size else ():
        gone = np.linalg.norm(poses[run[0] : run[-1] + 2] - poses[run[0]], axis=1)
        if gone.max() > _MOVED:
            yield _Motion(int(run[0] + (gone > _BEGUN).argmax() - 1), int(run[-1] + 1), name)


def _is_by_hand(track: Track, motion: _Motion) -> bool:
    bodies = track.bodies[motion.name][max(motion.start - 1, 0) : motion.stop + 1]
    if bodies[0].touches is not None:
        return any(HAND in (body.touches or ()) for body in bodies)
    hands = track.hand[max(motion.start - 1, 0) : motion.stop + 1]
    distances = map(_distance, hands, (body.position for body in bodies))
    return not motion.name.endswith("goal") and min(distances) < _WITHIN_REACH


def _destination(track: Track, motion: _Motion, moved: set[str]) -> str:
    """Name what an object is taken to: a goal that it nears, what it lands on, or what is near."""
    own = track.bodies[motion.name]
    first, last = own[motion.start], own[motion.stop]
    if not first.is_free:
        return motion.name
    ending = own[max(motion.stop - _LOOKING_BACK, motion.start) : motion.stop + _LOOKING_BACK]
    touched = {name for body in ending for name in body.touches or ()} - set(first.touches or ())
    candidates = []
    for name in track.bodies.keys() - moved:
        there, is_goal = track.bodies[name][motion.stop].position, name.endswith("goal")
        before, after = (_distance(b.position, there, flat=not is_goal) for b in (first, last))
        is_approached = after < (before - _BEGUN if is_goal else min(_NEAR, 0.6 * before))
        if is_approached or name in touched:
            candidates.append((not is_goal or after > _NEAR, name not in touched, after, name))
    if candidates:
        return min(candidates)[-1]
    return motion.name if _distance(first.position, last.position, flat=True) < _STAYS else WORLD


def _withdrawn(track: Track, done: int, next_motion: int) -> int:
    """Give the step at which the hand is clear of what it has put down."""
    latest = (done + next_motion) // 2
    is_clear = np.linalg.norm(track.hand[done:latest] - track.hand[done], axis=1) > _CLEAR
    return done + int(is_clear.argmax()) if is_clear.any() else latest


def _travel(track: Track, motion: _Motion) -> float:
    bodies = track.bodies[motion.name]
    return _distance(bodies[motion.start].position, bodies[motion.stop].position)


def _distance(first: Array, second: Array, *, flat: bool = False) -> float:
    return float(np.linalg.norm((first - second)[: 2 if flat else 3]))
