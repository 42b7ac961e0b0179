"""Recognise an episode by its numbers.

The digests ignore the names and order of fields, the width of floats, the final observation and
all pictures, since formats and renderers change those.
"""

import hashlib
from collections.abc import Iterable

import numpy as np

from rollbook.core.episode import Array, Episode
from rollbook.core.feature import non_camera_observations

_LENGTH = 16  # hex digits
# In a generated episode's metadata: the identities of its demonstrations, with spaces between.
GENERATED_FROM = "generated_from"


def content_digest(episode: Episode) -> str:
    """Hash an episode's actions, and the observations that come from no camera or else its seed."""
    observed = sorted(
        _bytes_of(rows[: len(episode)]) for rows in non_camera_observations(episode).values()
    )
    return _digest([_bytes_of(episode.action), *(observed or [str(episode.seed).encode()])])


def identity_of(episode: Episode) -> str:
    """Give the identity that an episode carries, or else the one that it would be given."""
    return episode.provenance.identity if episode.provenance else content_digest(episode)


def parents_of(episode: Episode) -> list[str]:
    """Give the identities of the demonstrations that an episode was generated from, if it was."""
    parents = episode.metadata.get(GENERATED_FROM)
    return parents.split() if isinstance(parents, str) else []


def fingerprints_of(episode: Episode) -> set[str]:
    """Give digests of which a copy shares one, even if it has lost its provenance and some fields.

    That is the case for what other programs and earlier versions of rollbook wrote. Each digest
    covers the actions and one more thing, since different episodes can have equal actions.
    """
    actions = _bytes_of(episode.action)
    observed = [rows[: len(episode)] for rows in non_camera_observations(episode).values()]
    # A constant such as a goal, or a single column such as a clock, does not tell episodes apart.
    telling = [rows for rows in observed if rows[:1].size > 1 and (rows != rows[:1]).any()]
    return {content_digest(episode), *(_digest([actions, _bytes_of(rows)]) for rows in telling)}


def signs_of(episode: Episode) -> set[str]:
    """Give an episode's identity and fingerprints. Episodes that share any have one origin."""
    return {identity_of(episode), *fingerprints_of(episode)}


def _bytes_of(rows: Array) -> bytes:
    if rows.dtype.kind not in "biuf":
        return repr(rows.tolist()).encode()
    with np.errstate(over="ignore", invalid="ignore"):
        return hashlib.sha256(rows.astype("<f4").tobytes()).digest()


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"|".join(parts)).hexdigest()[:_LENGTH]
