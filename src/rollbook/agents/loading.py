"""Load a checkpoint of any kind."""

from pathlib import Path

from rollbook.agents.bc.loading import load_bc
from rollbook.agents.cards import kind_of
from rollbook.agents.dqn.policy import load_dqn
from rollbook.agents.maml.policy import load_maml
from rollbook.core.policy import Policy


def load_policy(folder: Path | str, device: str = "cpu") -> Policy:
    """Load the policy that `rollbook train` saved in `folder`, on `cpu`, `cuda` or `auto`."""
    kind = kind_of(Path(folder))
    load = load_dqn if kind == "dqn" else load_maml if kind == "maml" else load_bc
    return load(Path(folder), device)
