"""Commands that train and score agents."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rollbook.cli.options import Force, Json, MaxIdleShare, Tolerance, Workers, emit


def train_bc(
    paths: Annotated[list[Path], Argument(help="Stores to learn from, of one task or several.")],
    *,
    out: Annotated[Path, Option(help="The checkpoint folder to write.")],
    seed: Annotated[int, Option(min=0, max=2**63 - 1, help="Fixes the training run.")] = 0,
    steps: Annotated[int | None, Option(help="Gradient steps.", show_default="4000")] = None,
    batch_size: Annotated[int | None, Option(help="Samples a step.", show_default="256")] = None,
    learning_rate: Annotated[float | None, Option(help="The peak.", show_default="1e-3")] = None,
    width: Annotated[int | None, Option(help="Units a layer.", show_default="256")] = None,
    depth: Annotated[int | None, Option(help="Residual blocks.", show_default="3")] = None,
    tolerance: Tolerance = None,
    max_idle_share: MaxIdleShare = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Validate stores, then clone their experts with one policy on states."""
    from rollbook.agents.bc.config import BcConfig
    from rollbook.pipeline import standalone
    from rollbook.validation.config import ValidateConfig

    config = BcConfig.parse(
        {
            "steps": steps,
            "batch_size": batch_size,
            "learning_rate": learning_rate,
            "width": width,
            "depth": depth,
        }
    )
    checks = ValidateConfig.parse({"tolerance": tolerance, "max_idle_share": max_idle_share})
    manifest = standalone.train_bc(paths, out, config, seed=seed, validation=checks, force=force)
    result = {"path": str(out), "key": manifest.key, **manifest.summary}
    emit(as_json, result, f"{out}: loss {result['loss']:.4f} on {result['samples']} samples")


def evaluate(
    checkpoint: Annotated[Path, Argument(help="A folder that `train` wrote.")],
    *,
    episodes: Annotated[int | None, Option(help="Starts a task.", show_default="50")] = None,
    seed: Annotated[int | None, Option(help="Fixes the test starts.", show_default="0")] = None,
    out: Annotated[Path | None, Option(help="Keep the scores and a row an episode here.")] = None,
    workers: Workers = 1,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Score a policy in closed loop, on unseen starts."""
    from rollbook.evaluation.config import EvaluateConfig
    from rollbook.pipeline import standalone

    config = EvaluateConfig.parse({"episodes": episodes, "seed": seed})
    scores = standalone.evaluate(checkpoint, config, out=out, workers=workers, force=force)
    lines = [f"{'task':<29}{'success':>8}  {'95% interval':<17}{'episodes':>9}"]
    for name, row in {**scores["tasks"], "all": scores}.items():
        interval = f"{row['ci_low']:.1%} to {row['ci_high']:.1%}"
        lines.append(f"{name:<29}{row['success']:>8.1%}  {interval:<17}{row['episodes']:>9}")
    emit(as_json, scores, "\n".join(lines))
