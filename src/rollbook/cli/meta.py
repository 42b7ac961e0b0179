"""Commands that meta-train and meta-test."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rollbook.cli.options import Force, Json, Workers, emit
from rollbook.core.machine import usable_cpus

Families = Annotated[
    Path | None, Option(help="A Python file of yours that registers families with gymnasium.")
]


def train_maml(
    family: Annotated[
        str | None,
        Argument(
            help="The family of tasks: navigation, bandit, cheetah_direction, cheetah_velocity, "
            "ML1, ML10, ML45 or your own.",
            show_default="navigation",
        ),
    ] = None,
    *,
    out: Annotated[Path, Option(help="The checkpoint folder to write.")],
    config: Annotated[
        Path | None, Option(help="A config of pytorch-maml-rl, which the other flags change.")
    ] = None,
    seed: Annotated[
        int, Option(min=0, max=2**63 - 1, help="The random seed of the training run.")
    ] = 0,
    task: Annotated[
        str | None, Option(help="The Meta-World task of the family ML1.", show_default="reach-v3")
    ] = None,
    horizon: Annotated[
        int | None, Option(help="Number of steps in an episode.", show_default="the family's")
    ] = None,
    iterations: Annotated[
        int | None, Option(help="Number of TRPO steps.", show_default="200")
    ] = None,
    meta_batch_size: Annotated[
        int | None, Option(help="Number of tasks in each iteration.", show_default="20")
    ] = None,
    episodes: Annotated[
        int | None, Option(help="Number of episodes for each adaptation step.", show_default="20")
    ] = None,
    inner_steps: Annotated[
        int | None,
        Option(
            help="Number of adaptation steps; 0 trains without meta-learning.", show_default="1"
        ),
    ] = None,
    inner_rate: Annotated[
        float | None, Option(help="The learning rate of adaptation.", show_default="0.1")
    ] = None,
    first_order: Annotated[
        bool, Option("--first-order", help="Leave out the second derivatives.")
    ] = False,
    hidden_sizes: Annotated[
        str | None, Option(help="The widths of the policy's hidden layers.", show_default="64,64")
    ] = None,
    nonlinearity: Annotated[
        str | None,
        Option(help="The policy's activation function: tanh or relu.", show_default="tanh"),
    ] = None,
    device: Annotated[
        str | None, Option(help="Where to train: auto, cpu or cuda.", show_default="cpu")
    ] = None,
    families: Families = None,
    workers: Workers = 1,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Meta-train a policy with MAML-TRPO. Run it again to resume."""
    from rollbook.agents.maml.config import MamlConfig
    from rollbook.agents.maml.reference import read_reference_config
    from rollbook.pipeline import api

    base = read_reference_config(config).model_dump() if config else {"env": {}}
    env = {"family": family} if family else base["env"]
    flags = {
        "env": env | _given({"horizon": horizon, "options": {"task": task} if task else None}),
        "iterations": iterations,
        "meta_batch_size": meta_batch_size,
        "episodes": episodes,
        "inner_steps": inner_steps,
        "inner_rate": inner_rate,
        "first_order": first_order or None,
        "hidden_sizes": hidden_sizes,
        "nonlinearity": nonlinearity,
        "device": device,
    }
    manifest = api.train_maml(
        out,
        MamlConfig.parse(base | _given(flags)),
        seed=seed,
        families=families,
        workers=workers,
        force=force,
    )
    result = {"path": str(out), "key": manifest.key, **manifest.summary}
    text = "the last tasks returned {return_before:.2f} before adapting, {return_after:.2f} after"
    emit(as_json, result, f"{out}: {text.format(**result)}")


def meta_test(
    *,
    config: Annotated[
        Path | None,
        Option(
            help="The config.json that pytorch-maml-rl saved with the policy.",
            show_default="beside the policy",
        ),
    ] = None,
    policy: Annotated[
        Path, Option(help="pytorch-maml-rl's policy.th, or a folder from `train maml`.")
    ] = Path("output/policy.th"),
    seed: Annotated[int, Option(help="The random seed of the tasks and their episodes.")] = 0,
    num_batches: Annotated[int, Option(min=1, max=10_000, help="Number of batches of tasks.")] = 10,
    meta_batch_size: Annotated[int, Option(help="Number of tasks in each batch.")] = 40,
    num_workers: Annotated[
        int | None,
        Option(
            min=0,
            max=256,
            help="Number of workers. The result is the same for any number.",
            show_default="all, up to 8",
        ),
    ] = None,
    output: Annotated[Path, Option(help="The npz file to write.")] = Path("output/results.npz"),
    use_cuda: Annotated[bool, Option("--use-cuda", help="Use a GPU if there is one.")] = False,
    inner_steps: Annotated[
        int | None, Option(help="Number of adaptation steps.", show_default="as in training")
    ] = None,
    inner_rate: Annotated[
        float | None, Option(help="The learning rate of adaptation.", show_default="as in training")
    ] = None,
    later_rate: Annotated[
        float | None,
        Option(
            help="The learning rate of adaptation steps after the first.", show_default="the same"
        ),
    ] = None,
    episodes: Annotated[
        int | None,
        Option(help="Number of episodes for each adaptation step.", show_default="as in training"),
    ] = None,
    split: Annotated[
        str, Option(help="Which of Meta-World's tasks to adapt to: test or train.")
    ] = "test",
    families: Families = None,
    as_json: Json = False,
) -> None:
    """Adapt a meta-trained policy to unseen tasks."""
    from rollbook.agents.maml import policy_files
    from rollbook.agents.maml.config import MetaTestConfig

    test = MetaTestConfig.parse(
        {
            "batches": num_batches,
            "meta_batch_size": meta_batch_size,
            "seed": seed,
            "split": split,
            "episodes": episodes,
            "inner_steps": inner_steps,
            "inner_rate": inner_rate,
            "later_rate": later_rate,
        }
    )
    if use_cuda:
        from rollbook.agents.compute import choose_device

        print(f"running on {choose_device('auto')}", file=sys.stderr)
    scores = policy_files.meta_test(
        policy,
        test,
        config=config,
        output=output,
        families=families,
        workers=min(usable_cpus(), 8) if num_workers is None else max(num_workers, 1),
        device="auto" if use_cuda else "cpu",
    )
    emit(as_json, scores | {"path": str(output)}, f"{describe_steps(scores)}\nwrote {output}")


def describe_steps(scores: Mapping[str, Any]) -> str:
    """Lay out a meta-test's scores as a table."""
    from rollbook.sim.evaluation.intervals import interval_text

    def with_interval(row: Mapping[str, Any]) -> str:
        return f"{row['return']:9.2f} ({interval_text(row, '.2f')})"

    lines = [f"{scores['task_count']} tasks of {scores['family']}, with 95% intervals"]
    lines.append(f"{'steps':>5}{'return':>9}{'gain':>34}")
    for step, row in scores["steps"].items():
        gain = with_interval(row["gain"]) if int(step) else ""
        solved = f"{row['solved']:.1%} solved" if "solved" in row else ""
        lines.append(f"{step:>5}{with_interval(row):<34}{gain:<34}{solved}".rstrip())
    return "\n".join(lines)


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
