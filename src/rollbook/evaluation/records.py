"""What an evaluation leaves on disk: scores, a row an episode, and videos."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rollbook.core.progress import progress
from rollbook.core.tables import write_csv
from rollbook.core.workers import map_in_order
from rollbook.envs.metaworld.simulator import Simulator
from rollbook.evaluation.observations import Cameras
from rollbook.evaluation.scores import Trial, save_scores, score
from rollbook.formats.mp4 import write_clip
from rollbook.rendering.config import RenderConfig

_VIDEO = RenderConfig(cameras=("corner4",), size=(192, 192), quality="fast")
_STEPS_A_FRAME = 4  # which plays at the simulator's own speed


def save_records(out: Path, trials: Sequence[Trial], videos: int, workers: int) -> dict[str, Any]:
    """Write the records, with each task's first `videos` successes and failures on film."""
    counts: Counter[tuple[str, bool]] = Counter()
    rows, films = [], dict[str, list[tuple[str, Trial]]]()
    for trial in trials:
        counts[trial.task, trial.success] += 1
        is_filmed = counts[trial.task, trial.success] <= videos
        video = f"videos/{trial.task}-{trial.episode}.mp4" if is_filmed else ""
        if video:
            films.setdefault(trial.task, []).append((video, trial))
        rows.append(trial.row() | {"video": video})
    with progress("videos", len(films)) as advance:
        # A process takes longer to start than a few tasks take to film.
        for _ in map_in_order(partial(_filmer, out), films.values(), min(workers, len(films) // 4)):
            advance(1)
    write_csv(out / "episodes.csv", rows)
    return save_scores(out, score(trials))


def _filmer(out: Path) -> Callable[[list[tuple[str, Trial]]], None]:
    def film(trials: list[tuple[str, Trial]]) -> None:
        simulator = Simulator(trials[0][1].task)
        with closing(Cameras([simulator], _VIDEO)) as cameras:
            for name, trial in trials:
                simulator.reset(trial.seed)
                takes = [cameras.take([0])]
                for step, action in enumerate(trial.actions, start=1):
                    simulator.step(action)
                    if step % _STEPS_A_FRAME == 0 or step == len(trial.actions):
                        takes.append(cameras.take([0]))
                write_clip(out / name, np.concatenate([take[_VIDEO.cameras[0]] for take in takes]))

    return film
