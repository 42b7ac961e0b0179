"""Score and record policies on plain paths: checkpoints, servers, and objects of your own."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from rollbook.agents.cards import DataCard, Experience, kind_of, read_card
from rollbook.agents.command.config import Serving
from rollbook.agents.dqn.config import RecordConfig
from rollbook.agents.maml.config import MamlCard, MetaTestConfig
from rollbook.agents.remote.config import ServerConfig
from rollbook.core.catalogue import expand_tasks
from rollbook.core.errors import DataError, UsageError, needing_parts
from rollbook.core.manifest import Manifest, read_manifest
from rollbook.core.ownership import check_replaceable
from rollbook.core.policy import Policy
from rollbook.core.registry import TASKS
from rollbook.core.settings import explain
from rollbook.core.task import MAX_STEPS
from rollbook.data.fields import FieldsLike
from rollbook.data.opening import open_dataset
from rollbook.data.portion import Portion
from rollbook.pipeline import recipes, untraced
from rollbook.pipeline.api import PathLike, training_inputs
from rollbook.pipeline.job import Artifact, Job
from rollbook.sim.evaluation.config import EvaluateConfig
from rollbook.sim.instructions import instructions_of

if TYPE_CHECKING:
    from rollbook.sim.evaluation.results import EpisodeResult


class _Training(DataCard, Experience):
    """What is known of the data that a policy without a checkpoint trained on."""


def evaluate(
    checkpoint: PathLike,
    config: EvaluateConfig | None = None,
    *,
    tasks: str | Sequence[str] | None = None,
    instructions: PathLike | None = None,
    families: PathLike | None = None,
    data: Sequence[PathLike] = (),
    fields: FieldsLike = None,
    server: ServerConfig | None = None,
    serve: str | None = None,
    out: PathLike | None = None,
    workers: int = 1,
    force: bool = False,
) -> dict[str, Any]:
    """Score a checkpoint, or the server at `ws://HOST:PORT`, on unseen starts.

    With `out`, it keeps a row an episode, and videos. `tasks` are by default those that it trained
    on. Held-out instructions come from the file `instructions`, or else are the tasks' own. A MAML
    policy adapts to as many tasks as there are episodes; `families` is as in `train_maml`.

    With `data`, a checkpoint is scored by its error on all episodes there that it did not learn
    from. For a server, `data` is what it trained on, as in `evaluate_policy`.
    `serve` starts the server of an agent of kind `command`.
    """
    config = config or EvaluateConfig()
    if _is_address(checkpoint):
        with _remote(str(checkpoint), server) as (policy, card):
            training = _described(data, fields)
            if card is None:  # `rollbook serve` sends a card, and prepares its policy itself
                policy = _prepared(policy, training)
            card = training or card
            names = _tasks_of(tasks, card)
            return _score(policy, names, config, card, instructions, data, out, 1, force)
    if instructions and not config.holds_out:
        raise UsageError("a file of instructions is only read with instruction_set: held_out")
    path, file = Path(checkpoint), Path(instructions) if instructions else None
    kind, model = kind_of(path), Artifact.at(path)
    if (tasks is not None or data) and kind in ("dqn", "maml"):
        raise UsageError(f"a {kind} agent is scored where it trained, so it takes no tasks or data")
    if tasks is not None and data:
        raise UsageError("a checkpoint is scored on tasks or on data; give only one")
    with tempfile.TemporaryDirectory() as scratch:
        kept = config if out else config.model_copy(update={"videos": 0})
        folder = Path(out or Path(scratch, "scores"))
        if kind == "dqn":
            config.check_suits("game")
            job = Job("evaluate_dqn", folder, {"config": kept}, (model,), simulators=recipes.ATARI)
        elif kind == "maml":
            config.check_suits("state")
            test = MetaTestConfig.parse(
                {"batches": 1, "meta_batch_size": config.episodes, "seed": config.seed}
            )
            env = read_card(path, MamlCard).config.env
            script = Path(families) if families else None
            job = recipes.meta_job("meta_test", folder, {"config": test}, env, script, (model,))
        elif data:
            inputs = training_inputs(data, fields)
            episodes = untraced.episodes_to_score(path, inputs) or "all"
            names = [open_dataset(each.described).name for each in inputs]
            job = recipes.offline_job(kind, model, config, inputs, folder, names, episodes)
        elif tasks is None and not out and (error := read_manifest(path).summary.get("held_out")):
            if not untraced.is_own_score_sound(path):
                raise UsageError(
                    f"{path} was trained by an earlier rollbook, on data that has some episodes "
                    "twice, so it may have learnt from those that it held out; train it again"
                )
            return dict(error)
        else:
            untraced.check_playable(path)
            card = read_card(path, DataCard)
            files = dict.fromkeys(_tasks_of(tasks, card), file)
            job = recipes.evaluate_job(kind, model, kept, files, folder, card.tasks)
        job = recipes.serving(job, _serving(kind, serve, server))
        return job.run(workers=workers, force=force).summary


def evaluate_policy(
    policy: Policy,
    tasks: str | Sequence[str],
    config: EvaluateConfig | None = None,
    *,
    trained_on: Sequence[PathLike] = (),
    instructions: PathLike | None = None,
    out: PathLike | None = None,
    workers: int = 1,
    force: bool = False,
) -> dict[str, Any]:
    """Score your own policy on the starts that a checkpoint gets. For workers, it must pickle.

    Name the datasets that it was `trained_on`, and it is treated like a checkpoint: it is told
    their instructions, is shown their cameras, and meets none of their starts, and what transforms
    did to them is applied to its observations and undone in its actions. Otherwise it is told
    each task's first instruction, or those in the file `instructions`.
    """
    card, config = _described(trained_on), config or EvaluateConfig()
    policy = _prepared(policy, card)
    return _score(
        policy, _tasks_of(tasks, card), config, card, instructions, trained_on, out, workers, force
    )


def record(
    checkpoint: PathLike | Policy,
    out: PathLike,
    config: RecordConfig | None = None,
    *,
    task: str | None = None,
    played_as: EvaluateConfig | None = None,
    server: ServerConfig | None = None,
    serve: str | None = None,
    force: bool = False,
) -> Manifest:
    """Write the episodes of a checkpoint, a server or a policy to a store at `out`.

    A store holds one `task`. Where that has an expert, each step has its action as `expert_action`.
    """
    config, played_as = config or RecordConfig(), played_as or EvaluateConfig()
    if not config.episodes:
        raise UsageError("episodes must be at least 1")
    is_folder = isinstance(checkpoint, PathLike) and not _is_address(checkpoint)
    kind = kind_of(path := Path(str(checkpoint))) if is_folder else None
    if kind == "dqn":
        job = Job(
            "record", Path(out), {"config": config}, (Artifact.at(path),), simulators=recipes.ATARI
        )
        return job.run(force=force)
    if kind == "maml":
        raise UsageError("a MAML policy plays a family of tasks, which a store cannot hold")
    if "epsilon" in config.model_fields_set:
        raise UsageError("`epsilon` is only for a game")
    if "max_steps" not in config.model_fields_set:
        config = config.model_copy(update={"max_steps": MAX_STEPS})
    if kind:
        untraced.check_playable(path)
        name = _one_task(task, read_card(path, DataCard))
        job = recipes.rollouts_job(kind, Artifact.at(path), name, config, played_as, Path(out))
        return recipes.serving(job, _serving(kind, serve, server)).run(force=force)
    if not isinstance(checkpoint, PathLike):
        return _record(checkpoint, _one_task(task, None), config, played_as, None, Path(out), force)
    with _remote(str(checkpoint), server) as (policy, card):
        return _record(policy, _one_task(task, card), config, played_as, card, Path(out), force)


def _score(
    policy: Policy,
    tasks: Sequence[str],
    config: EvaluateConfig,
    card: DataCard | None,
    file: PathLike | None,
    data: Sequence[PathLike],
    out: PathLike | None,
    workers: int,
    force: bool,
) -> dict[str, Any]:
    with needing_parts():
        from rollbook.sim.evaluation.evaluate import Evaluation, play
        from rollbook.sim.evaluation.results import score

    if config.holds_out and not card:
        raise UsageError(
            "only its training data tells which instructions are held out; "
            "name that, or a file of `instructions`"
        )
    if out:
        check_replaceable(Path(out), force=force)
    offered = {task: instructions_of(task, Path(file) if file else None) for task in tasks}
    texts = {task: each if file else each[:1] for task, each in offered.items()}
    if card and (config.holds_out or not file):
        texts = {task: list(each) for task, each in card.instructions_for(offered, config).items()}
    known: dict[str, Any] = {"seen_starts": card.seen_starts, "views": card.views} if card else {}
    results = play(partial(_itself, policy), Evaluation(texts, config, **known), workers)
    if out is None:
        return score(results)
    settings = config.model_dump(exclude={"wordings"} if file or not card else None)
    params = {**_identity(policy, results), "config": settings, "instructions": texts}
    hints = {"results": results, "seen": card.all_instructions if card else None}
    job = Job(
        "evaluate_policy", Path(out), params, training_inputs(data) if data else (), hints=hints
    )
    return recipes.simulating(job, tasks).run(workers=workers, force=force).summary


def _record(
    policy: Policy,
    task: str,
    config: RecordConfig,
    played_as: EvaluateConfig,
    card: DataCard | None,
    out: Path,
    force: bool,
) -> Manifest:
    with needing_parts():
        from rollbook.agents.scoring import for_recording
        from rollbook.sim.evaluation.evaluate import play

    check_replaceable(out, force=force)
    first = {task: instructions_of(task)[:1]}
    texts = card.instructions_for(first, played_as) if card else first
    results = play(
        lambda: policy, for_recording(texts, config, played_as, card.views if card else {})
    )
    params = {**_identity(policy, results), "task": task, "config": config}
    job = Job("rollouts_of_policy", out, params, hints={"results": results})
    return recipes.simulating(job, [task]).run(force=force)


def _identity(policy: Policy, results: "Sequence[EpisodeResult]") -> dict[str, object]:
    """Its weights cannot be hashed, so a policy is known by its class and by what it did."""
    from rollbook.agents.prepared_policy import PreparedPolicy

    own = policy.policy if isinstance(policy, PreparedPolicy) else policy
    actions = hashlib.sha256(b"".join(each.actions.tobytes() for each in results))
    return {"policy": type(own).__qualname__, "actions": actions.hexdigest()[:16]}


def _described(paths: Sequence[PathLike], fields: FieldsLike = None) -> _Training | None:
    from rollbook.agents.training_data import describe

    if not paths:
        return None
    shares = Portion().of([each.described for each in training_inputs(paths, fields)])
    return _Training(seed=0, **describe(shares))


def _prepared(policy: Policy, training: _Training | None) -> Policy:
    """Apply and undo what was done to the data that a policy without a checkpoint trained on."""
    from rollbook.agents.prepared_policy import PreparedPolicy, prepared
    from rollbook.agents.training_data import check_playable

    if training is None:
        return policy
    check_playable(training.preparations)
    return policy if isinstance(policy, PreparedPolicy) else prepared(policy, training.preparations)


def _tasks_of(tasks: str | Sequence[str] | None, card: DataCard | None) -> list[str]:
    names = (
        expand_tasks(tasks) if tasks is not None else [t for t in card.tasks if t] if card else []
    )
    if not names:
        raise UsageError("name at least one task, since its data names none")
    if absent := [name for name in names if TASKS.find(name) is None]:
        raise UsageError(f"no plugin registers {absent[0]}; name its file with --plugins")
    return names


def _one_task(task: str | None, card: DataCard | None) -> str:
    first, *others = _tasks_of(task, card)
    if others:
        raise UsageError(f"a store holds one task; name one, such as {first}")
    return first


def _serving(kind: str, serve: str | None, server: ServerConfig | None) -> Serving | None:
    given = server.model_dump(exclude_unset=True) if server else {}
    if (serve and kind != "command") or (given and not serve):
        raise UsageError(
            "only an agent of kind `command` is started by `serve` and played as a server"
        )
    return Serving.parse({"serve": serve, **given}) if serve else None


@contextmanager
def _remote(url: str, config: ServerConfig | None) -> Iterator[tuple[Policy, DataCard | None]]:
    """Yield the policy, with its card if rollbook serves it."""
    with needing_parts():
        from rollbook.agents.remote.client import RemotePolicy

    with closing(RemotePolicy(url, config)) as policy:
        try:
            card = (
                DataCard.model_validate(told) if (told := policy.metadata.get("rollbook")) else None
            )
        except ValidationError as error:
            raise DataError(explain(error, f"the metadata of {url}")) from None
        yield policy, card


def _is_address(checkpoint: object) -> bool:
    return isinstance(checkpoint, str) and checkpoint.startswith(("ws://", "wss://"))


def _itself(policy: Policy) -> Policy:
    return policy
