"""Commands that work on the project in the working directory, or on the machine."""

import importlib.util
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollbook.cli.options import Json, Workers, emit
from rollbook.core.errors import MissingPartError, RollbookError, UsageError

if TYPE_CHECKING:
    from rollbook.pipeline.plan import Plan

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
    from rollbook.pipeline.plan import TARGETS
    from rollbook.pipeline.runs import call_snakemake, sole_run

    if importlib.util.find_spec("snakemake") is None:
        raise MissingPartError.of("snakemake")
    plan, targets = _plan_of(params), ["all", *TARGETS]
    first = arguments[0] if arguments else "all"
    if first not in targets and not first.startswith("-") and "/" not in first:
        raise unknown_name("target", first, targets)
    is_dry = not {"-n", "--dry-run", "--dryrun"}.isdisjoint(arguments)
    with nullcontext() if is_dry else sole_run() as turn:
        stale = [job for job in plan.jobs.values() if not job.artifact.manifest.exists()]
        code = call_snakemake([*arguments, "--configfile", str(params)], turn, is_quiet=is_quiet)
    if is_dry:
        _warn_of_disk(plan)
    if code == 2:
        raise UsageError("Snakemake refused the call; its message is above")
    if code:
        raise RollbookError("the run failed; the message is above, and each job's log in logs/")
    return [str(job.out) for job in stale if job.artifact.manifest.exists()], len(plan.jobs)


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    *,
    force: Annotated[
        bool, typer.Option("--force", help="Renew the workflow in a folder that holds files.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Set up a project: the workflow, params.yaml, git and DVC."""
    from rollbook.pipeline.project import init_project

    has_commit = init_project(folder, force=force)
    text = f"{folder} is ready: edit params.yaml there, then `rollbook run`"
    text += "" if has_commit else "\ngit has no commit yet, and `dvc exp run` needs one"
    emit(as_json, {"ok": True, "path": str(folder), "has_commit": has_commit}, text)


def prune(
    *,
    params: ParamsFile = Path("params.yaml"),
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Delete without asking.")] = False,
    as_json: Json = False,
) -> None:
    """List the artifacts that the parameters no longer name, then offer to delete them."""
    from rollbook.core.display import in_bytes, printable
    from rollbook.pipeline.prune import delete, find_leftovers
    from rollbook.pipeline.runs import sole_run

    plan = _plan_of(params)
    with sole_run():
        found = find_leftovers(plan)
        for each in found:
            note = "" if each.is_ours else "  (stays: it holds files that rollbook did not write)"
            line = f"{in_bytes(each.size):>9}  {printable(str(each.path))}{note}"
            print(line, file=sys.stderr if as_json else sys.stdout, flush=True)
        ours = [each for each in found if each.is_ours]
        total = f"{len(ours)} folders, {in_bytes(sum(each.size for each in ours))}"
        can_ask = bool(ours) and sys.stdin.isatty() and not as_json
        is_agreed = yes or (can_ask and typer.confirm(f"Delete {total}?"))
        for each in ours if is_agreed else ():
            delete(each)
    document = {
        "leftovers": [str(each.path) for each in found],
        "deleted": [str(each.path) for each in ours if is_agreed],
    }
    text = f"deleted {total}" if is_agreed else f"deleted nothing; --yes deletes {total}"
    emit(as_json, document, text if ours else "nothing to prune")


def status(*, params: ParamsFile = Path("params.yaml"), as_json: Json = False) -> None:
    """Show what is stale, and why."""
    from rollbook.pipeline.params import load_params
    from rollbook.pipeline.plan import Plan
    from rollbook.pipeline.status import status as status_of

    artifacts = status_of(plan := Plan(load_params(params)))
    _warn_of_disk(plan)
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
    from rollbook.pipeline.building import build_artifact
    from rollbook.pipeline.params import load_params
    from rollbook.pipeline.plan import Plan

    build_artifact(Plan(load_params(params)), manifest, workers)


def _plan_of(params: Path) -> "Plan":
    from rollbook.pipeline.params import load_params
    from rollbook.pipeline.plan import Plan

    if not Path("Snakefile").is_file():
        raise UsageError(
            f"{Path.cwd()} has no Snakefile; run this in a project, which `rollbook init` makes"
        )
    return Plan(load_params(params))


def _warn_of_disk(plan: "Plan") -> None:
    from rollbook.pipeline.disk import disk_warning

    if warning := disk_warning(plan):
        print(warning, file=sys.stderr)
