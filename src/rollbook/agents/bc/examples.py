"""The demonstrations as tables, from which any row's window and chunk are gathered."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rollbook.agents.bc.card import BcCard
from rollbook.agents.bc.config import Timing
from rollbook.core.episode import Array, Episode, Floats
from rollbook.core.errors import UsageError
from rollbook.core.parts import parts_of
from rollbook.data.mix import label_of

_PLACE_METRES = np.float32(0.1)  # the unit in which places are predicted


class Examples(NamedTuple):
    """Each table has a row for every observation, an episode's final one too."""

    inputs: Tensor  # (N, inputs)
    outputs: Tensor  # (N, outputs): the action, as `TaskSpaces` scales it
    origins: Tensor  # (N, outputs): what it is learnt as an offset from
    task: Tensor
    text: Tensor  # its instruction's place among the card's
    is_done: Tensor
    first: Tensor  # its episode's first row
    last: Tensor  # and its last with an action
    clouds: Tensor  # (N, points, 3 or 6), or (N, 0, 3)
    places: Tensor  # (N, 6): the object and its goal from the hand. A target, and never an input

    @classmethod
    def of(cls, episodes: Sequence[Episode], card: BcCard, *, has_numbers: bool) -> Self:
        """Lay the episodes end to end."""
        config, (inputs, outputs) = card.config, card.widths
        texts = {text: place for place, text in enumerate(card.all_instructions)}
        tables, first = [], 0
        for episode in episodes:
            spaces, rows = card.spaces[episode.task], episode.rows
            actions = spaces.outputs(labels_of(episode), outputs)
            part = config.relative_to
            tables.append(
                (
                    spaces.inputs(episode.observations, inputs)
                    if has_numbers
                    else np.zeros((rows, 0), np.float32),
                    actions.take(range(rows), axis=0, mode="clip"),
                    spaces.origin(episode.observations, part, outputs)
                    if part
                    else np.zeros((rows, outputs), np.float32),
                    np.full(rows, card.tasks.index(episode.task)),
                    np.array([texts[text] for text in episode.step_instructions]),
                    episode.terminal.astype(np.float32),
                    np.full(rows, first),
                    np.full(rows, first + len(episode) - 1),
                    cloud_of(episode.observations[card.cameras[0]], card)
                    if config.points
                    else np.zeros((rows, 0, 3), np.float32),
                    _places_of(episode) if config.vision else np.zeros((rows, 0), np.float32),
                )
            )
            first += rows
        return cls._make(
            torch.from_numpy(np.concatenate(table)) for table in zip(*tables, strict=True)
        )

    @property
    def acting(self) -> Tensor:
        """The rows that have an action."""
        return (torch.arange(len(self.last), device=self.last.device) <= self.last).nonzero()[:, 0]

    def to(self, device: torch.device) -> Self:
        """Move all tables."""
        return type(self)(*(table.to(device) for table in self))

    def window(self, rows: Tensor, timing: Timing) -> Tensor:
        """Give the rows, (B, window), that end at `rows`. Before the start, the first repeats."""
        back = torch.arange(1 - timing.window, 1, device=rows.device) * timing.stride
        return torch.maximum(rows[:, None] + back, self.first[rows, None])

    def chunk(self, rows: Tensor, timing: Timing) -> tuple[Tensor, Tensor]:
        """Give the targets from `rows` on, (B, chunk, A), and which are real. The last repeats."""
        ahead = rows[:, None] + torch.arange(timing.chunk, device=rows.device)
        last = self.last[rows, None]
        return self.outputs[torch.minimum(ahead, last)] - self.origins[rows, None], ahead <= last


def labels_of(episode: Episode) -> Floats:
    """Give the actions to imitate, (T, A)."""
    return label_of(episode).reshape(len(episode), -1).astype(np.float32, copy=False)


def _places_of(episode: Episode) -> Floats:
    """Give the offsets, (rows, 6), with NaN where the episode names no such part."""
    unknown = np.full((episode.rows, 3), np.nan, np.float32)
    parts = {k: v[:, :3].astype(np.float32) for k, v in parts_of(episode).items() if v.shape[1] > 2}
    places = (parts.get("object", unknown), parts.get("goal", parts.get("second_object", unknown)))
    offsets = np.hstack([place - parts.get("hand", unknown) for place in places])
    return np.asarray(offsets / _PLACE_METRES, np.float32)


def cloud_of(rows: Array, card: BcCard) -> Floats:
    """Take what the policy reads of clouds, (B, N, 3 or more). Each point of a map is one too."""
    config, rows = card.config.points, np.asarray(rows)
    count, width = (config.count, 6 if config.colours else 3) if config else (0, 3)
    if rows.ndim == 4 and rows.shape[1] == 3:
        rows = rows.reshape(len(rows), 3, -1).swapaxes(1, 2)
    if rows.ndim == 4:
        rows = rows.reshape(len(rows), -1, rows.shape[-1])
    if rows.ndim != 3 or rows.shape[2] < width:
        raise UsageError(
            f"the policy reads `{card.cameras[0]}` as (B, N, {width} or more), found {rows.shape}"
        )
    if not np.isfinite(rows[..., :width]).all():
        raise UsageError(f"`{card.cameras[0]}` has points that are not finite")
    return np.ascontiguousarray(rows[:, :: -(-rows.shape[1] // count), :width], np.float32)
