"""Commands that train and score agents."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rollbook.cli.meta import Families, describe_steps
from rollbook.cli.options import Force, Json, MaxIdleShare, Tolerance, Workers, emit

Epsilon = Annotated[
    float | None, Option(help="Games: the chance of a random action.", show_default="0.01")
]


def train_bc(
    paths: Annotated[list[Path], Argument(help="Stores or RLDS exports, of one task or several.")],
    *,
    out: Annotated[Path, Option(help="The checkpoint folder to write.")],
    seed: Annotated[int, Option(min=0, max=2**63 - 1, help="Fixes the training run.")] = 0,
    inputs: Annotated[str | None, Option(help="state or pixels.", show_default="state")] = None,
    steps: Annotated[int | None, Option(help="Gradient steps.", show_default="4000")] = None,
    batch_size: Annotated[
        int | None, Option(help="Samples a step.", show_default="256; 32 for pixels")
    ] = None,
    learning_rate: Annotated[float | None, Option(help="The peak.", show_default="1e-3")] = None,
    width: Annotated[int | None, Option(help="Units a layer.", show_default="256")] = None,
    depth: Annotated[int | None, Option(help="Residual blocks.", show_default="3")] = None,
    threads: Annotated[int | None, Option(help="Of torch.", show_default="1")] = None,
    device: Annotated[str | None, Option(help="auto, cpu or cuda.", show_default="auto")] = None,
    select_checkpoints: Annotated[
        int | None, Option(help="Checkpoints to choose among.", show_default="1, the last")
    ] = None,
    select_episodes: Annotated[
        int | None, Option(help="Starts a task for that choice.", show_default="5")
    ] = None,
    size: Annotated[str | None, Option(help="Pixels: the image size.", show_default="96")] = None,
    window: Annotated[int | None, Option(help="Pixels: frames seen.", show_default="2")] = None,
    chunk: Annotated[int | None, Option(help="Pixels: actions given.", show_default="8")] = None,
    execute: Annotated[int | None, Option(help="Pixels: actions taken.", show_default="4")] = None,
    language: Annotated[
        str | None, Option(help="Pixels: a sentence encoder.", show_default="learned")
    ] = None,
    workers: Workers = 1,
    tolerance: Tolerance = None,
    max_idle_share: MaxIdleShare = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Validate data, then clone its experts with one policy. Run it again to resume."""
    from rollbook.agents.bc.config import BcConfig
    from rollbook.pipeline import standalone_agents
    from rollbook.validation.config import ValidateConfig

    pixels = {
        "size": size,
        "window": window,
        "chunk": chunk,
        "execute": execute,
        "language": language,
    }
    config = BcConfig.parse(
        {
            "inputs": inputs,
            "threads": threads,
            "device": device,
            "select": {"checkpoints": select_checkpoints, "episodes": select_episodes},
            "pixels": pixels if any(value is not None for value in pixels.values()) else None,
            "steps": steps,
            "batch_size": batch_size,
            "learning_rate": learning_rate,
            "width": width,
            "depth": depth,
        }
    )
    checks = ValidateConfig.parse({"tolerance": tolerance, "max_idle_share": max_idle_share})
    manifest = standalone_agents.train_bc(
        paths, out, config, seed=seed, validation=checks, workers=workers, force=force
    )
    result = {"path": str(out), "key": manifest.key, **manifest.summary}
    emit(as_json, result, f"{out}: loss {result['loss']:.4f} on {result['samples']} samples")


