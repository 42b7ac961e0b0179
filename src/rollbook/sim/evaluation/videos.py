"""Film an evaluation's episodes by playing them again."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from rollbook.core.episode import Start
from rollbook.core.errors import PluginError, RollbookError
from rollbook.core.feature import cameras_in
from rollbook.core.progress import progress
from rollbook.core.registry import TASKS
from rollbook.core.task import Simulator
from rollbook.core.workers import map_in_order
from rollbook.rendering.config import MAIN_CAMERA, RenderConfig
from rollbook.sim.cameras import Cameras
from rollbook.sim.evaluation.results import EpisodeResult
from rollbook.sim.rollout import replay_actions

Films = Sequence[tuple[Path, EpisodeResult]]  # the videos of one task

_VIEW = RenderConfig(cameras=(MAIN_CAMERA,), size=(256, 256), quality="fast")
_BATCH = 32
_MOST_GAME_STEPS = 3000


def film_tasks(tasks: Sequence[Films], workers: int) -> None:
    """Write the videos. A task that cannot be drawn keeps its scores, and gets none."""
    with progress("videos", len(tasks)) as advance:
        # A process takes longer to start than a few tasks take to film.
        for _ in map_in_order(_make_filmer, tasks, min(workers, len(tasks) // 4)):
            advance(1)


def film_game(path: Path, game: EpisodeResult) -> None:
    """Write the video of an episode's first minutes, through the camera that its task observes."""
    from rollbook.data.formats.mp4 import write_clip  # an evaluation without videos needs no FFmpeg

    with closing(TASKS.get(game.task).make_for_store(**game.options)) as simulator:
        if not (cameras := cameras_in(simulator.features)):
            return
        outcomes = replay_actions(simulator, Start(game.seed), game.actions[:_MOST_GAME_STEPS])
        write_clip(path, (outcome.observation[cameras[0]] for outcome in outcomes), with_last=True)


def _make_filmer() -> Callable[[Films], None]:
    return _film_task


def _film_task(films: Films) -> None:
    first = films[0][1]
    with closing(TASKS.get(first.task).make(**first.options)) as simulator:
        for backend in ("cpu", "mujoco"):
            try:
                _film(films, simulator, _VIEW.model_copy(update={"backend": backend}))
                return
            except PluginError:
                raise
            except RollbookError as error:
                reason = error
        print(f"{simulator.task} gets no videos: {reason}", file=sys.stderr)


def _film(films: Films, simulator: Simulator, view: RenderConfig) -> None:
    from rollbook.data.formats.mp4 import write_clip

    with closing(Cameras(simulator, view)) as cameras:
        for path, result in films:
            shots = [
                cameras.shoot(simulator)
                for _ in replay_actions(simulator, Start(result.seed), result.actions)
            ]
            batches = (cameras.draw(shots[n : n + _BATCH]) for n in range(0, len(shots), _BATCH))
            frames = (frame for batch in batches for frame in next(iter(batch.values())))
            write_clip(path, frames, with_last=True)
