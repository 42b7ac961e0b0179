"""The manual's examples run as they are written."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
from traitlets.config import Config

import rollbook
from rollbook.project.params import load_params
from rollbook.sim.instructions import read_instructions
from tests import parameter_tables
from tests.folders import REPOSITORY

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]


def examples(language):
    return [
        pytest.param(text, id=page.name)
        for page in sorted(REPOSITORY.glob("docs/*.md"))
        for text in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)
    ]


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}).returncode


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", parameter_tables.PAGES, ids=lambda page: page.name)
def test_tables_of_parameters_are_those_of_the_configs(page):
    assert page.read_text() == parameter_tables.renewed(page.read_text()), "run `make docs`"


def test_a_table_of_parameters_follows_its_config():
    stale = "<!-- keys: sim.collect_config:NoiseConfig prefix=noise. -->\n\n| old |\n"
    assert "| `noise.std` | 0.2 | The noise's" in parameter_tables.renewed(stale)
    assert "old" not in parameter_tables.renewed(stale)


@pytest.mark.parametrize("text", examples("yaml"))
def test_parameter_examples_load(text, tmp_path):
    (tmp_path / "params.yaml").write_text(text)
    params = load_params(tmp_path / "params.yaml")
    assert params.tasks or params.sources or params.agents


@pytest.mark.parametrize("text", examples("json"))
def test_instruction_examples_load(text, tmp_path):
    (tmp_path / "mine.json").write_text(text)
    assert read_instructions(tmp_path / "mine.json")


@pytest.mark.slow
@pytest.mark.parametrize("text", examples("python"))
def test_python_examples_run(text, tmp_path):
    assert run([sys.executable, "-c", text], tmp_path) == 0


@pytest.mark.slow
def test_the_notebook_runs(tmp_path):
    notebook = nbformat.read(REPOSITORY / "docs/tour.ipynb", as_version=4)
    # Over files, so that the kernel opens no port.
    config = Config(KernelManager={"transport": "ipc", "ip": str(tmp_path / "kernel")})
    nbclient.execute(notebook, cwd=str(tmp_path), config=config)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 2


@pytest.mark.slow
@pytest.mark.parametrize("text", examples("sh"))
def test_shell_examples_run(text, tmp_path):
    assert run(["bash", "-e", "-c", text], tmp_path) == 0


@pytest.mark.slow
def test_the_plugin_examples_make_up_a_project_that_runs(tmp_path):
    rollbook.init_project(tmp_path)
    for language in ("python file", "yaml file"):
        for example in examples(language):
            (text,) = example.values
            (tmp_path / text.split()[1]).write_text(text)
    (commands,) = examples("sh project")
    assert run(["bash", "-e", "-c", *commands.values], tmp_path) == 0
    scores = json.loads((tmp_path / "reports/metrics.json").read_text())
    assert scores["agents"]["mine"]["success"] >= 0.9
