"""Commands that score, record, serve and compare policies."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import rollbook
from rollbook.cli.flags import Flags
from rollbook.cli.options import (
    FieldsFlag,
    Force,
    Json,
    Plugins,
    PluginsOrFamilies,
    Workers,
    emit,
    emit_built,
)
from rollbook.cli.scores import describe_scores
from rollbook.core.errors import unknown_name
from rollbook.core.machine import usable_cpus

if TYPE_CHECKING:
    from rollbook.agents.maml.config import MetaTestConfig
    from rollbook.agents.remote.config import ServerConfig
    from rollbook.sim.evaluation.config import EvaluateConfig, RecordConfig

Player = Annotated[
    str,
    Argument(
        metavar="CHECKPOINT",
        help="A folder that `train` wrote, or a policy server as ws://HOST:PORT.",
    ),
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
    task: Annotated[
        str | None, Option(help="The task to play.", show_default="the one it trained on")
    ] = None,
    config: Annotated["RecordConfig", Flags()],
    played_as: Annotated["EvaluateConfig", Flags(only=("execute", "device", "cameras", "size"))],
    server: Annotated["ServerConfig", Flags()],
    serve: Serve = None,
    force: Force = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Keep a policy's episodes as a dataset, labelled with the expert's actions."""
    manifest = rollbook.record(
        checkpoint,
        out,
        config,
        task=task,
        played_as=played_as,
        server=server,
        serve=serve,
        force=force,
    )
    text = "{episodes} episodes, {steps} steps".format(**manifest.summary)
    emit_built(as_json, out, manifest, text)


def evaluate(
    checkpoint: Player,
    *,
    tasks: Annotated[
        str | None,
        Option(
            help="The tasks to score it on, joined by commas.", show_default="those it trained on"
        ),
    ] = None,
    out: Annotated[
        Path | None, Option(help="A folder in which to keep a table of the episodes, and videos.")
    ] = None,
    config: Annotated["EvaluateConfig", Flags()],
    instructions: Annotated[
        Path | None,
        Option(help="A JSON file of held-out instructions.", show_default="the tasks' own"),
    ] = None,
    data: Annotated[
        list[Path] | None,
        Option(
            help="Score a checkpoint by its action error on this dataset, leaving out the episodes "
            "that it learnt from. For a server, exclude this dataset's initial states from the "
            "evaluation. May be repeated.",
        ),
    ] = None,
    held_out: Annotated[
        bool,
        Option("--held-out", help="Use only the episodes of --data that a training holds out."),
    ] = False,
    fields: FieldsFlag = None,
    server: Annotated["ServerConfig", Flags()],
    serve: Serve = None,
    workers: Workers = 1,
    force: Force = False,
    plugins: PluginsOrFamilies = None,
    as_json: Json = False,
) -> None:
    """Score a policy in closed loop, on unseen initial states."""
    scores = rollbook.evaluate(
        checkpoint,
        config,
        tasks=tasks,
        instructions=instructions,
        data=data or (),
        held_out=held_out,
        fields=fields,
        server=server,
        serve=serve,
        out=out,
        workers=workers,
        force=force,
    )
    emit(as_json, scores, describe_scores(scores))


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
    test: Annotated["MetaTestConfig", Flags()],
    num_workers: Annotated[
        int | None,
        Option(
            min=0,
            max=256,
            help="Number of cores to use. The result is the same for any number.",
            show_default="all, up to 8",
        ),
    ] = None,
    output: Annotated[Path, Option(help="The npz file to write.")] = Path("output/results.npz"),
    use_cuda: Annotated[bool, Option("--use-cuda", help="Use a GPU if there is one.")] = False,
    plugins: PluginsOrFamilies = None,
    as_json: Json = False,
) -> None:
    """Adapt a meta-trained policy to unseen tasks."""
    if use_cuda:
        from rollbook.agents.compute import choose_device

        print(f"running on {choose_device('auto')}", file=sys.stderr)
    scores = rollbook.meta_test(
        policy,
        test,
        config=config,
        output=output,
        workers=min(usable_cpus(), 8) if num_workers is None else max(num_workers, 1),
        device="auto" if use_cuda else "cpu",
    )
    emit(as_json, scores | {"path": str(output)}, f"{describe_scores(scores)}\nwrote {output}")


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
    config: Annotated["ServerConfig", Flags(only=("map",))],
    device: Annotated[
        Literal["auto", "cpu", "cuda"], Option(help="Where the policy computes.")
    ] = "cpu",
    max_connections: Annotated[
        int, Option(min=1, help="Connections that may be open at once.")
    ] = 256,
    plugins: Plugins = None,
) -> None:
    """Serve a policy over openpi's websocket protocol."""
    from rollbook.api import untraced

    untraced.check_playable(checkpoint)
    rollbook.serve(
        checkpoint,
        port,
        host,
        task=task,
        config=config,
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
    from rollbook.artifacts.staging import staged
    from rollbook.reports import comparison, score_tables

    if table not in (layouts := {"markdown": score_tables.markdown, "latex": score_tables.latex}):
        raise unknown_name("format", table, layouts)
    result = comparison.compare(first, second)
    entries = [
        {"agent": result[side]["path"], "label": "", "values": {}, "seeds": result[side]["seeds"]}
        for side in ("first", "second")
    ]
    rows = [
        entry | {"scores": result[side], "difference": None, "refusal": ""}
        for entry, side in zip(entries, ("first", "second"), strict=True)
    ]
    cells = score_tables.by_task(rows)
    cells[0].append("Difference")
    for row, group in zip(cells[1:], [*score_tables.groups_in(rows), ("all", "all")], strict=True):
        row.append(score_tables.format_score(score_tables.part(result, *group), result["metric"]))
    if out:
        from rollbook.reports.comparison_page import write_comparison_page

        runs = (run for each in (first, second) for run in comparison.evaluations_in(each))
        with staged(out, force=force) as folder:
            write_comparison_page(
                folder, *runs, group="", name="", entries=entries, baseline=str(second), places={}
            )
    emit(as_json, result, layouts[table](cells).rstrip())
