"""Film an evaluation's episodes by playing them again."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from rollbook.core.errors import PluginError, RollbookError
from rollbook.core.games import SCREEN, AtariConfig
from rollbook.core.progress import progress
from rollbook.core.registry import GAMES, TASKS
from rollbook.core.task import Simulator
from rollbook.core.workers import map_in_order
from rollbook.data.formats.mp4 import CLIP_FPS, write_clip
from rollbook.rendering.config import MAIN_CAMERA, RenderConfig
from rollbook.sim.cameras import Cameras
from rollbook.sim.evaluation.results import EpisodeResult
from rollbook.sim.rollout import retrace

Films = Sequence[tuple[Path, EpisodeResult]]  # of one task

_VIEW = RenderConfig(cameras=(MAIN_CAMERA,), size=(192, 192), quality="fast")
_MOST_GAME_STEPS = 3000


def film_tasks(tasks: Sequence[Films], workers: int) -> None:
    """Write the videos. A task that cannot be drawn keeps its scores, and gets none."""
    with progress("videos", len(tasks)) as advance:
        # A process takes longer to start than a few tasks take to film.
        for _ in map_in_order(_make_filmer, tasks, min(workers, len(tasks) // 4)):
            advance(1)


def film_game(path: Path, game: EpisodeResult, env: AtariConfig) -> None:
    """Write the video of a game's first minutes."""
    with closing(GAMES.get(env.env_id).raw(env)) as simulator:
        outcomes = retrace(simulator, game.seed, game.actions[:_MOST_GAME_STEPS])
        write_clip(path, (each.observation[SCREEN] for each in outcomes))


def _make_filmer() -> Callable[[Films], None]:
    return _film_task


def _film_task(films: Films) -> None:
    with closing(TASKS.get(films[0][1].task).make()) as simulator:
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
    stride = max(simulator.fps // CLIP_FPS, 1)  # which plays at about the simulator's own speed
    with closing(Cameras(simulator, view)) as cameras:
        for path, result in films:
            shots = [
                cameras.shoot(simulator)
                for step, _ in enumerate(retrace(simulator, result.seed, result.actions))
                if step % stride == 0 or step == len(result.actions)
            ]
            write_clip(path, *cameras.draw(shots).values())
