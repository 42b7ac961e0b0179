"""What behaviour cloning learns from, and the card that describes it."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rollbook.agents.bc.blocks import MIN_SCALE
from rollbook.agents.bc.cameras import clouds_in, pictures_of
from rollbook.agents.bc.card import BcCard
from rollbook.agents.bc.config import PART, BcConfig
from rollbook.agents.bc.examples import Examples, labels_of
from rollbook.agents.bc.finetuning import spaces_after
from rollbook.agents.bc.spaces import TaskSpaces, columns_of_parts
from rollbook.agents.finetuning import with_past_of
from rollbook.agents.training_data import Seen, check_playable
from rollbook.core.episode import Array, Episode
from rollbook.core.errors import DataError, UsageError, unknown_name
from rollbook.core.feature import Feature, Features, features_of, non_camera_observations, observed
from rollbook.core.identity import content_digest
from rollbook.core.names import Aliased, plain_name
from rollbook.core.parts import observation_features, robot_observations
from rollbook.core.registry import TASKS
from rollbook.data.fields import DataPath
from rollbook.data.mix import DataMix, MixComponent, is_demonstration
from rollbook.data.splits import splits_of


class Demonstrations(NamedTuple):
    """The numbers of the episodes to imitate. Frames stay on disk."""

    components: list[MixComponent]
    episodes: list[list[int]]  # by their indices in each whole dataset
    examples: Examples
    starts: list[list[int]]  # each episode's first row in `examples`
    sizes: Array  # each dataset's rows with an action
    chances: Array | None  # each dataset's chance of being drawn, if they have weights
    card: BcCard


def read_demonstrations(
    paths: Sequence[DataPath], mix: DataMix, config: BcConfig, seed: int, base: Path | None = None
) -> Demonstrations:
    """Read datasets of any format. The order in which they are named changes nothing.

    With a `base`, which the training starts from, inputs and actions are scaled as they were there.
    """
    components = sorted(mix.of(paths), key=lambda component: _by_content(component, config))
    seen = Seen(components)
    chosen = [_to_imitate(component, config, seen) for component in components]
    episodes = [episode for some in chosen for episode in some.values()]
    described = with_past_of(base, seen.for_card)
    reads_parts = not config.observations and all(map(_keeps_its_tasks_shapes, episodes))
    spaces = _spaces(episodes, config, reads_parts=reads_parts)
    if any(preparation.changes_actions for preparation in described["preparations"].values()):
        spaces = _with_range_of_data(spaces, episodes)
    cameras, pictures = pictures_of(components, config) if config.vision else ([], {})
    numbers = list(dict.fromkeys(key for own in spaces.values() for key, _ in own.observations))
    columns = columns_of_parts(_state_with_parts(episodes[0])) if reads_parts else {}
    if cameras and not config.observations:
        numbers = (
            [f"state[:{columns['robot']}]"] if columns else [n for n in numbers if n != "state"]
        )
    card = BcCard(
        config=config,
        seed=seed,
        inputs=[*cameras, "instruction", *numbers] if cameras else numbers,
        spaces=spaces_after(base, spaces) if base else spaces,
        state_columns=columns,
        **described,
        **pictures,
    )
    _keep_what_it_reads(card)
    if not mix.holds_out:
        check_playable(card.preparations)
        _check_added_fields(card)
    examples = Examples.of(episodes, card, has_numbers=bool(numbers))
    rows = accumulate((episode.rows for episode in episodes), initial=0)
    starts = [list(islice(rows, len(some))) for some in chosen]
    sizes = np.array([sum(map(len, some.values())) for some in chosen])
    weights = np.array([component.weight for component in components], float)
    chances = weights / weights.sum() if mix.weights else None
    return Demonstrations(components, [*map(list, chosen)], examples, starts, sizes, chances, card)


def _by_content(component: MixComponent, config: BcConfig) -> tuple[object, ...]:
    """Give a key to sort datasets by, which follows from neither their paths nor their order."""
    digest = hashlib.sha256()
    for episode in component.lazy_episodes(cameras=()):
        digest.update(f"{content_digest(episode)} {episode.instruction}".encode())
    if config.pixels:  # looks differ in nothing else
        for camera in component.cameras:
            digest.update(component.frames(0, camera, 0, 1).tobytes())
    return plain_name(component.lazy_episode(0, ()).task), digest.hexdigest(), component.weight or 0


def _to_imitate(component: MixComponent, config: BcConfig, seen: Seen) -> dict[int, Episode]:
    if "action" not in component.features:
        raise UsageError(f"{component.path} has no actions to imitate; name them with `fields`")
    found = {
        component.indices[index]: _without_unread_pictures(seen.learn(component, index), config)
        for index, split in enumerate(splits_of(component, 0))
        if split == "train" and is_demonstration(component.lazy_episode(index, cameras=()))
    }
    if not found:
        raise DataError(f"{component.path} has no successful episode in the split `train`")
    return found


def _keep_what_it_reads(card: BcCard) -> None:
    """Forget what users' transforms did to fields that the policy does not read."""
    parts = (*card.inputs, card.config.relative_to or "")
    read = {
        "action",
        *(name for part in parts for name, *_ in re.findall(PART, part)),
        *card.inputs,
    }
    for preparation in card.preparations.values():
        preparation.obstacles = {k: why for k, why in preparation.obstacles.items() if k in read}
        preparation.added = {k: maker for k, maker in preparation.added.items() if k in read}


