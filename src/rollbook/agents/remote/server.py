"""Serve a checkpoint to openpi's clients."""

import logging
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import partial, reduce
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

from rollbook.agents.cards import DataCard, agent_of, read_card
from rollbook.agents.remote import access
from rollbook.agents.remote.config import EVERY_STEP, NESTING, ServerConfig
from rollbook.agents.remote.pool import PolicyPool
from rollbook.agents.remote.wire import MAX_MESSAGE_BYTES, as_array, pack, unpack
from rollbook.core.display import printable
from rollbook.core.episode import Array
from rollbook.core.errors import RollbookError, UsageError, shorten, unknown_name
from rollbook.core.plugins import blaming_plugins
from rollbook.core.policy import act_ahead
from rollbook.core.protocol import Message, Protocol
from rollbook.core.registry import PROTOCOLS, resolve
from rollbook.data.pictures import resize_frames

MAX_CONNECTIONS = 256
MAX_KEYS = 1024
MAX_TEXT_LENGTH = 10_000  # of a task or an instruction
_SECONDS_FOR_A_SLOT = 0.1  # a connection that has just closed may not have freed its own yet


def serve(
    checkpoint: Path | str,
    port: int = 8000,
    host: str = "127.0.0.1",
    *,
    task: str | None = None,
    config: ServerConfig | None = None,
    device: str = "cpu",
    max_connections: int = MAX_CONNECTIONS,
) -> None:
    """Answer observations with actions until the process is stopped.

    An answer is a whole chunk. A connection is one episode, unless a message has `reset` true or
    is from openpi's LIBERO client, whose episodes are told apart by the hand's jump. The task is
    the message's `task`, or else `task`, or else the one whose instruction its `prompt` is.

    Args:
        checkpoint: A folder that training wrote.
        port: The port to listen on, or 0 for any free one.
        host: The address to listen on. On loopback, Linux users other than this one are refused.
            With `ROLLBOOK_API_KEY` set, those who send that key are let in instead, on any address.
        task: The task to act on, where a message names none.
        config: How the keys of messages map to observations and actions.
        device: Where a built-in policy computes: `auto`, `cpu` or `cuda`.
        max_connections: How many may be open at once. Further ones are refused.

    """
    if max_connections < 1:
        raise UsageError(f"max_connections must be at least 1, found {max_connections}")
    handler = _Handler(Path(checkpoint), task, config or ServerConfig(), device, max_connections)

    def admit(connection: ServerConnection, request: Request) -> Response | None:
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        keys, is_local = request.headers.get_all("Authorization"), access.is_loopback(server.socket)
        reason = access.refusal(connection.socket, keys, is_local=is_local)
        return connection.respond(HTTPStatus.FORBIDDEN, f"{reason}\n") if reason else None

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
            max_queue=1,
            process_request=admit,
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
        if not access.is_loopback(server.socket) and not access.authorization():
            print(
                f"anybody who reaches it can use the policy; {access.KEY_VARIABLE} sets a key",
                file=sys.stderr,
                flush=True,
            )
        server.serve_forever()


