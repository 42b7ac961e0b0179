import os
import shlex
import shutil

import pytest
from filelock import FileLock
from playwright.sync_api import sync_playwright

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


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "install Chromium; `.ci/run` does"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    faults, contexts = [], []

    def visit(path, **options):
        url, own = (
            (path, path.partition("?")[0]) if isinstance(path, str) else (path.as_uri(), "file:")
        )
        contexts.append(browser.new_context(offline=own == "file:", **options))
        page = contexts[-1].new_page()
        page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith((own, "data:")) or faults.append(r.url))
        page.goto(url)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []
