"""Commands that work on the project in the working directory, or on the machine."""

import importlib.util
import json
import sys
from contextlib import nullcontext
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from rollbook.cli.options import Json, Workers, emit
from rollbook.core.errors import MissingPartError, RollbookError, UsageError

if TYPE_CHECKING:
    from rollbook.project.plan import Plan

ParamsFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--params",
        "--configfile",
        "--configfiles",
        metavar="FILE",
        help="The parameter file, such as a preset. Of several, each is laid over those before it.",
        show_default="params.yaml",
    ),
]
Changes = Annotated[
    list[str] | None,
    typer.Option(
        "--config",
        "-C",
        metavar="KEY=VALUE",
        help="Change a parameter, such as collect.episodes=5.",
    ),
]
Verify = Annotated[
    bool,
    typer.Option("--verify", help="Read every file, to find damage that its size does not show."),
]

# Snakemake's options that ask for output of its own.
_OWN_OUTPUT = ("-p", "--printshellcmds", "-q", "--quiet", "--debug", "--logger", "--stdout")


class WithParameters(TyperCommand):
    """Takes several values after one `--config` or `--configfile`, as Snakemake does."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Repeat the option before each further value."""
        spelt: list[str] = []
        for word in args:
            option = spelt[-2] if len(spelt) > 1 and not word.startswith("-") else ""
            is_file = option.startswith(("--params", "--configfile")) and "=" not in option
            is_file &= word.endswith((".yaml", ".yml", ".json")) and Path(word).is_file()
            is_change = option in ("--config", "-C") and "=" in word
            spelt += [option, word] if is_file or is_change else [word]
        return super().parse_args(ctx, spelt)


