"""A copy of the checkout, with its own source, git history and DVC cache."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.folders import REPOSITORY, contents

PARAMS = """\
tasks: [handle-press-v3, coffee-button-v3]
collect:
  episodes: 1
render:
  cameras: [corner4]
  size: 32
export:
  jpeg_quality: 95
agents:
  bc:
    steps: 100
    width: 32
    learning_rate: 1e-3
    evaluate: {episodes: 1, videos: 0}
"""
_PARTS = (
    *("Snakefile", "dvc.yaml", "workflow", "profiles", "src/rollbook"),
    *(".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"),
)


@dataclass
class Project:
    root: Path

    @classmethod
    def create(cls, root):
        for part in _PARTS:
            (root / part).parent.mkdir(parents=True, exist_ok=True)
            copy = shutil.copytree if (REPOSITORY / part).is_dir() else shutil.copy
            copy(REPOSITORY / part, root / part)
        (root / "params.yaml").write_text(PARAMS)
        project = cls(root)
        project.run("git init")
        project.commit()
        return project

    def attempt(self, line):
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(self.root / "src"),
            "DVC_SITE_CACHE_DIR": str(self.root.parent / "dvc-site-cache"),
            **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{role}_EMAIL": "test@example.invalid" for role in ("AUTHOR", "COMMITTER")},
        }
        command = shlex.split(line)
        return subprocess.run(
            command, cwd=self.root, env=environment, capture_output=True, text=True
        )

    def run(self, line):
        result = self.attempt(line)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def jobs_run_by(self, line):
        """Name the jobs that a command ran, from the logs that they left."""
        logs = self.root / "logs"
        shutil.rmtree(logs, ignore_errors=True)
        self.run(line)
        names = (path.relative_to(logs).with_suffix("").as_posix() for path in logs.rglob("*.log"))
        return {name.rpartition("-")[0] or name for name in names}

    def commit(self):
        self.run("git add --all")
        self.run("git commit --message change")

    def edit(self, file, old, new):
        text = (self.root / file).read_text()
        assert old in text
        (self.root / file).write_text(text.replace(old, new))

    def artifacts(self):
        return contents(self.root / "data") | contents(self.root / "reports")

    def is_up_to_date(self):
        return json.loads(self.run("rollbook status --json"))["up_to_date"]


def task_jobs(task):
    return {
        *(f"collect/{task}", f"validate/episodes/{task}"),
        *(f"render/{task}", f"validate/datasets/{task}", f"export/{task.replace('-', '_')}"),
        *(f"replay/{task}", f"data_page/tasks/{task}"),
    }


AGENT_JOBS = {"train/bc-0", "evaluate/bc-0", "agent_page/bc", "report"}
ALL_JOBS = task_jobs("handle-press-v3") | task_jobs("coffee-button-v3") | AGENT_JOBS
