"""Start a cloned policy from another's weights."""

from collections.abc import Mapping
from pathlib import Path

import torch

from rollbook.agents.bc.card import BcCard
from rollbook.agents.bc.config import LEARNED
from rollbook.agents.bc.language import vocabulary_of
from rollbook.agents.bc.spaces import TaskSpaces
from rollbook.agents.cards import read_card
from rollbook.agents.checkpoints import check_fits, read_weights
from rollbook.core.errors import UsageError


def spaces_after(base: Path, own: Mapping[str, TaskSpaces]) -> dict[str, TaskSpaces]:
    """Scale each task's inputs and actions as the base did, so that its weights keep their meaning.

    The range of actions only grows, where the new data leaves it. The base's own tasks stay in,
    since the widest of them has set the network's size.
    """
    theirs = read_card(base, BcCard).spaces
    spaces = dict(theirs)
    for task, wanted in own.items():
        candidates = [*([theirs[task]] if task in theirs else []), *theirs.values()]
        found = next((each for each in candidates if _layout(each) == _layout(wanted)), None)
        if found is None:
            raise UsageError(
                f"init: the shapes of the base's weights do not fit: it {_described(candidates[0])}"
                f", and a policy for {task or 'this data'} {_described(wanted)}"
            )
        low, high = map(min, found.low, wanted.low), map(max, found.high, wanted.high)
        spaces[task] = found.model_copy(update={"low": list(low), "high": list(high)})
    return spaces


def start_from(base: Path, network: torch.nn.Module, card: BcCard) -> None:
    """Give a new network the base's weights and normalisation, matched by task and by word.

    A new task starts as the mean of the base's tasks, and a new word without any effect.
    """
    theirs, weights, own = read_card(base, BcCard), read_weights(base), network.state_dict()
    vision = card.config.vision
    if vision is None:
        for name in (name for name in own if name.startswith("stack.films.")):
            by_task = dict(zip(theirs.tasks, weights[name], strict=True))
            weights[name] = torch.stack([by_task.get(t, weights[name].mean(0)) for t in card.tasks])
    else:
        weights["text_probe"] = own["text_probe"]
    if vision and vision.language == LEARNED and (words := vocabulary_of(card.all_instructions)):
        columns = weights["text.0.weight"].T
        by_word = dict(zip(vocabulary_of(theirs.all_instructions), columns, strict=False))
        unknown = torch.zeros_like(columns[0])
        weights["text.0.weight"] = torch.stack([by_word.get(w, unknown) for w in words], dim=1)
    elif vision and vision.language == LEARNED:
        weights["text.0.weight"] = own["text.0.weight"]
    check_fits(weights, own)
    network.load_state_dict(weights)


def _layout(spaces: TaskSpaces) -> object:
    return spaces.observations, spaces.differences, len(spaces.low)


def _described(spaces: TaskSpaces) -> str:
    read = ", ".join(f"`{name}` ({width})" for name, width in spaces.observations) or "no numbers"
    return f"reads {read} and gives actions of {len(spaces.low)}"
