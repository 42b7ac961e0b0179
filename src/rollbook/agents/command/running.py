"""Train an agent by one shell command, and play it through the server that another starts."""

import os
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from rollbook.agents.command import template
from rollbook.agents.command.config import Serving
from rollbook.agents.command.scripts import note_scripts
from rollbook.agents.contract import Training
from rollbook.agents.remote.client import RemotePolicy
from rollbook.artifacts.ownership import OWNER_MARK
from rollbook.core.digests import list_files
from rollbook.core.display import printable
from rollbook.core.errors import RollbookError

_HOST = "127.0.0.1"
_LAST_LINES = 20
_LONGEST_LINE = 2000


def run_training(training: Training) -> None:
    """Run `train` on the export of its datasets, which is the first of its inputs."""
    out, config, export = training.out, training.config, Path(training.inputs[0])
    values = {
        "data": str(export.absolute()),
        "name": export.stem,
        "out": str(out.absolute()),
        "seed": training.seed,
        "threads": training.workers,
        "weights": training.mix.weights,
        "resumed": training.resumed,
        "init": str(training.init or ""),
        "log": str(training.log.file),
    }
    lock = training.scratch.with_name("command.lock")
    with closing(_Command(config.train, config.options, values, lock)) as command:
        try:
            code = command.process.wait()
        except (SystemExit, KeyboardInterrupt):
            command.stop()
            raise
    if code:
        raise RollbookError(f"`train` exited with {code}{command.ending}")
    if set(list_files(out)) <= {OWNER_MARK}:
        raise RollbookError(f"`train` wrote nothing into {{out}}{command.ending}")


@contextmanager
def served(
    weights: Path, seed: int, options: Mapping[str, Any], serving: Serving
) -> Iterator[RemotePolicy]:
    """Yield the policy while `serve` runs, on a free port of this machine."""
    with socket.create_server((_HOST, 0)) as probe:
        port = probe.getsockname()[1]
    values = {"out": str(weights.absolute()), "host": _HOST, "port": port, "seed": seed}
    command = _Command(serving.serve, {**options, **serving.options}, values)
    try:
        url = f"ws://{_HOST}:{port}"
        with closing(RemotePolicy(url, serving, lambda: command.process.poll() is None)) as policy:
            yield policy
    except RollbookError as error:
        command.close()
        raise type(error)(f"{error}{command.ending}") from None
    finally:
        command.close()


class _Command:
    """A running command. Its output goes to stderr, and the end of it is kept."""

    def __init__(
        self,
        text: str,
        options: Mapping[str, Any],
        values: Mapping[str, Any],
        lock: Path | None = None,
    ) -> None:
        script, variables = template.fill(text, {**options, **template.named(options), **values})
        note_scripts([text, *map(str, template.named(options).values())])
        environment = os.environ | variables | {"PYTHONUNBUFFERED": "1"}
        if (chosen := environment.pop("ROLLBOOK_GL", None)) is not None:  # see `cli.app.main`
            environment["MUJOCO_GL"] = chosen
            environment = {k: v for k, v in environment.items() if v or k != "MUJOCO_GL"}
        guard = Path(__file__).with_name("guard.py")
        # In a session of its own, it outlives a kill of the job's group, to end the rest.
        self.process = subprocess.Popen(
            [sys.executable, "-P", guard, script, *([lock] if lock else [])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            start_new_session=True,
            errors="replace",
        )
        self._lines: deque[str] = deque(maxlen=_LAST_LINES)
        self._copier = threading.Thread(target=self._copy, args=[self.process.stdout], daemon=True)
        self._copier.start()

    @property
    def ending(self) -> str:
        """The end of its output, for a message."""
        lines = [f"  {printable(line.rstrip())}" for line in self._lines]
        return (
            "\n".join(["; the command's output ends with:", *lines])
            if lines
            else "; the command printed nothing"
        )

    def stop(self) -> None:
        """Send it SIGTERM, and wait while it saves."""
        if self.process.stdin:
            with suppress(BrokenPipeError):
                os.write(self.process.stdin.fileno(), b".")
        self.process.wait()

    def close(self) -> None:
        if self.process.stdin:
            self.process.stdin.close()
        self.process.wait()
        self._copier.join(1)

    def _copy(self, output: IO[str]) -> None:
        with output:
            while line := output.readline(_LONGEST_LINE):
                self._lines.append(line)
                sys.stderr.write(line)