def run(
    context: typer.Context,
    *,
    params: ParamsFiles = None,
    changes: Changes = None,
    verify: Verify = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Show Snakemake's own output, in place of the bars.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Build what is stale, and show the scores.

    Takes targets and any of Snakemake's arguments, such as -n or -j 4. A target is datasets,
    exports, agents or reports; the name of a task, a dataset or an agent; or an artifact's folder.
    """
    from rollbook.cli.scores import describe_agents
    from rollbook.project.folders import REPORTS, SUMMARY
    from rollbook.project.freshness import Freshness
    from rollbook.project.runs import is_dry
    from rollbook.project.scores import current_scores

    options = {"checks_digests": verify, "is_quiet": as_json, "is_verbose": verbose}
    built, plan = build(context.args, params, changes, **options)
    freshness = Freshness()
    scores = [] if is_dry(context.args) else current_scores(plan, freshness)
    report = str(REPORTS / "index.html") if freshness.is_current(plan.jobs[SUMMARY]) else None
    lines = [f"built {len(built)} of {len(plan.jobs)} artifacts"]
    lines += ["", describe_agents(scores), ""] if scores else []
    lines += [f"report: {report}"] if report and not is_dry(context.args) else []
    document = {"ok": True, "built": built, "scores": scores, "report": report}
    emit(as_json, document, "\n".join(lines).rstrip())


def build(
    arguments: list[str],
    params: list[Path] | None = None,
    changes: list[str] | None = None,
    *,
    checks_digests: bool = False,
    is_quiet: bool,
    is_verbose: bool = False,
) -> tuple[list[str], "Plan"]:
    """Call Snakemake. Give the artifacts that it built, and the plan."""
    from rollbook.artifacts.manifest import manifests_in
    from rollbook.artifacts.ownership import withdraw
    from rollbook.data.remote.fetching import keep_for_jobs
    from rollbook.project import runs
    from rollbook.project.building import report_refused_data
    from rollbook.project.notes import BUILT

    def written(folder: Path) -> list[tuple[Path, int]]:
        """A job that does any work swaps in a new folder."""
        return [(manifest, folder.stat().st_ino) for manifest in manifests_in(folder)]

    if importlib.util.find_spec("snakemake") is None:
        raise MissingPartError.of("snakemake")
    is_dry = runs.is_dry(arguments)
    plan = _plan_of(params, changes, downloads=not is_dry)
    keep_for_jobs(plan.copies)
    is_whole_run = all(word.startswith(("-j", "-c")) or word.isdigit() for word in arguments)
    arguments = _for_snakemake(plan, arguments, params, changes)
    if not (is_verbose or is_dry or any(word.startswith(_OWN_OUTPUT) for word in arguments)):
        arguments += ["--logger", "rollbook"]
    with nullcontext() if is_dry else runs.sole_run():
        artifacts = [] if is_dry else [job.artifact for job in plan.jobs.values()]
        for artifact in artifacts:  # Snakemake itself looks only at the files' sizes
            if not artifact.is_whole(checks_digests=checks_digests):
                withdraw(artifact.manifest)
        before = {each.path: written(each.path) for each in artifacts}
        BUILT.add(each.manifest for each in artifacts)  # some may have come from `dvc pull`
        code = runs.call_snakemake(arguments, is_quiet=is_quiet)
        if code == 1 and not is_dry:
            report_refused_data(plan)
    if is_dry:
        _warn_of_disk(plan)
    if code == 2:
        raise UsageError("Snakemake refused the call; its message is above")
    if code:
        raise RollbookError("the run failed; the cause is above. Run again to go on from there")
    if is_whole_run and not is_dry:
        _warn_of_stale(plan)
    return [str(path) for path, was in before.items() if written(path) != was], plan


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    *,
    force: Annotated[
        bool, typer.Option("--force", help="Renew the workflow in a folder that holds files.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Set up a project: the workflow, params.yaml, git and DVC."""
    from rollbook.project.init import init_project

    has_commit = init_project(folder, force=force)
    text = f"{folder} is ready: edit params.yaml there, then `rollbook run`"
    text += "" if has_commit else "\ngit has no commit yet, and `dvc exp run` needs one"
    emit(as_json, {"ok": True, "path": str(folder), "has_commit": has_commit}, text)


def prune(
    *,
    params: ParamsFiles = None,
    changes: Changes = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Delete without asking.")] = False,
    as_json: Json = False,
) -> None:
    """List the artifacts and unfinished work that nothing needs, then offer to delete them."""
    from rollbook.core.display import in_bytes, printable
    from rollbook.project.prune import delete, find_leftovers
    from rollbook.project.runs import sole_run

    plan = _plan_of(params, changes)
    with sole_run():
        found = find_leftovers(plan)
        for each in found:
            note = f"  (stays: {each.stays})" if each.stays else ""
            line = f"{in_bytes(each.size):>9}  {printable(str(each.path))}{note}"
            print(line, file=sys.stderr if as_json else sys.stdout, flush=True)
        ours = [each for each in found if not each.stays]
        total = f"{len(ours)} folders, {in_bytes(sum(each.size for each in ours))}"
        can_ask = bool(ours) and sys.stdin.isatty() and not as_json
        is_agreed = yes or (can_ask and typer.confirm(f"Delete {total}?"))
        if is_agreed:
            for leftover in ours:
                delete(leftover)
    document = {
        "leftovers": [str(each.path) for each in found],
        "deleted": [str(each.path) for each in ours if is_agreed],
    }
    text = f"deleted {total}" if is_agreed else f"deleted nothing; --yes deletes {total}"
    emit(as_json, document, text if ours else "nothing to prune")


def status(
    *,
    params: ParamsFiles = None,
    changes: Changes = None,
    verify: Verify = False,
    as_json: Json = False,
) -> None:
    """Show what is running and when it should end, and what is stale and why."""
    from rollbook.project.bases import check_bases
    from rollbook.project.status import describe_running, running
    from rollbook.project.status import status as status_of

    check_bases(plan := _read_plan(params, changes))
    artifacts, at_work = status_of(plan, checks_digests=verify), running()
    _warn_of_disk(plan)
    due = [each for each in artifacts if each.state != "fresh"]
    waiting = [each for each in due if each.path not in {job["path"] for job in at_work}]
    width = max((len(each.path) for each in waiting), default=0)
    lines = [f"{each.state:<8} {each.path:<{width}}  {'; '.join(each.reasons)}" for each in waiting]
    lines += [f"running  {describe_running(job)}" for job in at_work]
    lines.append(f"{len(artifacts) - len(due)} of {len(artifacts)} artifacts are up to date")
    document = {"up_to_date": not due, "artifacts": [each._asdict() for each in artifacts]}
    emit(as_json, document | {"running": at_work}, "\n".join(lines))


def doctor(*, as_json: Json = False) -> None:
    """Check that this machine can run the pipeline."""
    from rollbook.project.doctor import examine

    results = examine()
    ok = all(result.state != "error" for result in results)
    lines = [f"{result.state:<8} {result.check:<10} {result.detail}" for result in results]
    emit(as_json, {"ok": ok, "checks": [each._asdict() for each in results]}, "\n".join(lines))
    raise typer.Exit(0 if ok else 1)


def job(
    manifest: Path,
    *,
    params: ParamsFiles = None,
    changes: Changes = None,
    workers: Workers = 1,
    gpus: int = 0,
    retries: int = 0,
) -> None:
    """Build the one artifact that `manifest` belongs to. Every Snakemake rule calls this."""
    from rollbook.project.building import build_artifact
    from rollbook.project.devices import own_gpus

    with own_gpus(gpus):
        build_artifact(
            _read_plan(params, changes, downloads=True), manifest, workers, is_retry=retries > 0
        )


def watch(stage: Annotated[str, typer.Argument()] = "datasets") -> None:
    """Show DVC what a stage of dvc.yaml has read. Each calls this when it has run."""
    from rollbook.project import dvc as watching

    watching.watch(_plan_of(None, None), stage)


def _read_plan(
    params: list[Path] | None, changes: list[str] | None, *, downloads: bool = False
) -> "Plan":
    from rollbook.project.params import PARAMS_FILE, load_params
    from rollbook.project.plan import Plan

    return Plan(load_params(params or PARAMS_FILE, changes or ()), downloads=downloads)


def _plan_of(
    params: list[Path] | None, changes: list[str] | None, *, downloads: bool = False
) -> "Plan":
    from rollbook.project.bases import check_bases
    from rollbook.project.init import check_is_project

    check_is_project()
    check_bases(plan := _read_plan(params, changes, downloads=downloads))
    return plan


def _for_snakemake(
    plan: "Plan", arguments: list[str], params: list[Path] | None, changes: list[str] | None
) -> list[str]:
    """Check the targets and spell them as files. Snakemake takes no dots in a key of --config."""
    from rollbook.core.errors import unknown_name
    from rollbook.project.folders import TARGETS
    from rollbook.project.params import PARAMS_FILE, read_change
    from rollbook.project.targets import manifests_for, rule_names

    targets = list(takewhile(lambda word: not word.startswith("-"), arguments))
    spelt = []
    for target in targets:
        manifests = manifests_for(plan, target)
        if not (manifests or target in rule_names() or "/" in target or "." in target):
            raise unknown_name("target", target, ["all", *TARGETS, *plan.named])
        spelt += manifests or [target]
    nested = [item for change in changes or () for item in read_change(change).items()]
    settings = [f"{key}={json.dumps(value, default=str)}" for key, value in nested]
    files = ["--configfile", *map(str, params or [PARAMS_FILE])]
    overrides = ["--config", *settings] if settings else []
    return [*spelt, *arguments[len(targets) :], *files, *overrides]


def _warn_of_disk(plan: "Plan") -> None:
    from rollbook.project.disk import disk_warning

    if warning := disk_warning(plan):
        print(warning, file=sys.stderr)


def _warn_of_stale(plan: "Plan") -> None:
    from rollbook.project.freshness import Freshness

    freshness = Freshness()
    if job := next(filter(freshness.fault, plan.jobs.values()), None):
        print(f"warning: {job.out} is stale again: {freshness.fault(job)}", file=sys.stderr)
