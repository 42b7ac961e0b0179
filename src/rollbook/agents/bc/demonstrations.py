"""What behaviour cloning learns from, and the card that describes it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rollbook.agents.bc.blocks import MIN_SCALE
from rollbook.agents.bc.card import BcCard
from rollbook.agents.bc.config import BcConfig
from rollbook.agents.bc.spaces import Spaces
from rollbook.agents.training_data import Seen, drawn_with
from rollbook.core.episode import Episode
from rollbook.core.errors import DataError, UsageError
from rollbook.core.feature import features_of
from rollbook.core.registry import TASKS
from rollbook.data.opening import open_dataset
from rollbook.data.splits import splits_of
from rollbook.rendering.config import RenderConfig
from rollbook.sim.cameras import view_of


class Demonstrations(NamedTuple):
    """The numbers of the successful training episodes. Frames stay on disk."""

    paths: list[Path]
    inputs: Tensor  # (N, inputs)
    task: Tensor  # (N,)
    outputs: Tensor  # (N, outputs)
    card: BcCard


def read_demonstrations(paths: Sequence[Path], config: BcConfig, seed: int) -> Demonstrations:
    """Read stores or their exports. The order in which they are named changes nothing."""
    datasets = sorted(map(open_dataset, paths), key=lambda dataset: dataset.name)
    seen, episodes = Seen(), []
    for dataset in datasets:
        for episode, split in zip(dataset.episodes(cameras=()), splits_of(dataset, 0), strict=True):
            if not episode.task or episode.expert_action is None:
                raise UsageError(f"{dataset.path} holds no episodes from `rollbook collect`")
            is_learnt = bool(episode.success) and split == "train"
            seen.add(episode, is_learnt=is_learnt)
            episodes += [episode] * is_learnt
    if untaught := seen.starts.keys() - seen.instructions.keys():
        raise DataError(f"{min(untaught)} has no successful episode in the split `train`")
    tasks, spaces = sorted(seen.instructions), _spaces(episodes, config)
    pictures = _pictures([each.path for each in datasets], tasks[0]) if config.pixels else {}
    view, layout = pictures.get("view"), TASKS.get(tasks[0]).layout
    robot = [f"state[:{layout.robot.stop}]"] if layout else []
    keys = dict.fromkeys(key for each in spaces.values() for key, _ in each.observations)
    card = BcCard(
        config=config,
        seed=seed,
        inputs=[*view.cameras, "instruction", *robot] if view else list(keys),
        tasks=tasks,
        instructions=seen.instructions,
        seen_starts=seen.starts,
        spaces=spaces,
        **pictures,
    )
    columns = (
        [spaces[e.task].inputs(e.observations, card.widths[0])[: len(e)] for e in episodes]
        if keys
        else [np.zeros((len(e), 0), np.float32) for e in episodes],
        [np.full(len(e), tasks.index(e.task)) for e in episodes],
        # Under action noise, the expert's label shows the way back to the path.
        [spaces[e.task].outputs(e.per_action["expert_action"], card.widths[1]) for e in episodes],
    )
    inputs, indices, outputs = (torch.from_numpy(np.concatenate(rows)) for rows in columns)
    return Demonstrations([each.path for each in datasets], inputs, indices, outputs, card)


def _spaces(episodes: Sequence[Episode], config: BcConfig) -> dict[str, Spaces]:
    """Give each task's. Tasks with the same fields share theirs."""
    kinds: dict[object, list[Episode]] = defaultdict(list)
    for episode in episodes:
        shapes = {name: each.shape for name, each in features_of(episode).items()}
        kinds[TASKS.get(episode.task).layout is not None or str(shapes)].append(episode)
    if len(kinds) > 1 and config.pixels:
        first, second, *_ = (alike[0].task for alike in kinds.values())
        raise UsageError(
            f"{first} and {second} differ in their observations or actions; "
            "a policy from pixels needs them alike"
        )
    by_task: dict[str, Spaces] = {}
    for alike in kinds.values():
        spaces = _shared_by(alike)
        if not (spaces.observations or config.pixels):
            raise UsageError(f"{alike[0].task} observes only pictures; use `inputs: pixels`")
        if len(kinds) > 1:
            rows = np.concatenate([spaces.inputs(each.observations, 0) for each in alike])
            scale = rows.std(axis=0).clip(min=MIN_SCALE)
            spaces = spaces.model_copy(
                update={"mean": rows.mean(axis=0).tolist(), "scale": scale.tolist()}
            )
        by_task |= {episode.task: spaces for episode in alike}
    return by_task


def _shared_by(episodes: Sequence[Episode]) -> Spaces:
    task = TASKS.get(episodes[0].task)
    if spaces := Spaces.of_layout(task):
        return spaces
    with closing(task.make()) as simulator:
        actions = [each.per_action["expert_action"] for each in episodes]
        return Spaces.of_data(features_of(episodes[0]), actions, is_discrete=simulator.is_discrete)


def _pictures(paths: Sequence[Path], task: str) -> Mapping[str, Any]:
    """Find how the frames were drawn and stored, and refuse a mixture."""
    found = [(path, each) for path in paths for each in drawn_with(path)]
    if undrawn := [path for path in paths if path not in dict(found)]:
        raise UsageError(
            f"{undrawn[0]} is neither a store from `rollbook render` nor an RLDS export of one, "
            "so evaluation could not draw the same pictures"
        )
    first_path, first = found[0]
    for path, other in found:
        if key := next((key for key in first if first[key] != other[key]), None):
            raise UsageError(
                f"{first_path} has {key} {first[key]} and {path} has {other[key]}; "
                "one policy needs the same pictures throughout"
            )
    with closing(TASKS.get(task).make()) as simulator:
        quality = first.pop("jpeg_quality")
        return {"jpeg_quality": quality, "view": view_of(simulator, RenderConfig.parse(first))}
