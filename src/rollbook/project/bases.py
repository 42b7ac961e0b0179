"""Check, before anything runs, that each training fits the agent that it starts from."""

from contextlib import closing, suppress
from pathlib import Path

from rollbook.agents.finetuning import check_base, check_shapes, is_checkpoint
from rollbook.core.errors import DataError, UsageError
from rollbook.core.feature import Feature, Features
from rollbook.core.registry import TASKS
from rollbook.data.opening import open_dataset
from rollbook.project.plan import Plan
from rollbook.stages.artifact import Artifact
from rollbook.stages.job import Job
from rollbook.stages.train import TRAIN, agent_in, training_behind

_A_CAMERA = Feature("image", "uint8", (1, 1, 3))


def check_bases(plan: Plan) -> None:
    """Refuse a base whose weights have other shapes, by its parameters or by its data.

    The shapes of data that a transform has yet to make are checked when its training starts.
    """
    checked: set[Path] = set()  # one seed stands for all
    for job in plan.jobs.values():
        if job.stage is TRAIN and "init" in job.params and job.out.parent not in checked:
            checked.add(job.out.parent)
            try:
                _check(job)
            except UsageError as error:
                raise UsageError(f"agents.{job.out.parent.name}: init: {error}") from None


def _check(job: Job) -> None:
    agent, config, base = agent_in(job), job.params["config"], job.inputs[-1]
    if base.maker:
        training, name = training_behind(base.maker), base.path.parent.name
        check_base(agent, config, agent_in(training), training.params["config"], name)
    if agent.weight_shapes(config) is None or job.artifact.manifest.exists():
        return
    if base.maker:
        theirs = _data_shapes(training)
    else:
        name = str(base.path)
        theirs = agent.data_shapes_in(base.path) if is_checkpoint(base.path) else []
    for ours in _data_shapes(job) if theirs else ():
        if not any(all(each.get(k, size) == size for k, size in ours.items()) for each in theirs):
            check_shapes(ours, theirs[0], name)


def _data_shapes(training: Job) -> list[dict[str, object]]:
    cameras = getattr(training.params.get("mix"), "cameras", None)
    found = []
    for features in map(_features_of, training.stage.datasets_of(training)):
        if cameras is not None:
            features = {name: each for name, each in features.items() if each.kind != "image"}
            features |= dict.fromkeys(cameras, _A_CAMERA)
        found.append(agent_in(training).data_shapes(training.params["config"], features))
    return found


def _features_of(dataset: Artifact) -> Features:
    """Tell what a dataset holds, or will hold. It is empty where only building it can tell."""
    job = dataset.maker
    if job is None or dataset.manifest.exists():
        with suppress(DataError):  # which its validation reports
            return open_dataset(dataset.described).features
        return {}
    if job.stage.role == "collection" and not job.inputs:
        task = TASKS.get(job.tasks[0])
        if "action" in task.features and not TASKS.source_of(task.name):
            return task.features
        with closing(task.make()) as simulator:
            return simulator.features
    if job.stage.role == "rendering" and (undrawn := _features_of(job.inputs[0])):
        view = job.params["config"]
        return {
            **undrawn,
            **dict.fromkeys(view.cameras if "rgb" in view.modalities else (), _A_CAMERA),
        }
    if job.stage.role == "transform" and not job.params["transforms"]:
        return _features_of(job.inputs[0])
    return {}