class _Handler:
    """Lends each connection a policy of its own. One computes at a time."""

    def __init__(
        self, checkpoint: Path, task: str | None, config: ServerConfig, device: str, slots: int
    ) -> None:
        self._task, self._config, self._max_connections = task, config, slots
        self._policies, self._lock = PolicyPool(checkpoint, device), threading.Lock()
        self._slots = threading.Semaphore(slots)
        self._texts: Mapping[str, list[str]] = {"": []}
        about = {}
        if agent_of(checkpoint).learns_from_data:
            card = read_card(checkpoint, DataCard)
            if view := getattr(self._policies.first, "view", None):
                card.views = dict.fromkeys(card.tasks, view)
            self._texts, about = card.instructions, card.model_dump(mode="json")
        self._metadata = pack({"rollbook": about})

    def __call__(self, connection: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            try:
                if not self._slots.acquire(timeout=_SECONDS_FOR_A_SLOT):
                    raise UsageError(
                        f"the server has its limit of {self._max_connections} open connections; "
                        "play fewer episodes at once, or raise its --max-connections"
                    )
                try:
                    self._play(connection)
                finally:
                    self._slots.release()
            except RollbookError as error:
                lines = (printable(line) for line in str(error).splitlines())
                print("error:", "\n".join(lines), file=sys.stderr, flush=True)
                connection.send(str(error).encode(errors="replace").decode())
                connection.close(CloseCode.INTERNAL_ERROR)

    def _play(self, connection: ServerConnection) -> None:
        policy, playing, told = None, None, None
        last: Message | None = None  # of a benchmark's own client, and then the answer to it
        actions = np.empty(0)
        connection.send(self._metadata)
        try:
            for frame in connection:
                if isinstance(frame, str):
                    raise UsageError("expected a binary message, found text")
                with self._lock, blaming_plugins("the policy"):
                    message = unpack(frame)
                    observations = self._observations(message)
                    task = self._task_of(message, observations, playing)
                    prompt = observations.get("instruction", [None])[0]
                    is_new = task != playing or message.get("reset") is True
                    if script := self._script_of(message):
                        last = resolve(script.read_message or "")(observations, last, actions)
                        observations |= self._at_trained_sizes(last.observations)
                        is_new |= last.is_first or prompt != told
                    policy, told = self._policies.take() if policy is None else policy, prompt
                    if is_new:
                        policy.reset(playing := task)
                    act = policy.act if message.get(EVERY_STEP) else partial(act_ahead, policy)
                    actions = np.atleast_2d(np.asarray(act(observations), np.float32)[0])
                    if script and len(actions) < (script.execute or 1):
                        raise UsageError(
                            f"this client plays {script.execute} actions of each answer, and the "
                            f"policy predicts {len(actions)}; train it with a longer `chunk`"
                        )
                    del message, observations  # or each idle connection would hold its last
                connection.send(pack({self._config.action_key: actions}))
        finally:
            if policy is not None:
                self._policies.give_back(policy)

    def _script_of(self, message: Mapping[Any, Any]) -> Protocol | None:
        """Recognise a benchmark's own client by its keys, for a policy of that benchmark."""
        if self._config.map:
            return None
        for protocol in (known for known in PROTOCOLS.all().values() if known.read_message):
            if protocol.fields.keys() <= message.keys() and self._texts.keys() & set(
                protocol.tasks
            ):
                return protocol
        return None

    def _at_trained_sizes(self, observations: Mapping[str, Array]) -> dict[str, Array]:
        view: Any = getattr(self._policies.first, "view", None)
        cameras = observations.keys() & set(view.cameras if view else ())
        scaled = {name: resize_frames(observations[name], view.size_of(name)) for name in cameras}
        return {**observations, **scaled}

    def _observations(self, message: Mapping[Any, Any]) -> dict[str, Array]:
        if len(message) > MAX_KEYS:
            raise UsageError(f"a message has {len(message):,} keys, over the limit of {MAX_KEYS:,}")
        found = {
            k: v for k, v in message.items() if k not in ("task", "reset", "prompt", EVERY_STEP)
        }
        found |= {"instruction": message["prompt"]} if "prompt" in message else {}
        for ours, _, keys in self._config.observations:
            try:
                found[ours] = reduce(getitem, keys, message)
            except (LookupError, TypeError):
                raise unknown_name("key", NESTING.join(keys), map(str, message)) from None
        texts = {k: v.decode(errors="replace") for k, v in found.items() if isinstance(v, bytes)}
        found |= texts
        if "instruction" in found:
            found["instruction"] = _text(found["instruction"], "the instruction")
        return {key: as_array(value, shorten(key))[None] for key, value in found.items()}

    def _task_of(
        self, message: Mapping[Any, Any], observations: Mapping[str, Array], playing: str | None
    ) -> str:
        named = message.get("task")
        if task := (named is not None and _text(named, "task")) or self._task:
            return task
        prompt = observations.get("instruction", [None])[0]
        fitting = [task for task, texts in self._texts.items() if prompt in texts] or [*self._texts]
        if len(fitting) > 1 and playing not in fitting:
            raise UsageError(
                f"the policy knows the tasks {fitting}; send `task`, or serve it with --task"
            )
        return playing if playing is not None and playing in fitting else fitting[0]


def _text(value: Any, name: str) -> str:
    """Take a text in any of the forms that clients send one in."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if not isinstance(value, str | bytes):
        raise UsageError(f"{name} is {shorten(value)}; expected one text")
    if len(value) > MAX_TEXT_LENGTH:
        raise UsageError(f"{name} is longer than the limit of {MAX_TEXT_LENGTH:,} characters")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
