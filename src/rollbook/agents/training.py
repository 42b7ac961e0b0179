"""The train stage, which is the same for every kind of agent."""

import filecmp
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollbook.agents.contract import Agent, Training
from rollbook.agents.finetuning import check_leaves_held_out, weights_of_base
from rollbook.agents.logs.following import LOG_FILE, OWN_FILES, following, rows_in
from rollbook.agents.logs.log import Log, curve_of
from rollbook.agents.selection import choose_step
from rollbook.agents.steps import SELECTION_FILE, selects
from rollbook.artifacts.manifest import MAX_BYTES, manifests_in, read_manifest
from rollbook.artifacts.resuming import keep
from rollbook.artifacts.staging import link_tree
from rollbook.core.digests import file_states
from rollbook.core.display import note
from rollbook.core.documents import read_json, write_json
from rollbook.core.errors import DataError
from rollbook.core.registry import AGENTS
from rollbook.core.stopping import time_to_save
from rollbook.core.tables import write_csv
from rollbook.data.fields import DataPath
from rollbook.data.mix import DataMix

_CURVE_FILE = "curve.csv"
_SUMMARY_FILE = "trained.json"  # in the scratch folder, once only the choice of a step is left


def train(
    out: Path,
    *inputs: DataPath,
    config: Any,
    seed: int,
    resume: Path,
    mix: DataMix | None = None,
    init: str | None = None,
    serving: Any = None,
    played_as: Mapping[str, Any] | None = None,
    earlier: Path | None = None,
    tensorboard: Path | None = None,
    workers: int = 1,
) -> dict[str, Any]:
    """Train the agent of `config.kind`, and choose the checkpoint that plays best.

    Args:
        out: The folder to fill.
        *inputs: Its datasets, and last, with `init`, the checkpoint that it starts from.
        config: The agent's parameters.
        seed: The seed of the training.
        resume: A folder that outlives a failed try. The agent works within it.
        mix: Which episodes it learns from.
        init: Which of that checkpoint's `steps` to start from, or an empty text for its own.
        serving: How its server is reached, if it has one.
        played_as: The keys of its evaluation that also hold for the choice of a step.
        earlier: A finished training that differs only in that choice, and so is not done again.
        tensorboard: The folder for TensorBoard's runs.
        workers: Cores to use.

    """
    agent: Agent = AGENTS.get(config.kind)
    base = None if init is None else Path(inputs[-1]).absolute()
    training = Training(
        out=resume / "out",
        config=config,
        seed=seed,
        inputs=inputs[:-1] if base else inputs,
        mix=mix or DataMix(),
        base=base,
        init=base and weights_of_base(base, init or ""),
        log=Log(resume / LOG_FILE),
        resumed=False,
        scratch=resume,
        serving=serving,
        played_as=played_as or {},
        workers=workers,
    )
    if earlier:
        summary = {k: v for k, v in read_manifest(earlier).summary.items() if k != "step"}
    elif not (summary := _summary_of_earlier_try(resume)):
        check_leaves_held_out(training)
        summary = _train_in_scratch(agent, training, tensorboard)
        write_json(resume / _SUMMARY_FILE, summary)
    link_tree(earlier or training.out, out)
    _drop_copied_records(out, base)
    if not (earlier or (out / _CURVE_FILE).exists()) and (curve := curve_of(rows_in(resume))):
        write_csv(out / _CURVE_FILE, curve)
    training = replace(training, out=out)
    return summary | agent.finish(
        training, choose_step(agent, training) if selects(config) else None
    )


def _summary_of_earlier_try(scratch: Path) -> dict[str, Any]:
    with suppress(DataError, FileNotFoundError):
        return dict(read_json(scratch / _SUMMARY_FILE, DataError, MAX_BYTES))
    return {}


def _train_in_scratch(agent: Agent, training: Training, tensorboard: Path | None) -> dict[str, Any]:
    """Let the agent train, on what an earlier try has left.

    A program that is not told `resumed` may refuse such files, as `lerobot-train` does. If it fails
    without touching them, it starts once more in an empty folder, and they are kept.
    """
    out = training.out
    left = _state_of(out)
    try:
        return _try_once(agent, training, tensorboard)
    except Exception:
        if not left or agent.is_told_of_resuming(training.config) or _state_of(out) != left:
            raise
    kept = keep(out, training.scratch.parent)
    note(f"`train` failed on the files of its last try, so it starts anew; they are kept in {kept}")
    try:
        return _try_once(agent, training, tensorboard)
    finally:
        if not _state_of(out):  # so they were not the cause
            shutil.rmtree(out, ignore_errors=True)
            kept.rename(out)


def _state_of(folder: Path) -> dict[Path, object]:
    """List what a folder holds, so that any write shows."""
    return {**dict.fromkeys(folder.rglob("*")), **file_states(folder)}


def _try_once(agent: Agent, training: Training, tensorboard: Path | None) -> dict[str, Any]:
    config, scratch = training.config, training.scratch
    _clear_if_nothing_saved(training)
    resumed = any(scratch.iterdir())
    training.out.mkdir(exist_ok=True)
    label, total_steps = f"train {config.kind}", agent.total_steps(config)
    try:
        with time_to_save(), following(scratch, label, tensorboard, total_steps) as log:
            return agent.train(replace(training, log=log, resumed=resumed))
    except BaseException:
        _clear_if_nothing_saved(training)
        raise


def _clear_if_nothing_saved(training: Training) -> None:
    """Leave nothing of a try from which there is nothing to resume."""
    with suppress(OSError):
        training.out.rmdir()
    if {each.name for each in training.scratch.iterdir()} <= set(OWN_FILES):
        for name in OWN_FILES:
            (training.scratch / name).unlink(missing_ok=True)


def _drop_copied_records(out: Path, base: Path | None) -> None:
    """Delete rollbook's records of another training, which come along with a copy of its folder."""
    for file in (*manifests_in(out), out / SELECTION_FILE):
        file.unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        if base and filecmp.cmp(base / _CURVE_FILE, out / _CURVE_FILE, shallow=False):
            (out / _CURVE_FILE).unlink()
