"""Keep the finished batches of a server's evaluation, so that an interrupted one can go on."""

import json
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import platformdirs

from rollbook.artifacts.staging import replacing
from rollbook.core.digests import KEY_LENGTH, digest_of
from rollbook.rendering.config import RenderConfig
from rollbook.sim.evaluation.results import EpisodeResult

KEPT_DAYS = 3


class Journal:
    """A folder in the user's cache, with a file for each batch. It goes when all are done."""

    def __init__(self, about: object) -> None:
        """`about` is a JSON value of all that decides the episodes, as far as that can be known."""
        cache = platformdirs.user_cache_path("rollbook")
        self._folder = cache / "unfinished" / digest_of(about)[:KEY_LENGTH]

    def add(self, batch: Sequence[EpisodeResult]) -> None:
        """Keep a batch of episodes."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(self._folder / self._name(batch[0].task, batch[0].episode)) as file:
            file.write(json.dumps([_as_json(result) for result in batch]).encode())

    def find(self, task: str, first: int) -> list[EpisodeResult] | None:
        """Give the batch that starts with a task's episode `first`, if it was played lately."""
        path = self._folder / self._name(task, first)
        with suppress(OSError, ValueError, TypeError, LookupError):
            if time.time() - path.stat().st_mtime < KEPT_DAYS * 86_400:
                return [_from_json(values) for values in json.loads(path.read_bytes())]
        return None

    def discard(self) -> None:
        """Forget all batches."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def _name(self, task: str, first: int) -> str:
        return f"{task.replace('/', '-')}-{first}.json"


def _as_json(result: EpisodeResult) -> dict[str, Any]:
    view = result.view and result.view.model_dump(mode="json")
    actions = {"actions": result.actions.tolist(), "dtype": result.actions.dtype.name}
    return result._asdict() | actions | {"view": view}


def _from_json(values: dict[str, Any]) -> EpisodeResult:
    values["actions"] = np.array(values["actions"], values.pop("dtype"))
    values["view"] = values["view"] and RenderConfig.parse(values["view"])
    return EpisodeResult(**values)
