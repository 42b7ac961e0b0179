import os
import shlex
import shutil

import pytest
from filelock import FileLock

from tests.integration.project import ALL_JOBS, Project


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A project that Snakemake built and DVC then recorded, committed and pushed."""
    own = tmp_path_factory.getbasetemp()
    base = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "built"
    with FileLock(base / "lock"):
        if not (base / "remote").exists():
            project = Project.create(base / "project")
            assert project.jobs_run_by("snakemake -j 16") == ALL_JOBS
            assert project.jobs_run_by("dvc repro") == set()
            project.run(f"dvc remote add --default folder {shlex.quote(str(base / 'remote'))}")
            project.commit()
            project.run("dvc push")
    return Project(base / "project")


@pytest.fixture
def project(built, tmp_path):
    """A copy of the built project, at a path with a space."""
    return Project(shutil.copytree(built.root, tmp_path / "my project"))


@pytest.fixture
def clone(built, tmp_path):
    Project(tmp_path).run(f"git clone {shlex.quote(str(built.root))} clone")
    return Project(tmp_path / "clone")
