"""Commands that train agents."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rollbook.cli.datasets import Accept
from rollbook.cli.options import (
    FieldsFlag,
    Force,
    Json,
    MaxIdleShare,
    Plugins,
    Tolerance,
    Workers,
    emit,
)
from rollbook.cli.playing import describe_error

Episodes = Annotated[
    int | None,
    Option(help="Number of each dataset's first episodes to learn from.", show_default="all"),
]
Cameras = Annotated[
    str | None, Option(help="The cameras to learn from, joined by commas.", show_default="all")
]


def train_bc(
    paths: Annotated[
        list[Path],
        Argument(help="The datasets to learn from, in any format, of one task or several."),
    ],
    *,
    out: Annotated[Path, Option(help="The checkpoint folder to write.")],
    seed: Annotated[
        int, Option(min=0, max=2**63 - 1, help="The random seed of the training run.")
    ] = 0,
    inputs: Annotated[
        str | None,
        Option(help="What the policy sees: state, pixels or points.", show_default="state"),
    ] = None,
    head: Annotated[
        str | None,
        Option(
            help="How it gives actions: l1 predicts them, and flow samples them by flow matching.",
            show_default="l1",
        ),
    ] = None,
    relative_to: Annotated[
        str | None,
        Option(
            metavar="PART",
            help="Learn actions as offsets from this part of an observation, such as state[0:2].",
        ),
    ] = None,
    average: Annotated[
        float | None,
        Option(
            help="The decay of the moving average of the weights; 0 keeps the last ones.",
            show_default="0.999 for flow, else 0",
        ),
    ] = None,
    episodes: Episodes = None,
    cameras: Cameras = None,
    observations: Annotated[
        str | None,
        Option(
            help="The fields of numbers that the policy reads, joined by commas.",
            show_default="all; for pixels, the robot's own",
        ),
    ] = None,
    steps: Annotated[
        int | None, Option(help="Number of gradient steps.", show_default="4000")
    ] = None,
    batch_size: Annotated[
        int | None,
        Option(help="Number of samples in each gradient step.", show_default="256; 32 for pixels"),
    ] = None,
    learning_rate: Annotated[
        float | None, Option(help="The peak of the learning rate's schedule.", show_default="1e-3")
    ] = None,
    width: Annotated[
        int | None, Option(help="Number of units in each layer.", show_default="256")
    ] = None,
    depth: Annotated[
        int | None, Option(help="Number of residual blocks.", show_default="3")
    ] = None,
    threads: Annotated[
        int | None, Option(help="Number of threads that torch uses.", show_default="1")
    ] = None,
    device: Annotated[
        str | None, Option(help="Where to train: auto, cpu or cuda.", show_default="auto")
    ] = None,
    select_checkpoints: Annotated[
        int | None,
        Option(
            help="Number of late checkpoints to try in the simulator. The best is kept.",
            show_default="1, the last",
        ),
    ] = None,
    select_episodes: Annotated[
        int | None,
        Option(
            help="Number of episodes of each task that a checkpoint is tried on.", show_default="5"
        ),
    ] = None,
    size: Annotated[
        str | None,
        Option(help="The size that a policy from pixels scales its frames to.", show_default="96"),
    ] = None,
    window: Annotated[
        int | None,
        Option(
            help="Number of observations that the policy sees at once.",
            show_default="2; 1 for l1 from states",
        ),
    ] = None,
    chunk: Annotated[
        int | None,
        Option(
            help="Number of actions that it predicts at once.",
            show_default="8; 1 for l1 from states",
        ),
    ] = None,
    execute: Annotated[
        int | None,
        Option(
            help="Number of those actions that it takes before it looks again.", show_default="4"
        ),
    ] = None,
    language: Annotated[
        str | None,
        Option(
            help="The sentence encoder that reads a pixel policy's instructions.",
            show_default="learned",
        ),
    ] = None,
    encoder: Annotated[
        str | None,
        Option(
            help="A pixel policy's image encoder: keypoints, or a ResNet such as resnet18.a1_in1k.",
            show_default="keypoints",
        ),
    ] = None,
    workers: Workers = 1,
    tolerance: Tolerance = None,
    max_idle_share: MaxIdleShare = None,
    accept: Accept = None,
    fields: FieldsFlag = None,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Validate data, then train one policy to imitate it. Run it again to resume."""
    from rollbook.agents.bc.config import BcConfig
    from rollbook.data.checks.config import ValidateConfig
    from rollbook.pipeline import api

    timing = {"window": window, "chunk": chunk, "execute": execute}
    sight = {
        "size": size,
        "language": language,
        "encoder": encoder,
        **(timing if inputs == "pixels" else {}),
    }
    sight = {key: value for key, value in sight.items() if value is not None}
    config = BcConfig.parse(
        {
            "inputs": inputs,
            "observations": observations,
            "threads": threads,
            "device": device,
            "select": {"checkpoints": select_checkpoints, "episodes": select_episodes},
            "points" if inputs == "points" else "pixels": sight or None,
            **({} if inputs == "pixels" else timing),
            "head": head,
            "relative_to": relative_to,
            "average": average,
            "steps": steps,
            "batch_size": batch_size,
            "learning_rate": learning_rate,
            "width": width,
            "depth": depth,
        }
    )
    checks = ValidateConfig.parse(
        {"tolerance": tolerance, "max_idle_share": max_idle_share, "accept": accept}
    )
    manifest = api.train_bc(
        paths,
        out,
        config,
        seed=seed,
        episodes=episodes,
        cameras=cameras,
        fields=fields,
        validation=checks,
        workers=workers,
        force=force,
    )
    result = {"path": str(out), "key": manifest.key, **manifest.summary}
    text = f"{out}: loss {result['loss']:.4f} on {result['samples']} samples"
    if error := result.get("held_out"):
        text += f"; {describe_error(error)}"
    emit(as_json, result, text)


