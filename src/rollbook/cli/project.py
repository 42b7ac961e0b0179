"""Commands that work on the project in the working directory, or on the machine."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from rollbook.cli.options import Json, Workers, emit
from rollbook.core.errors import RollbookError, UsageError

ParamsFile = Annotated[
    Path, typer.Option("--params", "--configfile", help="The parameter file, such as a preset.")
]


def run(
    context: typer.Context, *, params: ParamsFile = Path("params.yaml"), as_json: Json = False
) -> None:
    """Build what is stale.

    Takes a target (datasets, exports, agents or reports; by default all) and any of Snakemake's
    arguments, such as -n or -j 4.
    """
    built, planned = build(context.args, params, is_quiet=as_json)
    emit(as_json, {"ok": True, "built": built}, f"built {len(built)} of {planned} artifacts")


def build(arguments: list[str], params: Path, *, is_quiet: bool) -> tuple[list[str], int]:
    """Call Snakemake. Give the artifacts that it built, and the number of all that are planned."""
    from rollbook.core.errors import unknown_name
    from rollbook.pipeline.params import load_params
    from rollbook.pipeline.plan import TARGETS, Plan

    if not Path("Snakefile").is_file():
        raise UsageError(f"{Path.cwd()} has no Snakefile; run this in a rollbook project")
    plan = Plan(load_params(params))
    targets = ["all", *TARGETS]
    first = arguments[0] if arguments else "all"
    if first not in targets and not first.startswith("-") and "/" not in first:
        raise unknown_name("target", first, targets)
    stale = [job for job in plan.jobs.values() if not job.artifact.manifest.exists()]
    command = [sys.executable, "-m", "snakemake", *arguments, "--configfile", str(params)]
    code = subprocess.call(command, stdout=sys.stderr if is_quiet else None)
    if code == 2:
        raise UsageError("Snakemake refused the call; its message is above")
    if code:
        raise RollbookError("the run failed; the message is above, and each job's log in logs/")
    return [str(job.out) for job in stale if job.artifact.manifest.exists()], len(plan.jobs)


def status(*, params: ParamsFile = Path("params.yaml"), as_json: Json = False) -> None:
    """Show what is stale, and why."""
    from rollbook.pipeline.params import load_params
    from rollbook.pipeline.plan import Plan
    from rollbook.pipeline.status import status as status_of

    artifacts = status_of(Plan(load_params(params)))
    due = [each for each in artifacts if each.state != "fresh"]
    width = max((len(each.path) for each in due), default=0)
    lines = [f"{each.state:<8} {each.path:<{width}}  {'; '.join(each.reasons)}" for each in due]
    lines.append(f"{len(artifacts) - len(due)} of {len(artifacts)} artifacts are up to date")
    document = {"up_to_date": not due, "artifacts": [each._asdict() for each in artifacts]}
    emit(as_json, document, "\n".join(lines))


def doctor(*, as_json: Json = False) -> None:
    """Check that this machine can run the pipeline."""
    from rollbook.pipeline.doctor import examine

    results = examine()
    ok = all(result.state != "error" for result in results)
    lines = [f"{result.state:<8} {result.check:<10} {result.detail}" for result in results]
    emit(as_json, {"ok": ok, "checks": [each._asdict() for each in results]}, "\n".join(lines))
    raise typer.Exit(0 if ok else 1)


def job(manifest: Path, *, params: ParamsFile = Path("params.yaml"), workers: Workers = 1) -> None:
    """Build the one artifact that `manifest` belongs to. Every Snakemake rule calls this."""
    from rollbook.pipeline.workflow import Workflow

    Workflow(params).run(manifest, workers)
