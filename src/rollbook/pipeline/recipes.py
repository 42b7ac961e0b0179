"""The jobs whose keys take some thought, made alike for the DAG and for plain paths."""

from collections.abc import Mapping
from pathlib import Path

from rollbook.agents.bc.config import BcConfig
from rollbook.collection.config import CollectConfig
from rollbook.collection.instructions import wordings_of
from rollbook.core.errors import UsageError
from rollbook.envs.meta.config import BUILT_IN, FamilyConfig
from rollbook.evaluation.config import EvaluateConfig
from rollbook.export.config import ExportConfig
from rollbook.pipeline.job import Artifact, Job
from rollbook.pipeline.stages import PICTURE_CODE


def collect_job(task: str, config: CollectConfig, out: Path) -> Job:
    """Make a collect job, whose key holds the task's wordings rather than their file's path."""
    wordings = wordings_of(task, config.instructions.file)
    kept = len(wordings) - config.instructions.hold_out
    if kept < 1:
        raise UsageError(
            f"instructions.hold_out leaves {task} none of its {len(wordings)} wordings"
        )
    return Job("collect", out, {"task": task, "config": config, "wordings": wordings[:kept]})


def train_job(
    config: BcConfig,
    seed: int,
    out: Path,
    inputs: tuple[Artifact, ...],
    gates: tuple[Artifact, ...] = (),
) -> Job:
    """Make a train job, whose key holds the renderers only if the policy has eyes."""
    unused = () if config.pixels else PICTURE_CODE
    return Job("train", out, {"config": config, "seed": seed}, inputs, gates, unused=unused)


def evaluate_job(
    model: Artifact, config: EvaluateConfig, files: Mapping[str, Path | None], out: Path
) -> Job:
    """Make an evaluate job. `files` says where each task's held-out wordings are to be found."""
    params: dict[str, object] = {"config": config}
    if config.wordings == "held_out":
        params["wordings"] = {task: wordings_of(task, file) for task, file in files.items()}
    return Job("evaluate", out, params, (model,))


def meta_job(
    stage: str,
    out: Path,
    params: Mapping[str, object],
    env: FamilyConfig,
    families: Path | None,
    inputs: tuple[Artifact, ...] = (),
) -> Job:
    """Make a job of MAML, whose key holds a user's file of families if its family comes from it."""
    if families is None or env.family in BUILT_IN:
        return Job(stage, out, params, inputs, simulators=env.simulators)
    if not families.is_file():
        raise UsageError(f"{families} is not a Python file")
    hints = {"families": families}
    return Job(stage, out, params, inputs, hints=hints, simulators=env.simulators, script=families)


def export_job(
    format_name: str,
    name: str,
    config: ExportConfig,
    out: Path,
    inputs: tuple[Artifact, ...],
    gates: tuple[Artifact, ...] = (),
) -> Job:
    """Make an export job, whose key holds only the parameters that its format uses."""
    options = config.options_of(format_name)
    if format_name == "rlds":
        return Job("export", out, {"name": name, **options}, inputs, gates)
    return Job(f"export_{format_name}", out, options, inputs, gates)
