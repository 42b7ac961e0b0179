"""Load a checkpoint of any kind."""

from pathlib import Path

from rollbook.agents.cards import Experience, agent_of, read_card
from rollbook.agents.prepared_policy import prepared
from rollbook.core.display import note
from rollbook.core.errors import explain_missing_dependency
from rollbook.core.policy import Policy
from rollbook.data.remote.fetching import fetched


def load_policy(folder: Path | str, device: str = "cpu") -> Policy:
    """Load the policy that was saved in `folder`.

    It takes observations and gives actions as its data had them before any built-in transform.

    Args:
        folder: A checkpoint of any kind that needs no server, or the URL of one.
        device: Where the policy computes: `cpu`, `cuda` or `auto`.

    """
    agent = agent_of(folder := fetched(folder))
    with explain_missing_dependency():
        policy = agent.load(agent.weights_in(folder), device)
    preparations = read_card(folder, Experience).preparations
    for name in sorted({name for each in preparations.values() for name in each.obstacles}):
        note(f"{folder} knows `{name}` as its training data had it, and not as it was recorded")
    return prepared(policy, preparations)
