"""The record stage: a trained agent's games as a store."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.agents.cards import read_card
from rollbook.agents.dqn.config import DqnCard, RecordConfig
from rollbook.agents.dqn.policy import load_dqn
from rollbook.core.episode import Episode
from rollbook.core.seeding import Purpose
from rollbook.envs.atari.environment import play_again
from rollbook.evaluation.config import EvaluateConfig
from rollbook.evaluation.games import play_games
from rollbook.store.layout import GAME_CAMERA, LAYOUT_NAMES
from rollbook.store.writer import StoreWriter


def record(out: Path, checkpoint: Path, *, config: RecordConfig) -> dict[str, Any]:
    """Write games on seeds apart from the test's to the store `out`, and return its counts."""
    env = read_card(checkpoint, DqnCard).config.env
    singly = EvaluateConfig(batch_size=1, **config.model_dump(exclude={"max_steps"}))
    policy, writer = partial(load_dqn, checkpoint), StoreWriter(out)
    for game in play_games(policy, env, singly, Purpose.DATA, config.max_steps):
        rams, rewards = [], []
        for step, moment in enumerate(play_again(env, game.seed, game.actions)):
            writer.add_frames(GAME_CAMERA, moment.screen[None], final=step == len(game.actions))
            rams.append(moment.ram)
            rewards.append(moment.reward)
        episode = Episode(
            observations={"ram": np.array(rams)},
            action=game.actions[:, None].astype(np.float32),
            reward=np.array(rewards[1:], np.float32),
            truncated=not moment.is_over,
            seed=game.seed,
            instruction=f"Play {env.env_id.removeprefix('ALE/').removesuffix('-v5')}",
        )
        writer.add(episode)
    writer.finish(
        {
            "env_name": env.env_id,
            "game": env.model_dump(mode="json"),
            "seed_base": config.seed,
            "cameras": {GAME_CAMERA: {"index": 0}},
            "image_layout": LAYOUT_NAMES["chw"],
        }
    )
    return {"task": env.env_id, "episodes": writer.episodes, "steps": writer.steps}
