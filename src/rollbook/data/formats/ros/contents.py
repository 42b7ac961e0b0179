"""What a decoded message holds: labelled numbers, a text, or the time at which it was made."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from rollbook.core.errors import shorten, unknown_name

MAX_NUMBERS = 100_000  # in one message

# Left out of a whole message's numbers, though they can be named.
_NOT_VALUES = re.compile(r"header|stamp|timestamp|layout|time_from_start|.*covariance")
_JOINT_NAMES = ("name", "joint_names", "names")


def select(message: Any, members: Sequence[str]) -> tuple[Any, Sequence[str]]:
    """Follow `members`, names or indices, into a message.

    Returns the value there, and the names of the joints that the message lists on the way to it.
    """
    value, joints = message, _joints_of(message, ())
    for member in members:
        if isinstance(value, list) and re.fullmatch(r"-?[0-9]{1,9}", member):
            if not -len(value) <= int(member) < len(value):
                raise ValueError(f"a list of {len(value)} has no item {member}")
            value = value[int(member)]
        elif isinstance(value, dict) and member in value:
            value = value[member]
        else:
            raise unknown_name("member", member, value if isinstance(value, dict) else ())
        joints = _joints_of(value, joints)
    return value, joints


def numbers_in(value: Any, joints: Sequence[str] = ()) -> tuple[dict[str, float], bool]:
    """Flatten a value into numbers by label, such as `linear.x` or `position.elbow`.

    Also tells whether all lists were labelled by the names of joints or frames. Such a message
    may hold only some of the labels, or hold them in another order.
    """
    leaves = list(_leaves(value, "", joints, is_named=False))
    numbers = {label or "0": number for label, number, _ in leaves}
    if len(numbers) < len(leaves):
        raise ValueError("a message names one joint or frame twice")
    if len(numbers) > MAX_NUMBERS:
        raise ValueError(f"a message has more than the limit of {MAX_NUMBERS:,} numbers")
    return numbers, all(is_named for *_, is_named in leaves)


def text_in(value: Any) -> str:
    """Take a text, or the one text of a message such as `std_msgs/String`."""
    members = value.values() if isinstance(value, dict) else [value]
    if len(texts := [member for member in members if isinstance(member, str)]) != 1:
        raise ValueError(f"expected one text, found {shorten(value)}")
    return texts[0]


def stamp_of(message: Any) -> int:
    """Give the nanoseconds in a ROS message's header, or in a Foxglove message's `timestamp`."""
    found = message if isinstance(message, dict) else {}
    stamp = found.get("header", {}).get("stamp") or found.get("timestamp")
    for seconds, fraction in (("sec", "nanosec"), ("sec", "nsec"), ("seconds", "nanos")):
        if isinstance(stamp, dict) and seconds in stamp and fraction in stamp:
            if nanoseconds := int(stamp[seconds]) * 10**9 + int(stamp[fraction]):
                return nanoseconds
            break
    raise ValueError("a message has no stamp in its header; leave out clock=header")


def _leaves(
    value: Any, label: str, joints: Sequence[str], *, is_named: bool
) -> Iterator[tuple[str, float, bool]]:
    prefix = f"{label}." if label else ""
    if isinstance(value, int | float):
        yield label, value, is_named
    elif isinstance(value, dict):
        if "point_step" in value or "point_stride" in value:
            raise ValueError("it holds point clouds, which are not read; name a depth image")
        joints = _joints_of(value, joints)
        for key, member in value.items():
            if not _NOT_VALUES.fullmatch(key):
                yield from _leaves(member, prefix + key, joints, is_named=is_named)
    elif isinstance(value, list | bytes):
        names = _item_names(value[: MAX_NUMBERS + 1], joints)
        for number, item in enumerate(value[: MAX_NUMBERS + 1]):
            own = prefix + (names[number] if names else str(number))
            yield from _leaves(item, own, joints, is_named=is_named or bool(names))


def _joints_of(value: Any, inherited: Sequence[str]) -> Sequence[str]:
    for names in (value.get(key) for key in _JOINT_NAMES) if isinstance(value, dict) else ():
        if isinstance(names, list) and names and all(isinstance(name, str) for name in names):
            return names
    return inherited


def _item_names(items: Sequence[Any], joints: Sequence[str]) -> Sequence[str]:
    """Name a list's items by the message's joints, or as `/tf` names its frames."""
    if all(isinstance(item, dict) and "child_frame_id" in item for item in items):
        return [str(item["child_frame_id"]) for item in items]
    is_numbers = all(isinstance(item, int | float) for item in items)
    return joints if is_numbers and len(items) == len(joints) else ()
