"""Start a training from another's checkpoint, its base, and count what that has seen as seen."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import Field

from rollbook.agents.cards import (
    REGISTERED_CARD_FILE,
    Experience,
    agent_of,
    read_card,
    read_description,
)
from rollbook.agents.contract import Agent, Training
from rollbook.agents.steps import saved_steps
from rollbook.core.errors import RollbookError, UsageError


class _Past(Experience):
    """What the card of any kind of agent, from any version, may say of its training data."""

    instructions: dict[str, list[str]] = Field(default_factory=dict)
    seen_starts: dict[str, list[str]] = Field(default_factory=dict)
    base_instructions: list[str] = Field(default_factory=list)
    has_unknown_base: bool = False


def is_checkpoint(folder: Path) -> bool:
    """Tell whether a folder holds a card of rollbook's, and not just anybody's weights."""
    with suppress(RollbookError):
        return "seed" in read_description(folder)
    return (folder / REGISTERED_CARD_FILE).exists()


def split_base(folder: Path) -> tuple[Path, str]:
    """Take `DIR/steps/<n>` apart into the checkpoint `DIR` and `<n>`. Another folder is whole."""
    is_step = folder.name.isdecimal() and folder.parent.name == "steps"
    return (folder.parents[1], folder.name) if is_step else (folder, "")


def weights_of_base(base: Path, step: str) -> Path:
    """Give the folder to start from: one of the base's `steps`, or the one that it plays with."""
    saved = saved_steps(base)
    if not step:  # by its card alone, since its kind need not be registered here
        is_users = (base / REGISTERED_CARD_FILE).exists()
        return saved.get(read_description(base).get("step", -1), base) if is_users else base
    if int(step) not in saved:
        raise UsageError(f"init: {base} has no step {step}; it has {list(saved) or 'none'}")
    return saved[int(step)]


def check_base_folder(agent: Agent, config: Any, base: Path) -> None:
    """Refuse a folder whose weights cannot have the shapes of an agent's own."""
    if agent.weight_shapes(config) is None:
        return
    if not is_checkpoint(base):
        raise UsageError(f"{base} is no checkpoint of a {agent.kind} agent")
    theirs = agent_of(base)
    check_base(
        agent, config, theirs, theirs.config_in(base) if theirs is agent else None, str(base)
    )


def check_base(agent: Agent, config: Any, base: Agent, base_config: Any, name: str) -> None:
    """Refuse a base whose parameters give its weights other shapes than the agent's own."""
    if (ours := agent.weight_shapes(config)) is None:
        return
    if base is not agent:
        raise UsageError(
            f"{name} is of the kind {base.kind}, whose weights {agent.kind} cannot read"
        )
    check_shapes(ours, base.weight_shapes(base_config) or {}, name)


def check_shapes(ours: Mapping[str, Any], theirs: Mapping[str, Any], name: str) -> None:
    """Refuse the base `name` if it differs in any of the sizes that both state."""
    keys = [key for key in ours if key in theirs and ours[key] != theirs[key]]
    if keys:
        differences = "; ".join(
            f"{key} is {theirs[key]} there and {ours[key]} here" for key in keys
        )
        raise UsageError(f"the shapes of the weights of {name} do not fit: {differences}")


def with_past_of(base: Path | None, own: dict[str, Any]) -> dict[str, Any]:
    """Add to the fields of a card the episodes, starts and instructions that its base has seen."""
    if base is None:
        return own
    if not is_checkpoint(base):
        return own | {"has_unknown_base": True}
    past = read_card(base, _Past)
    unnamed = past.seen_starts.get("", [])  # which may be of any task
    starts = {
        task: sorted({*own["seen_starts"].get(task, ()), *past.seen_starts.get(task, ()), *unnamed})
        for task in sorted({*own["seen_starts"], *past.seen_starts})
    }
    texts = {*past.base_instructions, *(t for some in past.instructions.values() for t in some)}
    experience = _experience_of(past)
    return own | {
        "seen_starts": starts,
        "base_instructions": sorted(texts),
        "has_unknown_base": past.has_unknown_base,
        "trained_on": sorted({*own["trained_on"], *(experience.trained_on or ())}),
        "fingerprints": sorted({*own["fingerprints"], *experience.fingerprints}),
        "learnt_starts": experience.learnt_starts,
    }


def check_leaves_held_out(training: Training) -> None:
    """Refuse, before the training, to score on episodes all of which the base has learnt from."""
    from rollbook.agents.held_out import unlearnt
    from rollbook.data.opening import open_dataset
    from rollbook.data.splits import held_out

    if not (training.base and training.mix.holds_out and is_checkpoint(training.base)):
        return
    datasets = [open_dataset(path) for path in training.inputs[-len(training.mix.names) :]]
    experience = _experience_of(read_card(training.base, _Past))
    if not any(map(unlearnt, [experience] * len(datasets), datasets, held_out(datasets))):
        raise UsageError(
            "init: its base may have learnt from all of the episodes that its data holds out, so "
            "none is left to score it on; hold out others with `val`"
        )


def _experience_of(past: _Past) -> Experience:
    """Stand in for a list of episodes, which old checkpoints lack, by their first observations."""
    if past.trained_on is not None:
        return past
    return Experience(learnt_starts=sorted({s for some in past.seen_starts.values() for s in some}))
