"""Serve a checkpoint to openpi's clients."""

import logging
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from http import HTTPStatus
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection
from websockets.sync.server import serve as listen

from rollbook.agents.cards import DataCard, kind_of, read_card
from rollbook.agents.loading import load_policy
from rollbook.agents.remote.config import NESTING, ServerConfig
from rollbook.agents.remote.wire import MAX_MESSAGE_BYTES, pack, unpack
from rollbook.core.episode import Array
from rollbook.core.errors import RollbookError, UsageError, unknown_name
from rollbook.core.plugins import blaming_plugins
from rollbook.core.policy import Policy


def serve(
    checkpoint: Path | str,
    port: int = 8000,
    host: str = "127.0.0.1",
    *,
    task: str | None = None,
    config: ServerConfig | None = None,
    device: str = "cpu",
) -> None:
    """Answer observations with actions until the process is stopped.

    A connection is one episode, unless a message has `reset` true. The task is the message's
    `task`, or else `task`, or else the one whose instruction its `prompt` is.
    """
    handler = _Handler(Path(checkpoint), task, config or ServerConfig(), device)
    quiet = logging.Logger(__name__, logging.CRITICAL)  # a client's faults are no tracebacks here
    options: dict[str, Any] = {"compression": None, "ping_interval": None, "logger": quiet}
    try:
        # Without an origin, or any page in the user's browser could connect.
        server = listen(
            handler,
            host,
            port,
            max_size=MAX_MESSAGE_BYTES,
            origins=[None],
            process_request=_health,
            **options,
        )
    except OSError as error:
        raise UsageError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    with server:
        print(
            f"serving {checkpoint} at ws://{host}:{server.socket.getsockname()[1]}",
            file=sys.stderr,
            flush=True,
        )
        server.serve_forever()


def _health(connection: ServerConnection, request: Request) -> Response | None:
    return connection.respond(HTTPStatus.OK, "OK\n") if request.path == "/healthz" else None


class _Handler:
    """Lends each connection a policy of its own. One computes at a time."""

    def __init__(
        self, checkpoint: Path, task: str | None, config: ServerConfig, device: str
    ) -> None:
        self._checkpoint, self._task, self._config, self._device = checkpoint, task, config, device
        self._idle, self._lock = [load_policy(checkpoint, device)], threading.Lock()
        self._texts: Mapping[str, list[str]] = {"": []}
        about = {}
        if kind_of(checkpoint) not in ("dqn", "maml"):
            card = read_card(checkpoint, DataCard)
            if view := getattr(self._idle[0], "view", None):
                card.views = dict.fromkeys(card.tasks, view)
            self._texts, about = card.instructions, card.model_dump(mode="json")
        self._metadata = pack({"rollbook": about})

    def __call__(self, connection: ServerConnection) -> None:
        policy, playing = None, None
        with suppress(ConnectionClosed):
            connection.send(self._metadata)
            try:
                for frame in connection:
                    if isinstance(frame, str):
                        raise UsageError("expected a binary message, found text")
                    message = unpack(frame)
                    with self._lock, blaming_plugins("the policy"):
                        observations = self._observations(message)
                        task = self._task_of(message, observations, playing)
                        policy = policy or self._take()
                        if task != playing or message.get("reset") is True:
                            policy.reset(playing := task)
                        actions = np.asarray(policy.act(observations), np.float32)[0]
                    connection.send(pack({self._config.action_key: np.atleast_2d(actions)}))
            except RollbookError as error:
                print(f"error: {error}", file=sys.stderr, flush=True)
                connection.send(str(error))
                connection.close(CloseCode.INTERNAL_ERROR)
            finally:
                self._idle += [policy] if policy else []

    def _take(self) -> Policy:
        return self._idle.pop() if self._idle else load_policy(self._checkpoint, self._device)

    def _observations(self, message: Mapping[Any, Any]) -> dict[str, Array]:
        found = {k: v for k, v in message.items() if k not in ("task", "reset", "prompt")}
        found |= {"instruction": message["prompt"]} if "prompt" in message else {}
        for ours, _, keys in self._config.observations:
            try:
                found[ours] = reduce(getitem, keys, message)
            except (LookupError, TypeError):
                raise unknown_name("key", NESTING.join(keys), map(str, message)) from None
        texts = {k: v.decode(errors="replace") for k, v in found.items() if isinstance(v, bytes)}
        return {
            k: np.array([v], object if isinstance(v, str) else None)
            for k, v in (found | texts).items()
        }

    def _task_of(
        self, message: Mapping[Any, Any], observations: Mapping[str, Array], playing: str | None
    ) -> str:
        if task := message.get("task") or self._task:
            return str(task)
        prompt = observations.get("instruction", [None])[0]
        fitting = [task for task, texts in self._texts.items() if prompt in texts] or [*self._texts]
        if len(fitting) > 1 and playing not in fitting:
            raise UsageError(
                f"the policy knows the tasks {fitting}; send `task`, or serve it with --task"
            )
        return playing if playing is not None and playing in fitting else fitting[0]
