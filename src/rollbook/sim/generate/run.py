"""Make attempt after attempt, and keep the successes as a store."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.dataset import Dataset
from rollbook.core.errors import DataError, UsageError
from rollbook.core.progress import progress
from rollbook.core.registry import TASKS
from rollbook.core.task import Simulator
from rollbook.core.workers import map_in_order
from rollbook.data.fields import DataPath
from rollbook.data.formats.store.reader import Store
from rollbook.data.formats.store.resumable import ResumableStore
from rollbook.data.opening import open_dataset
from rollbook.sim.episodes import store_attributes
from rollbook.sim.generate import report
from rollbook.sim.generate.attempts import Attempter, Recipe, Source
from rollbook.sim.generate.config import GenerateConfig
from rollbook.sim.generate.demonstrations import Chosen, Track, choose, follow, options_of
from rollbook.sim.generate.response import measure_response
from rollbook.sim.generate.scene import SceneReader
from rollbook.sim.generate.segments import find_segments, named_segments
from rollbook.sim.generate.transfer import pieces_of
from rollbook.sim.simulate.survey import naming_episode

HOPELESS_AFTER = 50  # attempts without any success


def generate(
    out: Path,
    *inputs: DataPath,
    task: str,
    config: GenerateConfig,
    names: Sequence[str],
    resume: Path,
    earlier: Path | None = None,
    workers: int = 1,
) -> dict[str, Any]:
    """Write a store of `config.episodes` episodes of `task` to `out`, and return its counts.

    `names` are those of the `inputs`. No success is played that `resume` or `earlier` holds.
    """
    datasets = [open_dataset(path) for path in inputs]
    chosen, left_out = choose(datasets, task, config.demonstrations)
    options = options_of(datasets, chosen, task)
    with closing(TASKS.get(task).make(**options)) as simulator:
        recipe, tracks = prepare(datasets, chosen, simulator, options, config)
        described = report.describe_demonstrations(recipe, tracks, chosen, names)
        digest = _digest_of(tracks)
        same, known = _still_wanted(earlier, digest, config) if earlier else (0, [])
        attempter = Attempter(recipe, simulator)
        with ResumableStore(resume, earlier=earlier, same=same) as store:
            rows = _play(
                store, attempter, recipe, config, workers, known, resume / "attempts.jsonl"
            )
            successes = store.writer.episodes
            if successes < config.episodes:
                raise DataError(report.explain_shortfall(task, config.episodes, rows, described))
            counts = {"attempts": len(rows), "successes": successes}
            attributes = store_attributes(simulator, has_expert=True) | {"seed_base": config.seed}
            store.finish(out, attributes | counts | {report.DEMONSTRATIONS_DIGEST: digest})
        failures = [attempter(number) for number in report.failures_to_show(rows)]
    report.write(out, recipe, described, left_out, rows, failures)
    return {
        "task": task,
        "episodes": successes,
        "steps": store.writer.steps,
        **counts,
        "demonstrations": len(chosen),
        "left_out": left_out,
    }


def prepare(
    datasets: Sequence[Dataset],
    chosen: Sequence[Chosen],
    simulator: Simulator,
    options: dict[str, Any],
    config: GenerateConfig,
) -> tuple[Recipe, list[Track]]:
    """Cut the demonstrations into pieces that `simulator` can play."""
    task = TASKS.get(simulator.task)
    if not task.has_success:
        raise UsageError(f"{task.name} has no success by which attempts could be kept")
    scene = SceneReader(simulator)
    tracks = follow(datasets, chosen, simulator)
    response = measure_response(simulator, scene, tracks[0])
    present, sources = scene.bodies(simulator.reset(0)), []
    for (number, index), track in zip(chosen, tracks, strict=True):
        with naming_episode(datasets[number], index):
            segments = (
                named_segments(track, config.segments) if config.segments else find_segments(track)
            )
            needed = {name for each in segments for name in (each.reference, each.carried) if name}
            if absent := sorted(needed & track.bodies.keys() - present.keys()):
                raise UsageError(f"it handles {absent[0]}, which {task.name} does not have")
        pieces = pieces_of(track, segments, response)
        sources.append(Source(track.identities, track.instruction, pieces))
    return Recipe(task.name, options, sources, response, config.seed, config.noise), tracks


def _play(
    store: ResumableStore,
    attempter: Attempter,
    recipe: Recipe,
    config: GenerateConfig,
    workers: int,
    known: list[report.Row],
    journal: Path,
) -> list[report.Row]:
    """Add successes to the store until it has enough, and give every attempt's row."""
    writer = store.writer
    done = int(writer.meta("attempt")[-1]) + 1 if writer.episodes else 0
    noted = {row["attempt"]: row for row in chain(known, _rows_in(journal))}
    rows = [noted.get(number) or report.row_of(attempter(number)) for number in range(done)]
    make = partial(Attempter, recipe) if workers > 1 else lambda: attempter
    with (
        closing(map_in_order(make, range(done, config.attempt_limit), workers)) as attempts,
        progress(f"generate {recipe.task}", config.episodes) as advance,
        journal.open("a") as file,
    ):
        advance(writer.episodes)
        while writer.episodes < config.episodes and (writer.episodes or len(rows) < HOPELESS_AFTER):
            if (attempt := next(attempts, None)) is None:
                break
            rows.append(report.row_of(attempt))
            print(f"\n{json.dumps(rows[-1])}", end="", file=file, flush=True)
            if attempt.episode:
                writer.add(attempt.episode)
                store.save_if_due()
                advance(1)
    return rows


def _rows_in(journal: Path) -> Iterator[report.Row]:
    """Read what a killed job has noted, without a line that it did not finish."""
    for line in journal.read_bytes().splitlines() if journal.exists() else ():
        with suppress(ValueError):
            yield json.loads(line)


def _still_wanted(
    earlier: Path, digest: str, config: GenerateConfig
) -> tuple[int, list[report.Row]]:
    """Count the earlier store's episodes that the new one begins with too, and give its rows."""
    store = Store(earlier)
    if store.attributes.get(report.DEMONSTRATIONS_DIGEST) != digest:
        return 0, []
    within = int((store.meta["attempt"] < config.attempt_limit).sum())
    return min(within, config.episodes), report.read(earlier)["attempts"]


def _digest_of(tracks: Sequence[Track]) -> str:
    digest = hashlib.sha256()
    for track in tracks:
        digest.update(repr((track.identities, track.instruction)).encode())
        places = ([body.position for body in bodies] for bodies in track.bodies.values())
        for rows in (track.actions, track.hand, track.rotation, track.fingers, *places):
            digest.update(np.ascontiguousarray(rows).tobytes())
    return digest.hexdigest()
