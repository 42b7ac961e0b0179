"""Find the datasets that a pattern such as `recordings/day*` stands for, here or at a URL."""

import glob
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from rollbook.core.errors import UsageError
from rollbook.core.places import outside_input
from rollbook.data.fields import DataPath, Described, FieldsLike, fields_of
from rollbook.data.remote.address import (
    WILDCARD,
    address_of,
    is_pattern,
    shown,
    split_local_pattern,
    split_pattern,
)
from rollbook.data.remote.fetching import Copy, check_finished, copy_of

MAX_MATCHES = 10_000
_ENDING = re.compile(r"(?<=.)(\.zarr|\.hdf5|\.h5|\.mcap)?(\.zip)?$")


def expanded(
    paths: Iterable[DataPath],
    fields: FieldsLike = None,
    needed: Callable[[Collection[str]], Collection[str]] = list,
) -> list[DataPath]:
    """Put each pattern's datasets in its place. They carry `fields`, and their origins.

    `needed` is as for `copy_of`.
    """
    found: list[DataPath] = []
    for path in paths:
        stated = fields_of(path, fields)
        if is_pattern(path):
            members = matches(path, copy_of(path, needed=needed)).items()
            found += [Described(p, stated.with_origin(o)) for o, p in members]
        else:
            found.append(Described(Path(path), stated) if stated else path)
    return found


def matches(pattern: DataPath, copy: Copy) -> Mapping[str, Path]:
    """Give a pattern's datasets by their origins, `day9` before `day10`.

    An origin is the parts of a path that the pattern leaves open, without a file's ending.

    Args:
        pattern: A path or a URL with wildcards.
        copy: What `copy_of` gives for it.

    """
    address = address_of(pattern)
    if address and address.scheme != "file":
        root, parts = copy.path, split_pattern(address.path)[1]
    else:
        folder, parts = split_local_pattern(copy.path)
        root = outside_input(folder)
    if copy.missing_bytes is None:
        names = glob.glob("/".join(parts), root_dir=root)  # noqa: PTH207 - it skips hidden files
    else:
        names = list({"/".join(name.split("/")[: len(parts)]) for name in copy.names})
    if not names:
        raise UsageError(f"nothing matches {shown(pattern)}")
    if len(names) > MAX_MATCHES:
        raise UsageError(f"{shown(pattern)} has {len(names)} matches; the limit is {MAX_MATCHES}")
    found: dict[str, Path] = {}
    for name in sorted(names, key=_counting_order):
        open_parts = (a for a, b in zip(name.split("/"), parts, strict=True) if WILDCARD.search(b))
        origin = _ENDING.sub("", "/".join(open_parts), count=1)
        if found.setdefault(origin, root / name) != root / name:
            raise UsageError(
                f"{found[origin]} and {root / name} would both have the origin {origin}; "
                "narrow the pattern"
            )
        check_finished(root / name)
    return found


def _counting_order(name: str) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name