def train_registered(
    kind: Annotated[str, Argument(help="The name that a plugin gave to register_agent.")],
    paths: Annotated[list[Path], Argument(help="The datasets to learn from, in any format.")],
    *,
    out: Annotated[Path, Option(help="The checkpoint folder to write.")],
    options: Annotated[
        Path | None, Option(metavar="FILE", help="A YAML or JSON file of the agent's options.")
    ] = None,
    seed: Annotated[
        int, Option(min=0, max=2**63 - 1, help="The random seed of the training run.")
    ] = 0,
    episodes: Episodes = None,
    cameras: Cameras = None,
    accept: Accept = None,
    fields: FieldsFlag = None,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Validate datasets, then train an agent of your own kind on them."""
    from rollbook.core.documents import read_yaml
    from rollbook.data.checks.config import ValidateConfig
    from rollbook.pipeline import api

    given = read_yaml(options) if options else None
    manifest = api.train_agent(
        kind,
        paths,
        out,
        given,
        seed=seed,
        episodes=episodes,
        cameras=cameras,
        fields=fields,
        validation=ValidateConfig.parse({"accept": accept}),
        force=force,
    )
    result = {"path": str(out), "key": manifest.key, **manifest.summary}
    emit(as_json, result, f"{out}: trained on {result['episodes']} episodes")


def train_dqn(
    env_id: Annotated[
        str, Argument(help="The Atari game, by its id in ale-py.")
    ] = "ALE/SpaceInvaders-v5",
    *,
    out: Annotated[Path, Option(help="The checkpoint folder to write.")],
    seed: Annotated[
        int, Option(min=0, max=2**63 - 1, help="The random seed of the training run.")
    ] = 0,
    steps: Annotated[
        int | None, Option(help="Number of actions to take, over all games.", show_default="500000")
    ] = None,
    num_envs: Annotated[
        int | None, Option(help="Number of games that are played at once.", show_default="8")
    ] = None,
    network: Annotated[
        str | None, Option(help="The Q-network: small or nature.", show_default="small")
    ] = None,
    n_step: Annotated[
        int | None,
        Option(help="Number of rewards that are summed before bootstrapping.", show_default="5"),
    ] = None,
    capacity: Annotated[
        int | None,
        Option(help="Number of steps that the experience memory holds.", show_default="200000"),
    ] = None,
    learning_starts: Annotated[
        int | None, Option(help="Number of steps before the first update.", show_default="10000")
    ] = None,
    train_every: Annotated[
        int | None, Option(help="Number of steps between updates.", show_default="8")
    ] = None,
    batch_size: Annotated[
        int | None, Option(help="Number of samples in each update.", show_default="32")
    ] = None,
    learning_rate: Annotated[
        float | None, Option(help="The learning rate of Adam.", show_default="3e-4")
    ] = None,
    sticky_actions: Annotated[
        float | None,
        Option(help="The chance that a frame repeats the action before it.", show_default="0"),
    ] = None,
    threads: Annotated[
        int | None, Option(help="Number of threads that torch uses.", show_default="1")
    ] = None,
    device: Annotated[
        str | None, Option(help="Where to train: auto, cpu or cuda.", show_default="auto")
    ] = None,
    workers: Workers = 1,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Train DQN on an Atari game. Run it again to resume."""
    from rollbook.agents.dqn.config import DqnConfig
    from rollbook.pipeline import api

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
    manifest = api.train_dqn(out, config, seed=seed, workers=workers, force=force)
    result = {"path": str(out), "key": manifest.key, **manifest.summary}
    scored = (
        "no game ended" if result["score"] is None else f"the last scored {result['score']:.0f}"
    )
    emit(as_json, result, f"{out}: {result['steps']} steps of {result['game']}; {scored}")
