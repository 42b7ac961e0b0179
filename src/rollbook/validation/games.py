"""Prove a recorded game by playing it again from its seed and actions."""

from collections.abc import Iterator

import numpy as np

from rollbook.core.episode import Episode, Frames
from rollbook.core.errors import DataError
from rollbook.envs.atari.config import AtariConfig
from rollbook.envs.atari.environment import play_again
from rollbook.validation.findings import Finding


def check_game(
    episode: Episode, screens: Frames, index: int, game: AtariConfig
) -> Iterator[Finding]:
    """Find the first step and field that differ. The emulator is exact, so nothing may."""
    rewards = episode.per_action["reward"]
    try:
        for step, moment in enumerate(play_again(game, episode.seed or 0, episode.action[:, 0])):
            is_over = step == len(episode) and not episode.truncated
            agrees = {
                "ram": np.array_equal(moment.ram, episode.observations["ram"][step]),
                "screen": np.array_equal(moment.screen, screens[step]),
                "reward": step == 0 or np.float32(moment.reward) == rewards[step - 1],
                "truncated": moment.is_over == is_over,
            }
            for field in (field for field, is_same in agrees.items() if not is_same):
                message = f"{field} differs from what playing the game again gives"
                yield Finding(
                    "resimulation", "error", message, index, step - (field == "reward"), field
                )
                return
    except DataError as error:
        yield Finding("resimulation", "error", str(error), index)
