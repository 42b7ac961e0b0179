"""A project with its own copy of the source, git history and DVC cache."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import rollbook
from tests.extending.projects import LAB, PATIENT, params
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
HUNG_SECONDS = 1800


def skip_unless(condition, reason, *, in_ci=True):
    """Skip where a tool is missing. CI has them all, so there it fails instead."""
    if not condition:
        (pytest.fail if in_ci and "CI" in os.environ else pytest.skip)(reason)


@dataclass
class Project:
    root: Path
    variables: dict = field(default_factory=dict)
    bin: Path = Path(sys.executable).parent

    @classmethod
    def create(cls, root, params=PARAMS, variables=()):
        rollbook.init_project(root)
        shutil.copytree(REPOSITORY / "src/rollbook", root / "src/rollbook")
        (root / "params.yaml").write_text(params)
        project = cls(root, dict(variables))
        project.commit()
        return project

    @property
    def environment(self):
        environment = os.environ | self.variables
        return environment | {
            "PATH": f"{self.bin}{os.pathsep}{environment['PATH']}",
            "PYTHONPATH": f"{self.root / 'src'}{os.pathsep}{Path(__file__).with_name('startup')}",
            "DVC_SITE_CACHE_DIR": str(self.root.parent / "dvc-site-cache"),
            **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{role}_EMAIL": "test@example.invalid" for role in ("AUTHOR", "COMMITTER")},
        }

    def attempt(self, line):
        options = {"capture_output": True, "text": True, "timeout": HUNG_SECONDS}
        return subprocess.run(shlex.split(line), cwd=self.root, env=self.environment, **options)

    def start(self, line, output):
        """Start a command in a process group of its own."""
        options = {"stdout": output, "stderr": output, "start_new_session": True}
        return subprocess.Popen(shlex.split(line), cwd=self.root, env=self.environment, **options)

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


def patient_project(root, **agents):
    project = Project.create(root, params(**agents))
    for plugin in (LAB, PATIENT):
        shutil.copy(plugin, root / "workflow/plugins")
    return project


def wait_until_held(project, run):
    while not list(project.root.glob("data/.staging/*/*/out/steps/2/speed")):
        assert run.poll() is None
        time.sleep(0.05)
