"""What the links in `.watched/` gain over DVC's own ways to depend on files that a job finds.

A stage reads whatever lies in the folders of `scene/`. Each way is tried on the same events, and is
right if `dvc status` tells whether the stage is due, and `dvc repro` then succeeds.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

from record import publish

RUN = "cat scene/*/* > result"
POINT = "mkdir -p .watched && for n in a b c; do rm -f .watched/$n; "
POINT += "if [ -d scene/$n ]; then ln -s ../scene/$n .watched/$n; else echo > .watched/$n; fi; done"
LINKS = ", ".join(f".watched/{name}: {{persist: true, cache: false}}" for name in "abc")
STAGES = {
    "deps": f"cmd: {RUN}\ndeps: [scene/a, scene/b]\nouts: [result]",
    "always_changed": f"cmd: {RUN}\nalways_changed: true\nouts: [result]",
    "links": f"cmd: {RUN} && {POINT}\nouts: [result, {LINKS}]",
}


def include_a_folder() -> None:
    Path("scene/c").mkdir()
    Path("scene/c/mesh").write_text("c")
    Path("scene/a/model").write_text("includes c")


# Each with whether the stage is due after it.
EVENTS: dict[str, tuple[Callable[[], object], bool]] = {
    "nothing changes": (lambda: None, False),
    "a file is edited": (lambda: Path("scene/a/model").write_text("edited"), True),
    "a file is added": (lambda: Path("scene/a/texture").write_text("new"), True),
    "the model includes another folder": (include_a_folder, True),
    "a file in that folder is edited": (lambda: Path("scene/c/mesh").write_text("edited"), True),
    "a folder that it read is deleted": (lambda: shutil.rmtree("scene/b"), True),
}


def dvc(*arguments: str) -> bool:
    environment = os.environ | {"DVC_NO_ANALYTICS": "1", "DVC_SITE_CACHE_DIR": ".dvc/tmp/site"}
    command = [sys.executable, "-m", "dvc", *arguments]
    return subprocess.run(command, capture_output=True, env=environment).returncode == 0


def wrong_events(stage: str) -> list[str]:
    with tempfile.TemporaryDirectory() as project, chdir(project):
        for name in ("a", "b"):
            Path("scene", name).mkdir(parents=True)
            Path("scene", name, "model").write_text(name)
        body = "".join(f"    {line}\n" for line in stage.splitlines())
        Path("dvc.yaml").write_text(f"stages:\n  build:\n{body}")
        assert dvc("init", "--no-scm")
        assert dvc("config", "core.check_update", "false")
        assert dvc("repro")
        wrong = []
        for event, (happen, is_due) in EVENTS.items():
            happen()
            if dvc("status", "--quiet") == is_due or not dvc("repro"):
                wrong.append(event)
        return wrong


if __name__ == "__main__":
    wrong = {way: wrong_events(stage) for way, stage in STAGES.items()}
    publish("dvc_links", {"events": list(EVENTS), "wrong_after": wrong})
