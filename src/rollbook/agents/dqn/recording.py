"""The record stage: a trained agent's games as a store."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.agents.cards import read_card
from rollbook.agents.dqn.config import DqnCard, RecordConfig
from rollbook.agents.dqn.policy import load_dqn
from rollbook.core.episode import Episode
from rollbook.core.games import SCREEN
from rollbook.core.registry import GAMES
from rollbook.core.seeding import Purpose
from rollbook.data.store.layout import LAYOUT_NAMES, REWARD, schema_attribute
from rollbook.data.store.writer import StoreWriter
from rollbook.sim.evaluation.config import EvaluateConfig
from rollbook.sim.evaluation.evaluate import Evaluation, play
from rollbook.sim.rollout import retrace


def record(out: Path, checkpoint: Path, *, config: RecordConfig) -> dict[str, Any]:
    """Write games on seeds apart from the test's to the store `out`, and return its counts."""
    env = read_card(checkpoint, DqnCard).config.env
    singly = EvaluateConfig(batch_size=1, **config.model_dump(exclude={"max_steps"}))
    policy, writer = partial(load_dqn, checkpoint), StoreWriter(out)
    simulator = GAMES.get(env.env_id).raw(env)
    for game in play(policy, Evaluation.of_game(env, singly, Purpose.DATA, config.max_steps)):
        rams, rewards = [], []
        for step, outcome in enumerate(retrace(simulator, game.seed, game.actions)):
            writer.add_frames(
                SCREEN, outcome.observation[SCREEN][None], final=step == len(game.actions)
            )
            rams.append(outcome.observation["ram"])
            rewards.append(outcome.reward)
        episode = Episode(
            observations={"ram": np.array(rams)},
            action=game.actions,
            reward=np.array(rewards[1:], np.float32),
            truncated=outcome.truncated or not outcome.is_over,
            seed=game.seed,
            instruction=f"Play {env.env_id.removeprefix('ALE/').removesuffix('-v5')}",
        )
        writer.add(episode)
    writer.finish(
        {
            "env_name": env.env_id,
            "game": env.model_dump(mode="json"),
            "fps": simulator.fps,
            **schema_attribute({**simulator.features, "reward": REWARD}),
            "seed_base": config.seed,
            "cameras": {SCREEN: {"index": 0}},
            "image_layout": LAYOUT_NAMES["chw"],
        }
    )
    return {"task": env.env_id, "episodes": writer.episodes, "steps": writer.steps}
