"""Draw the pictures of a store that keeps only their recipe and their digests."""

import gc
import hashlib
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from typing import Any

import numpy as np

from rollbook.core.episode import SCENE, Array, Episode
from rollbook.core.errors import DataError, UsageError, explain_missing_dependency
from rollbook.core.registry import TASKS
from rollbook.core.task_lookup import simulator_options
from rollbook.data.formats.store.layout import DIGEST_BYTES
from rollbook.data.formats.store.reader import Store
from rollbook.data.images import interleaved
from rollbook.rendering.config import PICTURE_VERSION, RenderConfig
from rollbook.sim.cameras import Cameras, in_batches
from rollbook.sim.episodes import simulator_for
from rollbook.sim.shots import shots_of

_BATCH = 32
_idle: list[tuple[object, "_Rig"]] = []  # in the order of their last use
_lock, _unread = threading.Lock(), threading.local()


class _Rig:
    """A task's simulator with its cameras."""

    def __init__(self, first: Episode, config: RenderConfig, threads: int) -> None:
        self.simulator = simulator_for(first)
        self.cameras = Cameras(self.simulator, config, threads)

    def close(self) -> None:
        self.cameras.close()
        self.simulator.close()


def recipe_of(task: str, config: RenderConfig) -> dict[str, Any]:
    """Give all that it takes to draw the same pictures again."""
    versions = {name: metadata.version(name) for name in TASKS.get(task).packages}
    versions |= {"rollbook's renderer": str(PICTURE_VERSION), "processor": platform.machine()}
    return {"render": config.model_dump(mode="json"), "versions": versions}


def digests_of(rows: Array, *, is_image: bool) -> Array:
    """Give each row's SHA-256, cut short. A picture is hashed one colour after another."""
    plain = (np.ascontiguousarray(row.transpose(2, 0, 1) if is_image else row) for row in rows)
    digests = b"".join(hashlib.sha256(row.data).digest()[:DIGEST_BYTES] for row in plain)
    return np.frombuffer(digests, np.uint8).reshape(-1, DIGEST_BYTES)


def draw_again(store: Store, index: int, key: str, rows: range) -> Array:
    """Give some rows of one field. The other fields come with it, and wait for the next calls."""
    request, fields = getattr(_unread, "last", (None, {}))
    if request != (store, index, rows) or key not in fields:
        fields.clear()
        _unread.last = (store, index, rows), (fields := _draw(store, index, rows))
    drawn: Array = fields.pop(key)
    return drawn


def _draw(store: Store, index: int, rows: range) -> dict[str, Array]:
    where, episode = f"{store.path}, episode {index}", store.episode_without_images(index)
    with _borrowed_rig(store, episode) as rig:
        features = rig.cameras.fields
        if {k: feature.shape for k, feature in features.items()} != store.drawn_shapes:
            raise DataError(f"{store.path}: its recipe does not give the fields that it lists")
        fields = {
            k: np.empty((len(rows), *feature.shape), feature.dtype)
            for k, feature in features.items()
        }
        wanted = {key: store.stored(key, index, slice(rows.start, rows.stop)) for key in fields}
        shots = shots_of(episode, rows, rig.simulator, rig.cameras, where=where, is_proven=True)
        span = slice(0, 0)
        for batch in in_batches(shots, _BATCH):
            span = slice(span.stop, span.stop + len(batch))
            for key, drawn in rig.cameras.draw(batch).items():
                is_image = features[key].kind == "image"
                differs = (digests_of(drawn, is_image=is_image) != wanted[key][span]).any(axis=1)
                if differs.any():
                    step = rows[span.start + differs.argmax()]
                    raise DataError(
                        f"{where}, step {step}: {key} is not drawn as it "
                        f"was when the dataset was made. {_explain_difference(store)}"
                    )
                fields[key][span] = interleaved(drawn) if is_image else drawn
    return fields


@contextmanager
def _borrowed_rig(store: Store, episode: Episode) -> Iterator[_Rig]:
    """Lend a simulator with its cameras. Up to `store.keep_open` are kept for later calls."""
    config = _config(store)
    # A recorded scene may have other bodies, and so other labels, than its task's own.
    scene = (simulator_options(episode), store.path if SCENE in episode.metadata else None)
    name = (TASKS.find(store.task), config, store.threads, scene)
    with _lock:
        place = next((n for n, (key, _) in enumerate(_idle) if key == name), None)
        rig = None if place is None else _idle.pop(place)[1]
        while rig is None and len(_idle) >= store.keep_open:
            _idle.pop(0)[1].close()
            gc.collect()  # it refers to itself, and is large
    if rig is None:
        if TASKS.find(store.task) is None:
            raise UsageError(
                f"{store.path} draws its frames when they are read, and no plugin registers "
                f"{store.task}; name its file with --plugins"
            )
        with explain_missing_dependency():
            rig = _Rig(store.episode_without_images(0), config, store.threads)
    try:
        yield rig
    finally:
        with _lock:
            _idle.append((name, rig))


def _config(store: Store) -> RenderConfig:
    try:
        return RenderConfig.parse(store.attributes["recipe"]["render"])
    except (UsageError, LookupError, TypeError) as error:
        raise DataError(f"{store.path}: the attribute recipe cannot be used: {error}") from None


def _explain_difference(store: Store) -> str:
    config, then = _config(store), store.attributes["recipe"].get("versions")
    now = recipe_of(store.task, config)["versions"]
    then = then if isinstance(then, dict) else {}
    changes = [f"{k} was {then.get(k)} and is {v}" for k, v in now.items() if then.get(k) != v]
    if not changes:
        changes = ["the store's states or digests have changed"]
        if TASKS.source_of(store.task):
            changes.append("or the task's code has")
        if config.backend == "mujoco":
            changes.append("or the OpenGL driver has")
    return f"The cause: {', '.join(changes)}. `rollbook render` makes a new dataset of it"
