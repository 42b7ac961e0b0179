"""Score and record policies on plain paths: checkpoints, servers, and objects of your own."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rollbook.agents.cards import DataCard, Experience, agent_of, read_description
from rollbook.agents.remote.config import ServerConfig
from rollbook.api import untraced
from rollbook.api.inputs import distinct_sources
from rollbook.artifacts.manifest import Manifest, read_manifest
from rollbook.artifacts.ownership import check_replaceable
from rollbook.core.errors import UsageError, explain_missing_dependency
from rollbook.core.places import PathLike
from rollbook.core.policy import Policy
from rollbook.core.registry import TASKS
from rollbook.core.task_lookup import expand_tasks
from rollbook.data.fields import FieldsLike
from rollbook.data.mix import DataMix
from rollbook.data.opening import open_dataset
from rollbook.data.remote.fetching import fetched
from rollbook.sim.evaluation.config import EvaluateConfig, RecordConfig
from rollbook.sim.instructions import instructions_of
from rollbook.stages.artifact import Artifact
from rollbook.stages.evaluate import EVALUATE, EVALUATE_OFFLINE, EVALUATE_POLICY, Model
from rollbook.stages.record import RECORD, RECORD_POLICY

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
    data: Sequence[PathLike] = (),
    held_out: bool = False,
    fields: FieldsLike = None,
    server: ServerConfig | None = None,
    serve: str | None = None,
    out: PathLike | None = None,
    workers: int = 1,
    force: bool = False,
) -> dict[str, Any]:
    """Score a policy on initial states that it has not trained on, and give the scores.

    Args:
        checkpoint: A folder that a training wrote, or a policy server as `ws://HOST:PORT`.
        config: Which episodes to play, and how. MAML adapts to as many tasks as `episodes`.
        tasks: Names of tasks or suites. By default, those that it trained on.
        instructions: A JSON file of held-out instructions. By default, the tasks' own.
        data: Score a checkpoint by its action error on these datasets, leaving out the episodes
            that it learnt from. For a server, its training data, as in `evaluate_policy`.
        held_out: Use only those episodes of `data` that a training would hold out.
        fields: Which of a dataset's fields mean what, where its files do not say.
        server: How to talk to a policy server.
        serve: The shell command that starts the server of an agent of kind `command`.
        out: A folder in which to keep the scores, a table of the episodes, and videos.
        workers: Cores to use. The result is the same for any number.
        force: Replace `out` even if it holds files that rollbook cannot build again.

    """
    config = config or EvaluateConfig()
    if _is_address(checkpoint):
        with _remote(str(checkpoint), server) as (connect, card):
            training = _described(data, fields)
            # `rollbook serve` sends a card, and prepares its policy itself.
            make = connect if card else partial(_prepared_server, connect, training)
            about = [checkpoint, (server or ServerConfig()).map, repr(connect().metadata)]
            card, rest = training or card, (instructions, data, out, workers, force)
            return _score(make, _tasks_of(tasks, card), config, card, *rest, server=about)
    if instructions and not config.holds_out:
        raise UsageError("a file of instructions is only read with instruction_set: held_out")
    model = _model_at(path := fetched(checkpoint), serve, server)
    agent = model.agent
    if (tasks is not None or data) and not agent.learns_from_data:
        raise UsageError(
            f"a {agent.kind} agent is scored where it trained, so it takes no tasks or data"
        )
    if tasks is not None and data:
        raise UsageError("a checkpoint is scored on tasks or on data; give only one")
    with tempfile.TemporaryDirectory() as scratch:
        test = agent.test_config(config if out else config.model_copy(update={"videos": 0}))
        folder = Path(out or Path(scratch, "scores"))
        if not agent.learns_from_data:
            own = agent.tasks(model.config)
            job = EVALUATE.job(model, test, dict.fromkeys(own), own, folder)
        elif data:
            sources = distinct_sources(data, fields)
            names = [open_dataset(source.described).name for source in sources]
            episodes = untraced.episodes_to_score(path, sources) or (
                "held_out" if held_out else "all"
            )
            job = EVALUATE_OFFLINE.job(model, config, sources, names, folder, episodes)
        elif tasks is None and not out and (error := read_manifest(path).summary.get("held_out")):
            untraced.check_own_score(path)
            return dict(error)
        else:
            untraced.check_playable(path)
            card = agent.card(path)
            files = dict.fromkeys(
                _tasks_of(tasks, card), Path(instructions) if instructions else None
            )
            job = EVALUATE.job(model, test, files, card.tasks, folder)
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
    """Score a policy object on the initial states that a checkpoint gets, and give the scores.

    Args:
        policy: An object with `reset(task)` and `act(observations)`. For workers, it must pickle.
        tasks: Names of tasks or suites.
        config: Which episodes to play, and how.
        trained_on: Its training datasets. It is then treated like a checkpoint: it is told their
            instructions, is shown their cameras and meets none of their initial states, and their
            transforms are applied to its observations and undone in its actions.
        instructions: A JSON file of instructions. By default, it is told each task's first.
        out: A folder in which to keep the scores, a table of the episodes, and videos.
        workers: Cores to use. The result is the same for any number.
        force: Replace `out` even if it holds files that rollbook cannot build again.

    """
    card, config = _described(trained_on), config or EvaluateConfig()
    policy = _prepared(policy, card)
    return _score(
        partial(_itself, policy),
        _tasks_of(tasks, card),
        config,
        card,
        instructions,
        trained_on,
        out,
        workers,
        force,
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
    """Keep a policy's episodes of one task, with the expert's action for each step if it has one.

    Args:
        checkpoint: A folder that a training wrote, a server as `ws://HOST:PORT`, or a policy.
        out: The store to write.
        config: How many episodes to keep, and from which seed.
        task: The task to play. By default, the one that it trained on.
        played_as: The keys of an evaluation that say how it plays, such as `execute`.
        server: How to talk to a policy server.
        serve: The shell command that starts the server of an agent of kind `command`.
        force: Replace `out` even if it holds files that rollbook cannot build again.

    """
    config, played_as = config or RecordConfig(), played_as or EvaluateConfig()
    if not config.episodes:
        raise UsageError("episodes must be at least 1")
    if not isinstance(checkpoint, PathLike):
        return _record(checkpoint, _one_task(task, None), config, played_as, None, Path(out), force)
    if _is_address(checkpoint):
        with _remote(str(checkpoint), server) as (connect, card):
            return _record(
                connect(), _one_task(task, card), config, played_as, card, Path(out), force
            )
    model = _model_at(path := fetched(checkpoint), serve, server)
    if not (model.agent.learns_from_data or model.agent.tasks(model.config)):
        raise UsageError(f"{path} plays a family of tasks, which a store cannot hold")
    untraced.check_playable(path)
    name = _one_task(task, model.agent.card(path))
    return RECORD.job(model, name, config, played_as, Path(out)).run(force=force)


def _model_at(checkpoint: Path, serve: str | None, server: ServerConfig | None) -> Model:
    agent = agent_of(checkpoint)
    serving = agent.serving_from(serve, server.model_dump(exclude_unset=True) if server else {})
    config = read_description(checkpoint).get("config")
    return Model(
        agent, Artifact.at(checkpoint), config if isinstance(config, dict) else {}, serving
    )


def _score(
    make_policy: Callable[[], Policy],
    tasks: Sequence[str],
    config: EvaluateConfig,
    card: DataCard | None,
    file: PathLike | None,
    data: Sequence[PathLike],
    out: PathLike | None,
    workers: int,
    force: bool,
    server: object = None,
) -> dict[str, Any]:
    with explain_missing_dependency():
        from rollbook.sim.evaluation.evaluate import Evaluation, play
        from rollbook.sim.evaluation.results import score
        from rollbook.sim.evaluation.resuming import play_resumably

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
    known["task_options"] = {task: card.options_for(task) for task in tasks} if card else {}
    evaluation = Evaluation(texts, config, **known, is_trained_here=card is not None)
    if server:
        results = play_resumably(make_policy, evaluation, workers, server)
    else:
        results = play(make_policy, evaluation, workers)
    if out is None:
        return score(results)
    settings = config.model_dump(exclude={"instruction_set"} if file or not card else None)
    params = {**_identity(make_policy(), results), "config": settings, "instructions": texts}
    seen, sources = card.seen_instructions if card else None, distinct_sources(data) if data else []
    job = EVALUATE_POLICY.job(params, sources, Path(out), results=results, seen=seen)
    return job.run(workers=workers, force=force).summary


def _record(
    policy: Policy,
    task: str,
    config: RecordConfig,
    played_as: EvaluateConfig,
    card: DataCard | None,
    out: Path,
    force: bool,
) -> Manifest:
    with explain_missing_dependency():
        from rollbook.agents.scoring import plan_recording
        from rollbook.sim.evaluation.evaluate import play

    check_replaceable(out, force=force)
    config = config.for_task(TASKS.get(task))
    results = play(lambda: policy, plan_recording(task, config, played_as, card))
    params = {**_identity(policy, results), "task": task, "config": config}
    return RECORD_POLICY.job(params, out, results).run(force=force)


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
    components = DataMix().of([each.described for each in distinct_sources(paths, fields)])
    return _Training(seed=0, **describe(components))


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


@contextmanager
def _remote(url: str, config: ServerConfig | None) -> Iterator[tuple[Any, DataCard | None]]:
    """Yield a function that gives the policy, and its card if rollbook serves it."""
    with explain_missing_dependency():
        from rollbook.agents.remote.client import Connections

    with Connections(url, config) as connect:
        yield connect, connect().card


def _prepared_server(connect: Callable[[], Policy], training: _Training | None) -> Policy:
    return _prepared(connect(), training)


def _is_address(checkpoint: object) -> bool:
    return isinstance(checkpoint, str) and checkpoint.startswith(("ws://", "wss://"))


def _itself(policy: Policy) -> Policy:
    return policy
