import shlex
import shutil

import pytest

from tests.integration.project import ALL_JOBS, Project


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A project that Snakemake built and DVC then recorded, committed and pushed."""
    base = tmp_path_factory.mktemp("built")
    project = Project.create(base / "project")
    assert project.jobs_run_by("snakemake -j 16") == ALL_JOBS
    assert project.jobs_run_by("dvc repro") == set()
    project.run(f"dvc remote add --default folder {shlex.quote(str(base / 'remote'))}")
    project.commit()
    project.run("dvc push")
    return project


@pytest.fixture
def project(built, tmp_path):
    """A copy of the built project, at a path with a space."""
    return Project(shutil.copytree(built.root, tmp_path / "my project"))


@pytest.fixture
def clone(built, tmp_path):
    Project(tmp_path).run(f"git clone {shlex.quote(str(built.root))} clone")
    return Project(tmp_path / "clone")
