"""Commands that score, record, serve and compare policies."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rollbook.cli.meta import Families, describe_steps
from rollbook.cli.options import (
    FieldsFlag,
    Force,
    Json,
    Plugins,
    Workers,
    emit,
)
from rollbook.core.errors import UsageError, unknown_name

Epsilon = Annotated[
    float | None,
    Option(help="The chance of a random action in an Atari game.", show_default="0.01"),
]
Player = Annotated[
    str,
    Argument(
        metavar="CHECKPOINT",
        help="A folder that `train` wrote, or a policy server as ws://HOST:PORT.",
    ),
]
Execute = Annotated[
    int | None,
    Option(
        help="Number of a chunk's actions to play before the policy is asked again.",
        show_default="all",
    ),
]
Cameras = Annotated[
    str | None,
    Option(
        help="The cameras that the policy is shown, joined by commas.",
        show_default="as in training",
    ),
]
Size = Annotated[
    str | None, Option(help="The size of those cameras' pictures.", show_default="256")
]
Map = Annotated[
    list[str] | None,
    Option(
        "--map",
        metavar="OURS=THEIRS",
        help="A field's key in the server's messages: state=observation/state. May be repeated.",
    ),
]
Wait = Annotated[
    float | None, Option(help="Seconds to wait for a server to start.", show_default="60")
]
Timeout = Annotated[
    float | None, Option(help="Seconds to wait for each answer of a server.", show_default="60")
]
Serve = Annotated[
    str | None,
    Option(
        metavar="COMMAND",
        help="The shell command that serves an agent of kind `command`, with {out} and {port}.",
    ),
]


def record(
    checkpoint: Player,
    *,
    out: Annotated[Path, Option(help="The store to write.")],
    episodes: Annotated[
        int | None, Option(help="Number of episodes to keep.", show_default="2")
    ] = None,
    seed: Annotated[
        int | None, Option(help="The random seed of the starts.", show_default="0")
    ] = None,
    epsilon: Epsilon = None,
    max_steps: Annotated[
        int | None,
        Option(
            help="Number of steps after which an episode is cut off.", show_default="2000 in a game"
        ),
    ] = None,
    task: Annotated[
        str | None,
        Option("--task", "--tasks", help="The task to play.", show_default="the one it trained on"),
    ] = None,
    execute: Execute = None,
    cameras: Cameras = None,
    size: Size = None,
    mapping: Map = None,
    wait: Wait = None,
    timeout: Timeout = None,
    serve: Serve = None,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Keep a policy's episodes as a dataset, labelled with the expert's actions."""
    from rollbook.agents.dqn.config import RecordConfig
    from rollbook.agents.remote.config import ServerConfig
    from rollbook.pipeline import playing
    from rollbook.sim.evaluation.config import EvaluateConfig

    options = {"episodes": episodes, "seed": seed, "epsilon": epsilon, "max_steps": max_steps}
    manifest = playing.record(
        checkpoint,
        out,
        RecordConfig.parse(options),
        task=task,
        played_as=EvaluateConfig.parse({"execute": execute, "render": _view(cameras, size)}),
        server=ServerConfig.parse({"map": mapping, "wait": wait, "timeout": timeout}),
        serve=serve,
        force=force,
    )
    result = {"path": str(out), "key": manifest.key, **manifest.summary}
    emit(as_json, result, f"{out}: {result['episodes']} episodes, {result['steps']} steps")


