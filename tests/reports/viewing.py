"""`rollbook view` in a process of its own."""

import json
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def viewer(path, *options, cwd=None):
    command = [sys.executable, "-m", "rollbook", "view", path, "--port", "0", "--json", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=cwd) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()
