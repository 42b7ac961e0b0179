"""Load a checkpoint of any kind."""

from pathlib import Path

from rollbook.agents.cards import Experience, kind_of, read_card
from rollbook.agents.prepared_policy import prepared
from rollbook.core.display import note
from rollbook.core.errors import UsageError, needing_parts, shorten
from rollbook.core.policy import Policy
from rollbook.core.registry import AGENTS, resolve


def load_policy(folder: Path | str, device: str = "cpu") -> Policy:
    """Load the policy that was saved in `folder`.

    It takes observations and gives actions as its data had them before any built-in transform.

    Args:
        folder: A checkpoint of any kind but `command`.
        device: Where a built-in policy computes: `cpu`, `cuda` or `auto`.

    """
    policy = load_as_trained(folder := Path(folder), device)
    preparations = read_card(folder, Experience).preparations
    for name in sorted({name for each in preparations.values() for name in each.obstacles}):
        note(f"{folder} knows `{name}` as its training data had it, and not as it was recorded")
    return prepared(policy, preparations)


def load_as_trained(folder: Path, device: str = "cpu") -> Policy:
    """Load a policy whose observations and actions are those of its data after all transforms."""
    kind = kind_of(folder)
    if AGENTS.source_of(kind):
        policy: Policy = resolve(AGENTS.get(kind).load)(folder)
        if not all(callable(getattr(policy, method, None)) for method in ("reset", "act")):
            raise UsageError(
                f"`load` of {kind} gave {shorten(policy)}; a policy needs the methods "
                "reset(task) and act(observations)"
            )
        return policy
    with needing_parts():
        built_in: Policy = resolve(AGENTS.get(kind).load)(folder, device)
    return built_in