def evaluate(
    checkpoint: Player,
    *,
    tasks: Annotated[
        str | None,
        Option(
            help="The tasks to score it on, joined by commas.", show_default="those it trained on"
        ),
    ] = None,
    episodes: Annotated[
        int | None,
        Option(
            help="Number of episodes of each task. For MAML, the number of tasks.",
            show_default="50",
        ),
    ] = None,
    seed: Annotated[
        int | None, Option(help="The random seed of the test episodes' starts.", show_default="0")
    ] = None,
    out: Annotated[
        Path | None, Option(help="A folder in which to keep a table of the episodes, and videos.")
    ] = None,
    videos: Annotated[
        int | None,
        Option(
            help="Number of successes, and of failures, to film for each task.", show_default="1"
        ),
    ] = None,
    batch_size: Annotated[
        int | None,
        Option(help="Number of episodes that are played side by side.", show_default="5"),
    ] = None,
    device: Annotated[
        str | None,
        Option(help="Where a built-in policy computes: auto, cpu or cuda.", show_default="cpu"),
    ] = None,
    backend: Annotated[
        str | None,
        Option(
            help="The renderer that draws a policy's frames: cpu or mujoco.",
            show_default="as in training",
        ),
    ] = None,
    instruction_set: Annotated[
        str | None,
        Option(
            "--instruction-set",
            "--wordings",
            help="The instructions that a policy from pixels is told: seen or held_out.",
            show_default="seen",
        ),
    ] = None,
    instructions: Annotated[
        Path | None,
        Option(help="A JSON file of held-out instructions.", show_default="the tasks' own"),
    ] = None,
    data: Annotated[
        list[Path] | None,
        Option(
            metavar="PATH",
            help="Score a checkpoint by its error on this dataset's episodes, leaving out any that "
            "it learnt from. For a server, name its training data, whose initial states the "
            "evaluation then avoids. May be repeated.",
        ),
    ] = None,
    fields: FieldsFlag = None,
    execute: Execute = None,
    cameras: Cameras = None,
    size: Size = None,
    mapping: Map = None,
    wait: Wait = None,
    timeout: Timeout = None,
    serve: Serve = None,
    epsilon: Epsilon = None,
    families: Families = None,
    workers: Workers = 1,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Score a policy in closed loop, on unseen starts."""
    from rollbook.agents.remote.config import ServerConfig
    from rollbook.pipeline import playing
    from rollbook.sim.evaluation.config import EvaluateConfig
    from rollbook.sim.evaluation.intervals import interval_text

    config = EvaluateConfig.parse(
        {
            "episodes": episodes,
            "seed": seed,
            "videos": videos,
            "batch_size": batch_size,
            "backend": backend,
            "device": device,
            "instruction_set": instruction_set,
            "epsilon": epsilon,
            "execute": execute,
            "render": _view(cameras, size),
        }
    )
    scores = playing.evaluate(
        checkpoint,
        config,
        tasks=tasks,
        instructions=instructions,
        families=families,
        data=data or (),
        fields=fields,
        server=ServerConfig.parse({"map": mapping, "wait": wait, "timeout": timeout}),
        serve=serve,
        out=out,
        workers=workers,
        force=force,
    )
    if "family" in scores:
        emit(as_json, scores, describe_steps(scores))
        return
    if "error" in scores:
        emit(as_json, scores, describe_error(scores))
        return
    if "return" in scores:
        text = f"{scores['return']:.1f} over {scores['episodes']} games"
        emit(as_json, scores, f"{text} (95%: {interval_text(scores, '.1f')})")
        return
    lines = [f"{'task':<29}{'success':>8}  {'95% interval':<17}{'episodes':>9}"]
    tiers = scores["tiers"] if len(scores["tiers"]) > 1 else {}
    for name, row in {**scores["tasks"], **tiers, "all": scores}.items():
        interval = f"{row['ci_low']:.1%} to {row['ci_high']:.1%}"
        lines.append(f"{name:<29}{row['success']:>8.1%}  {interval:<17}{row['episodes']:>9}")
    emit(as_json, scores, "\n".join(lines))


def serve(
    checkpoint: Annotated[Path, Argument(help="A folder that `train` wrote.")],
    *,
    port: Annotated[
        int, Option(min=0, max=65535, help="The port to listen on; 0 for any free one.")
    ] = 8000,
    host: Annotated[
        str,
        Option(
            help="The address to listen on. Off loopback anybody can use the policy, unless "
            "ROLLBOOK_API_KEY is set."
        ),
    ] = "127.0.0.1",
    task: Annotated[
        str | None,
        Option(
            help="The task to act on.", show_default="the one that a message or its prompt names"
        ),
    ] = None,
    mapping: Map = None,
    device: Annotated[
        str, Option(help="Where a built-in policy computes: auto, cpu or cuda.")
    ] = "cpu",
    max_connections: Annotated[
        int, Option(min=1, help="Connections that may be open at once.")
    ] = 256,
    plugins: Plugins = None,
) -> None:
    """Serve a policy over openpi's websocket protocol."""
    from rollbook.agents.remote import server
    from rollbook.agents.remote.config import ServerConfig
    from rollbook.pipeline import untraced

    if device not in (devices := ("auto", "cpu", "cuda")):
        raise unknown_name("device", device, devices)
    untraced.check_playable(checkpoint)
    server.serve(
        checkpoint,
        port,
        host,
        task=task,
        config=ServerConfig.parse({"map": mapping}),
        device=device,
        max_connections=max_connections,
    )


def compare(
    first: Annotated[
        Path, Argument(help="An evaluation, or a folder with one for each training seed.")
    ],
    second: Annotated[Path, Argument(help="The same of the baseline, which is subtracted.")],
    *,
    table: Annotated[
        str, Option("--format", help="How to print the table: markdown or latex.")
    ] = "markdown",
    out: Annotated[
        Path | None, Option(help="A folder for a page, and the tables as CSV, Markdown and LaTeX.")
    ] = None,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Give the difference between two evaluations, paired by start, with its 95% interval."""
    from rollbook.core.staging import staged
    from rollbook.reports import comparison, score_tables

    if table not in (layouts := {"markdown": score_tables.markdown, "latex": score_tables.latex}):
        raise unknown_name("format", table, layouts)
    result = comparison.compare(first, second)
    entries = [
        {"agent": result[side]["path"], "label": "", "values": {}, "seeds": result[side]["seeds"]}
        for side in ("first", "second")
    ]
    rows = [
        entry | {"scores": result[side]}
        for entry, side in zip(entries, ("first", "second"), strict=True)
    ]
    cells = score_tables.by_task(rows)
    cells[0].append("Difference")
    for row, group in zip(cells[1:], [*score_tables.groups_in(rows), ("all", "all")], strict=True):
        row.append(score_tables.spelt(score_tables.part(result, *group), result["metric"]))
    if out:
        from rollbook.reports.comparison_page import write_comparison_page

        runs = (run for each in (first, second) for run in comparison.evaluations_in(each))
        with staged(out, force=force) as folder:
            write_comparison_page(
                folder, *runs, group="", name="", entries=entries, baseline=str(second), places={}
            )
    emit(as_json, result, layouts[table](cells).rstrip())


def describe_error(scores: Mapping[str, Any]) -> str:
    """Put an error on held-out episodes into words."""
    from rollbook.sim.evaluation.intervals import interval_text

    return (
        f"error {scores['error']:.4g} on {scores['episodes']} held-out episodes "
        f"(95%: {interval_text(scores, '.4g')}); "
        f"their mean action has {scores['error_of_mean']:.4g}"
    )


def _view(cameras: str | None, size: str | None) -> dict[str, Any] | None:
    if size and not cameras:
        raise UsageError("--size needs --cameras")
    return {"cameras": cameras, "size": size} if cameras else None