def train_dqn(
    env_id: Annotated[str, Argument(help="An ALE game.")] = "ALE/SpaceInvaders-v5",
    *,
    out: Annotated[Path, Option(help="The checkpoint folder to write.")],
    seed: Annotated[int, Option(min=0, max=2**63 - 1, help="Fixes the training run.")] = 0,
    steps: Annotated[int | None, Option(help="Over all games.", show_default="500000")] = None,
    num_envs: Annotated[int | None, Option(help="Games at once.", show_default="8")] = None,
    network: Annotated[str | None, Option(help="small or nature.", show_default="small")] = None,
    n_step: Annotated[int | None, Option(help="Steps a return.", show_default="5")] = None,
    capacity: Annotated[int | None, Option(help="Steps remembered.", show_default="200000")] = None,
    learning_starts: Annotated[
        int | None, Option(help="Steps before the first update.", show_default="10000")
    ] = None,
    train_every: Annotated[int | None, Option(help="Steps an update.", show_default="8")] = None,
    batch_size: Annotated[int | None, Option(help="Samples an update.", show_default="32")] = None,
    learning_rate: Annotated[float | None, Option(help="Of Adam.", show_default="3e-4")] = None,
    sticky_actions: Annotated[
        float | None, Option(help="The chance that an action sticks.", show_default="0")
    ] = None,
    threads: Annotated[int | None, Option(help="Of torch.", show_default="1")] = None,
    device: Annotated[str | None, Option(help="auto, cpu or cuda.", show_default="auto")] = None,
    workers: Workers = 1,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Train DQN on an Atari game. Run it again to resume."""
    from rollbook.agents.dqn.config import DqnConfig
    from rollbook.pipeline import standalone_agents

    config = DqnConfig.parse(
        {
            "env": {"env_id": env_id, "sticky_actions": sticky_actions},
            "steps": steps,
            "num_envs": num_envs,
            "network": network,
            "n_step": n_step,
            "capacity": capacity,
            "learning_starts": learning_starts,
            "train_every": train_every,
            "batch_size": batch_size,
            "learning_rate": learning_rate,
            "threads": threads,
            "device": device,
        }
    )
    manifest = standalone_agents.train_dqn(out, config, seed=seed, workers=workers, force=force)
    result = {"path": str(out), "key": manifest.key, **manifest.summary}
    scored = (
        "no game ended" if result["score"] is None else f"the last scored {result['score']:.0f}"
    )
    emit(as_json, result, f"{out}: {result['steps']} steps of {result['game']}; {scored}")


def record(
    checkpoint: Annotated[Path, Argument(help="A folder that `train dqn` wrote.")],
    *,
    out: Annotated[Path, Option(help="The store to write.")],
    episodes: Annotated[int | None, Option(help="Games to keep.", show_default="2")] = None,
    seed: Annotated[int | None, Option(help="Fixes the games.", show_default="0")] = None,
    epsilon: Epsilon = None,
    max_steps: Annotated[int | None, Option(help="Of a game.", show_default="2000")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Keep a DQN agent's games as a dataset."""
    from rollbook.agents.dqn.config import RecordConfig
    from rollbook.pipeline import standalone_agents

    options = {"episodes": episodes, "seed": seed, "epsilon": epsilon, "max_steps": max_steps}
    manifest = standalone_agents.record(checkpoint, out, RecordConfig.parse(options), force=force)
    result = {"path": str(out), "key": manifest.key, **manifest.summary}
    emit(as_json, result, f"{out}: {result['episodes']} games, {result['steps']} steps")


def evaluate(
    checkpoint: Annotated[Path, Argument(help="A folder that `train` wrote.")],
    *,
    episodes: Annotated[
        int | None, Option(help="Starts a task; MAML: tasks.", show_default="50")
    ] = None,
    seed: Annotated[int | None, Option(help="Fixes the test starts.", show_default="0")] = None,
    out: Annotated[Path | None, Option(help="Keep a row an episode, and videos, here.")] = None,
    videos: Annotated[
        int | None, Option(help="Of successes and of failures, a task.", show_default="1")
    ] = None,
    batch_size: Annotated[
        int | None, Option(help="Episodes played side by side.", show_default="5")
    ] = None,
    backend: Annotated[
        str | None, Option(help="Pixels: cpu or mujoco.", show_default="as in training")
    ] = None,
    wordings: Annotated[
        str | None, Option(help="Pixels: seen or held_out.", show_default="seen")
    ] = None,
    instructions: Annotated[
        Path | None, Option(help="A JSON file of held-out wordings.", show_default="built in")
    ] = None,
    epsilon: Epsilon = None,
    families: Families = None,
    workers: Workers = 1,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Score a policy in closed loop, on unseen starts."""
    from rollbook.evaluation.config import EvaluateConfig
    from rollbook.pipeline import standalone_agents

    config = EvaluateConfig.parse(
        {
            "episodes": episodes,
            "seed": seed,
            "videos": videos,
            "batch_size": batch_size,
            "backend": backend,
            "wordings": wordings,
            "epsilon": epsilon,
        }
    )
    scores = standalone_agents.evaluate(
        checkpoint,
        config,
        instructions=instructions,
        families=families,
        out=out,
        workers=workers,
        force=force,
    )
    if "family" in scores:
        emit(as_json, scores, describe_steps(scores))
        return
    if "return" in scores:
        text = "{return:.1f} over {episodes} games (95%: {ci_low:.1f} to {ci_high:.1f})"
        emit(as_json, scores, text.format(**scores))
        return
    lines = [f"{'task':<29}{'success':>8}  {'95% interval':<17}{'episodes':>9}"]
    tiers = scores["tiers"] if len(scores["tiers"]) > 1 else {}
    for name, row in {**scores["tasks"], **tiers, "all": scores}.items():
        interval = f"{row['ci_low']:.1%} to {row['ci_high']:.1%}"
        lines.append(f"{name:<29}{row['success']:>8.1%}  {interval:<17}{row['episodes']:>9}")
    emit(as_json, scores, "\n".join(lines))
