"""Meta-test a checkpoint, or the files of pytorch-maml-rl, and keep the results as it does."""

from pathlib import Path
from typing import Any

from rollbook.agents.cards import CARD_FILE, agent_of, read_card
from rollbook.agents.maml.config import MamlCard, MamlConfig, MetaTestConfig
from rollbook.agents.maml.reference import read_reference_config
from rollbook.artifacts.staging import replacing
from rollbook.core.errors import UsageError
from rollbook.core.places import PathLike


def meta_test(
    policy: PathLike,
    test: MetaTestConfig | None = None,
    *,
    config: PathLike | None = None,
    output: PathLike | None = None,
    workers: int = 1,
    device: str = "cpu",
) -> dict[str, Any]:
    """Adapt a policy to unseen tasks, and give its returns by inner step.

    Args:
        policy: A checkpoint of MAML, or pytorch-maml-rl's `policy.th`.
        test: Which tasks to adapt to, and how.
        config: The config of a `policy.th`. By default, the `config.json` beside it.
        output: An npz file in which to keep every episode's return.
        workers: Processes or threads to play in. The result is the same for any number.
        device: Where to compute: `cpu`, `cuda` or `auto`.

    """
    weights, described_by = _locate(Path(policy), Path(config) if config else None)
    which = test.checkpoint if test else "best"
    if described_by.name == CARD_FILE:
        if agent_of(described_by.parent).config is not MamlConfig:
            raise UsageError(f"{described_by.parent} is not a checkpoint from `train maml`")
        training = read_card(described_by.parent, MamlCard).config
        weights = agent_of(weights).weights_at(weights, which) if which != "best" else weights
    elif which != "best":
        raise UsageError(f"{weights} has no checkpoints to choose among")
    else:
        training = read_reference_config(described_by)
    if output is not None:
        _check_output(Path(output), weights, described_by)

    from rollbook.agents.checkpoints import read_weights
    from rollbook.agents.maml.meta_test import adapt
    from rollbook.agents.maml.policy import read_state_dict
    from rollbook.sim.evaluation.adaptation import score_outcome, write_results

    outcome = adapt(
        training,
        read_weights(weights) if weights.is_dir() else read_state_dict(weights),
        test or MetaTestConfig(),
        workers=workers,
        device=device,
    )
    if output is not None:
        with replacing(Path(output)) as file:
            write_results(file, outcome)
    return score_outcome(outcome)


def _locate(policy: Path, config: Path | None) -> tuple[Path, Path]:
    """Give the weights, as a checkpoint's folder or a `policy.th`, and the file that fits them."""
    if not policy.exists():
        raise UsageError(f"{policy} does not exist")
    folder = policy if policy.is_dir() else policy.parent
    is_checkpoint = (folder / CARD_FILE).exists() and (
        policy.is_dir() or policy.suffix == ".safetensors"
    )
    if is_checkpoint:
        return folder, config or folder / CARD_FILE
    return folder / "policy.th" if policy.is_dir() else policy, config or folder / "config.json"


def _check_output(output: Path, *inputs: Path) -> None:
    if output.exists() and not output.is_file():
        raise UsageError(f"{output} is not a plain file; name the npz file to write")
    for path in inputs:
        if output.resolve().is_relative_to(path.resolve()):
            raise UsageError(f"{output} would change the input {path}; write elsewhere")
    output.parent.mkdir(parents=True, exist_ok=True)
