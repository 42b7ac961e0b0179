"""What behaviour cloning learns from, and the card that describes it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rollbook.agents.bc.card import BcCard
from rollbook.agents.bc.config import BcConfig
from rollbook.core.errors import DataError, UsageError
from rollbook.core.manifest import Recipe, read_manifest
from rollbook.datasets.opening import artifact_folder, open_dataset
from rollbook.datasets.splits import splits_of
from rollbook.envs.metaworld.catalogue import MT50
from rollbook.evaluation.starts import start_fingerprint
from rollbook.rendering.config import RenderConfig


class Demonstrations(NamedTuple):
    """The numbers of the successful training episodes. Frames stay on disk."""

    paths: list[Path]
    state: Tensor  # (N, 39)
    task: Tensor  # (N,)
    action: Tensor  # (N, 4)
    card: BcCard


def read_demonstrations(paths: Sequence[Path], config: BcConfig, seed: int) -> Demonstrations:
    """Read stores or their exports. The order in which they are named changes nothing."""
    datasets = sorted(map(open_dataset, paths), key=lambda dataset: dataset.name)
    pictures = _pictures([dataset.path for dataset in datasets]) if config.pixels else {}
    states, names, actions = [], [], []
    seen_starts, instructions = defaultdict(list), defaultdict(set)
    for dataset in datasets:
        for episode, split in zip(dataset.episodes(cameras=()), splits_of(dataset, 0), strict=True):
            if episode.task not in MT50 or episode.expert_action is None:
                raise UsageError(f"{dataset.path} holds no episodes from `rollbook collect`")
            state = episode.observations["state"]
            seen_starts[episode.task].append(start_fingerprint(state[0]))
            if episode.success and split == "train":
                states.append(state[: len(episode)])
                names += [episode.task] * len(episode)
                # Under action noise, the expert's label shows the way back to the path.
                actions.append(episode.expert_action)
                instructions[episode.task].add(episode.instruction)
    if untaught := seen_starts.keys() - instructions.keys():
        raise DataError(f"{min(untaught)} has no successful episode in the split `train`")
    tasks, indices = np.unique(names, return_inverse=True)
    view = pictures.get("view")
    card = BcCard(
        config=config,
        seed=seed,
        inputs=[*view.cameras, "instruction", "state[:4]"] if view else ["state"],
        tasks=tasks.tolist(),
        instructions={task: sorted(texts) for task, texts in instructions.items()},
        seen_starts=seen_starts,
        **pictures,
    )
    columns = map(torch.from_numpy, (np.concatenate(states), indices, np.concatenate(actions)))
    state_rows, task_rows, action_rows = columns
    return Demonstrations(
        [each.path for each in datasets], state_rows, task_rows, action_rows, card
    )


def _pictures(paths: Sequence[Path]) -> dict[str, Any]:
    """Find in the lineage how the frames were drawn and stored, and refuse a mixture."""
    found: list[tuple[Path, dict[str, Any]]] = []
    for path in paths:
        folder = artifact_folder(path)
        manifest = read_manifest(folder) if folder else None
        sources: list[Recipe] = [manifest] if manifest and manifest.stage == "render" else []
        if manifest and manifest.stage == "export":
            upstream = (manifest.lineage[key] for key in manifest.upstream)
            sources = [each for each in upstream if each.stage != "validate"]
        if not manifest or not sources or any(each.stage != "render" for each in sources):
            raise UsageError(
                f"{path} is neither a store from `rollbook render` nor an RLDS export of one, "
                "so evaluation could not draw the same pictures"
            )
        quality = {"jpeg_quality": manifest.params.get("jpeg_quality")}
        found += [(path, each.params["config"] | {"layout": "hwc"} | quality) for each in sources]
    first_path, first = found[0]
    for path, other in found:
        if differing := [key for key in first if first[key] != other[key]]:
            key = differing[0]
            raise UsageError(
                f"{first_path} has {key} {first[key]} and {path} has {other[key]}; "
                "one policy needs the same pictures throughout"
            )
    return {"jpeg_quality": first.pop("jpeg_quality"), "view": RenderConfig.parse(first)}
