"""Load a checkpoint of any kind."""

from pathlib import Path

from rollbook.agents.cards import kind_of
from rollbook.core.errors import UsageError, needing_parts, shorten
from rollbook.core.policy import Policy
from rollbook.core.registry import AGENTS, resolve


def load_policy(folder: Path | str, device: str = "cpu") -> Policy:
    """Load the policy that was saved in `folder`; a built-in one on `cpu`, `cuda` or `auto`."""
    kind = kind_of(folder := Path(folder))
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
