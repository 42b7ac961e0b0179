"""Find out which tasks a dataset's episodes were recorded in, without starting a simulator."""

from collections.abc import Iterator
from contextlib import contextmanager

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode
from rollbook.core.errors import DataError, MissingPartError, UsageError
from rollbook.core.recording import Recording
from rollbook.core.registry import RECORDINGS, TASKS, resolve
from rollbook.sim.simulate.config import SimulateConfig


def recording_in(dataset: Dataset, episode: Episode, task: str | None = None) -> Recording | None:
    """Ask each suite whether it knows the episode. `task` is the user's own choice, if any."""
    found = (resolve(read)(episode, dataset, task) for read in RECORDINGS.all().values())
    return next(filter(None, found), None)


def tasks_to_simulate(dataset: Dataset, config: SimulateConfig) -> dict[str, Recording | None]:
    """Give each task with a recording of it, or with None if its episodes start from seeds.

    A plan calls this often. So it reads few episodes, and takes each task's to follow each other.
    """
    found: dict[str, Recording | None] = {}

    def task_at(index: int) -> str:
        with naming_episode(dataset, index):
            episode = dataset.lazy_episode(index, cameras=())
            recording = recording_in(dataset, episode, config.task)
            task = recording.task if recording else _own_task(episode, config)
        found.setdefault(task, recording)
        return task

    def search(first: int, last: int) -> None:
        if task_at(first) != task_at(last) and last - first > 1:
            search(first, (first + last) // 2)
            search((first + last) // 2, last)

    if not len(dataset):
        raise DataError(f"{dataset.path} has no episodes")
    search(0, len(dataset) - 1)
    if config.task is None:
        return dict(sorted(found.items()))
    if config.task not in found:
        raise UsageError(f"{dataset.path} is of {', '.join(sorted(found))}, not of {config.task}")
    return {config.task: found[config.task]}


def task_to_render(dataset: Dataset) -> str:
    """Give the registered task whose simulator can play a dataset's first episode again."""
    if not len(dataset):
        raise DataError(f"{dataset.path} has no episodes")
    with naming_episode(dataset, 0):
        episode = dataset.lazy_episode(0, cameras=())
        recording = None if dataset.is_collected else recording_in(dataset, episode)
    if not (task := recording.task if recording else dataset.task or episode.task):
        raise UsageError(
            f"{dataset.path} names no task, so no simulator can play its episodes again"
        )
    if TASKS.find(task) is None:
        raise UsageError(f"no plugin registers {task}; name its file with --plugins")
    return task


@contextmanager
def naming_episode(dataset: Dataset, index: int) -> Iterator[None]:
    """Start the message of any fault with the episode that it is of."""
    try:
        yield
    except (DataError, UsageError, MissingPartError) as error:
        if f"episode {index}" in str(error):
            raise
        name = dataset.episode_name(index)
        where = f"{dataset.path}, episode {index}" + (f" ({name})" if name else "")
        raise type(error)(f"{where}: {error}") from None


def _own_task(episode: Episode, config: SimulateConfig) -> str:
    """Give the task of an episode that is no recording, if its actions can be played again."""
    if episode.start is None or TASKS.find(episode.task) is None:
        raise UsageError(
            "it does not say which simulator it was recorded in. `simulate` takes the HDF5 files "
            "of robosuite, robomimic and LIBERO, which have `states` and `model_file`"
        )
    if config.mode == "states":
        raise UsageError(f"it has no recorded states of {episode.task}; use the mode `actions`")
    return episode.task