def _check_added_fields(card: BcCard) -> None:
    """Refuse to read a field that a user's transform made, and that the simulator does not give."""
    for task, preparation in card.preparations.items():
        if not (preparation.added and TASKS.find(task)):
            continue
        with closing(TASKS.get(task).make()) as simulator:
            given = {*simulator.features, *simulator.cameras}
        for name, transform in preparation.added.items():
            if preparation.original_name(name) not in given:
                raise UsageError(
                    f"the agent would read `{name}`, which the transform {transform} added and "
                    f"{task} does not observe; let it, or name other `observations`"
                )


def _with_range_of_data(
    spaces: Mapping[str, TaskSpaces], episodes: Sequence[Episode]
) -> dict[str, TaskSpaces]:
    """Replace the tasks' bounds, which summed or relative actions leave, by the data's range."""
    fitted = {}
    for task, own in spaces.items():
        labels = np.concatenate([labels_of(e) for e in episodes if spaces[e.task] == own])
        bounds = {"low": labels.min(axis=0).tolist(), "high": labels.max(axis=0).tolist()}
        fitted[task] = own.model_copy(update=bounds)
    return fitted


def _without_unread_pictures(episode: Episode, config: BcConfig) -> Episode:
    """Drop depth and the like to save memory, unless the policy reads it."""
    kept = {
        *non_camera_observations(episode),
        *(config.observations or ()),
        *clouds_in(features_of(episode))[: bool(config.points)],
    }
    kept |= {name for name, *_ in re.findall(PART, config.relative_to or "")}
    return replace(
        episode,
        observations=Aliased(
            {k: np.asarray(v) for k, v in episode.observations.items() if k in kept}
        ),
    )


def _state_with_parts(episode: Episode) -> Feature | None:
    """Describe the episode's `state`, if that names the parts which a policy can make use of."""
    state = observation_features(episode).get("state")
    return state if columns_of_parts(state) else None


def _keeps_its_tasks_shapes(episode: Episode) -> bool:
    """Tell whether no transform has reshaped the state or action of a task that names parts."""
    task = TASKS.find(episode.task)
    if task is None or not columns_of_parts(task.features.get("state")):
        return True
    action = task.features.get("action")
    fits_action = action is None or episode.action.shape[1:] == action.shape
    return fits_action and _state_with_parts(episode) is not None


def _spaces(
    episodes: Sequence[Episode], config: BcConfig, *, reads_parts: bool
) -> dict[str, TaskSpaces]:
    """Give each task's inputs and outputs. Tasks with the same fields share theirs."""
    kinds: dict[str, list[Episode]] = defaultdict(list)
    kind_of: dict[str, str] = {}
    for episode in episodes:
        shapes = {
            name: feature.shape for name, feature in sorted(_features_read(episode, config).items())
        }
        state = _state_with_parts(episode) if reads_parts else None
        fields = f"the state {state} with {columns_of_parts(state)}" if state else shapes
        kind = f"{fields} and actions of {episode.action.shape[1:]}"
        if kind_of.setdefault(episode.task, kind) != kind:
            raise UsageError(
                f"the episodes of {episode.task or 'no named task'} have {kind_of[episode.task]}, "
                f"and others {kind}; name the `observations` that all have"
            )
        kinds[kind].append(episode)
    if len(kinds) > 1 and config.vision:
        first, second, *_ = (alike[0].task for alike in kinds.values())
        raise UsageError(
            f"{first} and {second} differ in their observations or actions; "
            f"a policy from {config.inputs} needs them alike"
        )
    by_task: dict[str, TaskSpaces] = {}
    for alike in kinds.values():
        spaces = _shared_spaces(alike, config, reads_parts=reads_parts)
        if not (spaces.observations or config.vision):
            raise UsageError(
                f"{alike[0].task or 'the data'} observes only pictures; use `inputs: pixels`"
            )
        if len(kinds) > 1:
            rows = np.concatenate([spaces.inputs(episode.observations, 0) for episode in alike])
            scale = rows.std(axis=0).clip(min=MIN_SCALE)
            spaces = spaces.model_copy(
                update={"mean": rows.mean(axis=0).tolist(), "scale": scale.tolist()}
            )
        by_task |= {episode.task: spaces for episode in alike}
    return by_task


def _shared_spaces(
    episodes: Sequence[Episode], config: BcConfig, *, reads_parts: bool
) -> TaskSpaces:
    """Give the spaces of episodes with the same fields, by the parts of `state` if it has any."""
    first, task = episodes[0], TASKS.find(episodes[0].task)
    state = _state_with_parts(first) if reads_parts else None
    action = task.features.get("action") if task else None
    if (
        state
        and action
        and action.low
        and action.high
        and np.isfinite(action.low + action.high).all()
    ):
        return TaskSpaces.of_parts(state, action.low, action.high)
    labels = [*map(labels_of, episodes)]
    spaces = TaskSpaces.of_data(
        _features_read(first, config), labels, is_discrete=_is_discrete(first)
    )
    if state is None:
        return spaces
    by_parts = TaskSpaces.of_parts(state, spaces.low, spaces.high)
    return by_parts.model_copy(update={"is_discrete": spaces.is_discrete})


def _features_read(episode: Episode, config: BcConfig) -> Features:
    found = observed(features_of(episode))
    if config.observations is None and config.vision:
        return {name: found[name] for name in robot_observations(found) if name != "state"}
    if config.observations is None:
        return {name: field for name, field in found.items() if not field.is_drawn}
    if unknown := set(config.observations) - found.keys():
        raise UsageError(f"observations: {unknown_name('observation', min(unknown), found)}")
    return {name: found[name] for name in config.observations}


def _is_discrete(episode: Episode) -> bool:
    if (task := TASKS.find(episode.task)) is None:
        return episode.action.dtype.kind != "f"
    with closing(task.make()) as simulator:
        return simulator.is_discrete
