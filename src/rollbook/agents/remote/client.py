"""A policy that a server computes."""

import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self

import numpy as np
from pydantic import ValidationError
from websockets.exceptions import InvalidStatus, InvalidURI, WebSocketException
from websockets.sync.client import ClientConnection, connect

from rollbook.agents.cards import DataCard
from rollbook.agents.remote.access import authorization
from rollbook.agents.remote.config import EVERY_STEP, ServerConfig
from rollbook.agents.remote.wire import MAX_MESSAGE_BYTES, MAX_VALUES, as_array, pack, unpack
from rollbook.core.display import printable
from rollbook.core.episode import Array, Floats
from rollbook.core.errors import DataError, RollbookError, UsageError, shorten, unknown_name
from rollbook.core.settings import explain

_RETRY_SECONDS = 0.2
_LAST_LINES = 10
_MAX_ERROR_LENGTH = 20_000
MAX_CHUNK_VALUES = 100_000
_MAX_METADATA_VALUES = 8 * MAX_VALUES  # rollbook's lists all the episodes that were trained on


class RemotePolicy:
    """A `Policy`. Each episode has a connection of its own, so a server may remember it."""

    def __init__(
        self,
        url: str,
        config: ServerConfig | None = None,
        is_alive: Callable[[], bool] | None = None,
    ) -> None:
        """Wait for the server, for as long as its process `is_alive`."""
        self._url, self._config, self._task = url, config or ServerConfig(), ""
        self._open, self._connections = ExitStack(), dict[int, ClientConnection]()
        self.metadata = self._wait(is_alive)

    @property
    def card(self) -> DataCard | None:
        """What `rollbook serve` tells of the policy's training. Other servers tell nothing."""
        try:
            described = self.metadata.get("rollbook")
            return DataCard.model_validate(described) if described else None
        except ValidationError as error:
            raise DataError(explain(error, f"the metadata of {self._url}")) from None

    @property
    def is_foreign(self) -> bool:
        """Whether it is any other server than `rollbook serve`."""
        return "rollbook" not in self.metadata

    def reset(self, task: str) -> None:
        """End the last episodes' connections."""
        self._task = task
        self.close()

    def act(self, observations: Mapping[str, Array]) -> Floats:
        """Ask for each running episode's chunk, and give them as (B, K, A)."""
        count = len(observations["instruction"])
        rows = list(getattr(observations, "running", range(count)))
        messages = [pack(self._message(observations, row)) for row in rows]
        # All are sent before any answer is awaited, so that the server always has the next.
        with self._blaming(), ThreadPoolExecutor(len(rows)) as waiting:
            for row in (row for row in rows if row not in self._connections):
                self._connections[row], _ = self._connect()
            answers = waiting.map(self._exchange, map(self._connections.get, rows), messages)
            chunks = dict(zip(rows, map(self._actions, answers), strict=True))
        if len(shapes := sorted({each.shape for each in chunks.values()})) > 1:
            raise self._fault(f"answered with actions of the shapes {shapes[0]} and {shapes[1]}")
        return np.stack([chunks.get(row, np.zeros(shapes[0], np.float32)) for row in range(count)])

    def close(self) -> None:
        """Close all connections."""
        self._connections.clear()
        self._open.close()

    def _wait(self, is_alive: Callable[[], bool] | None) -> dict[Any, Any]:
        deadline, has_said = time.monotonic() + self._config.wait, False
        with self._blaming():
            while True:
                try:
                    metadata = self._connect(max(deadline - time.monotonic(), 1))[1]
                    self.close()
                    return metadata
                except (ConnectionError, TimeoutError) as error:
                    if is_alive and not is_alive():
                        raise self._fault("ended before it took a connection") from None
                    if time.monotonic() > deadline:
                        raise self._fault(
                            f"did not start within {self._config.wait:g} s ({error}); "
                            "`wait` allows more"
                        ) from None
                if not has_said:
                    print(f"waiting for the server at {self._url}", file=sys.stderr, flush=True)
                has_said = True
                time.sleep(_RETRY_SECONDS)

    def _connect(self, seconds: float | None = None) -> tuple[ClientConnection, dict[Any, Any]]:
        # No pings: a server that is busy with a long inference cannot answer them.
        opening = connect(
            self._url,
            additional_headers={"Authorization": key} if (key := authorization()) else None,
            compression=None,
            proxy=None,
            ping_interval=None,
            max_size=MAX_MESSAGE_BYTES,
            max_queue=1,
            open_timeout=seconds or self._config.timeout,
            close_timeout=1,
        )
        connection = self._open.enter_context(opening)
        return connection, self._exchange(connection, None)

    def _exchange(self, connection: ClientConnection, message: bytes | None) -> dict[Any, Any]:
        def cut() -> None:  # since sending to a server that has stopped reading never times out
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(self._config.timeout, cut)
        timer.start()
        try:
            if message:
                connection.send(message)
            answer = connection.recv()
        except (WebSocketException, OSError):
            if timer.finished.wait(0.05):
                raise self._fault(
                    f"gave no answer within {self._config.timeout:g} s; `timeout` allows more"
                ) from None
            raise
        finally:
            timer.cancel()
        if isinstance(answer, str):
            last = answer[-_MAX_ERROR_LENGTH:].splitlines()[-_LAST_LINES:]
            lines = (printable(line[:500]) for line in last)
            raise self._fault("\n".join(["answered with an error:", *lines]))
        return unpack(answer, MAX_VALUES if message else _MAX_METADATA_VALUES)

    def _message(self, observations: Mapping[str, Array], row: int) -> dict[str, Any]:
        message: dict[str, Any] = {}
        for ours, columns, (*groups, key) in self._config.observations:
            if ours not in observations:
                raise UsageError(f"map: {unknown_name('observation', ours, observations)}")
            place = message
            for group in groups:
                place = place.setdefault(group, {})
            value = observations[ours][row]
            place[key] = value[columns] if np.ndim(value) else value
        if not message and hasattr(observations, "to_send"):  # a protocol's own fields
            return {key: observations[key][row] for key in observations.to_send}
        if not message:
            message = {key: rows[row] for key, rows in observations.items()}
            message |= {"prompt": message["instruction"]}
        return message | ({} if self.is_foreign else {"task": self._task, EVERY_STEP: True})

    def _actions(self, answer: Mapping[Any, Any]) -> Floats:
        if (key := self._config.action_key) not in answer:
            raise self._fault(f"answered with the keys {shorten(list(answer))}, and no {key!r}")
        given = as_array(answer[key], key)
        if given.dtype.kind not in "biuf" or not given.size:
            raise self._fault(f"answered with {shorten(answer[key])}; expected an array of actions")
        if given.size > MAX_CHUNK_VALUES:
            raise self._fault(
                f"answered with actions of the shape {given.shape}, "
                f"over the limit of {MAX_CHUNK_VALUES:,} numbers"
            )
        with np.errstate(over="ignore"):
            return np.atleast_2d(given if given.dtype == np.float64 else given.astype(np.float32))

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except (InvalidURI, ValueError) as error:
            raise UsageError(f"{self._url} is no address such as ws://HOST:PORT: {error}") from None
        except InvalidStatus as error:
            reason = printable(
                bytes(error.response.body or b"")[:300].decode(errors="replace").strip()
            )
            status = error.response.status_code
            raise self._fault(f"refused the connection with HTTP {status}: {reason}") from None
        except DataError as error:
            raise self._fault(f"cannot be understood: {error}") from None
        except (WebSocketException, OSError) as error:
            raise self._fault(f"closed the connection or cannot be reached: {error}") from None

    def _fault(self, text: str) -> RollbookError:
        return RollbookError(f"the server at {self._url} {text}")


class Connections:
    """Makes the policy of one server, in this process or in a worker, and closes this process's."""

    def __init__(self, url: str, config: ServerConfig | None) -> None:
        self._arguments = url, config
        self._policy: RemotePolicy | None = None

    def __call__(self) -> RemotePolicy:
        """Give this process's policy."""
        self._policy = self._policy or RemotePolicy(*self._arguments)
        return self._policy

    def __reduce__(self) -> tuple[Any, ...]:
        return Connections, self._arguments

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._policy:
            self._policy.close()
