"""How plugins are found, what their errors say, and what they add to a key."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rollbook
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from tests.extending.conftest import LAB
from tests.folders import REPOSITORY

PLUGIN = """\
import rollbook
from mylab import gains


def smooth(episode):
    from mylab.filters import box

    return box(episode, gains.GAIN)


rollbook.register_transform("smooth", smooth)
"""
FILES = {
    "workflow/plugins/mine.py": PLUGIN,
    "src/mylab/__init__.py": "",
    "src/mylab/gains.py": "GAIN = 1  # found by trial\n",
    "src/mylab/filters.py": "from .deep import WIDTH\n",
    "src/mylab/deep.py": "WIDTH = 1\n",
    "src/mylab/unused.py": "SPARE = 1\n",
    "params.yaml": "tasks: reach-v3\ndatasets: {calm: {from: reach-v3, transforms: smooth}}",
}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def command(line, **variables):
    call = [sys.executable, "-m", "rollbook", *line.split()]
    return subprocess.run(call, capture_output=True, text=True, env=os.environ | variables)


def stages_changed_by(edit):
    def keys():
        return {
            job.out: (job.stage.name, job.artifact.key) for job in Plan(load_params()).jobs.values()
        }

    before = keys()
    edit()
    return {stage for out, (stage, key) in keys().items() if before[out][1] != key}


def test_one_file_adds_a_suite_a_format_an_agent_and_a_transform():
    write({"workflow/plugins/lab.py": LAB.read_text()})
    for job in Plan(load_params(LAB.with_suffix(".yaml"))).jobs.values():
        job.run()
    source = [e for e in rollbook.Store("data/datasets/slide.zarr").episodes() if len(e) <= 9]
    derived = rollbook.open_dataset("data/datasets/derived/short.zarr")
    assert 0 < len(derived) == len(source) < 12
    np.testing.assert_array_equal(derived.episode(1).reward, 2 * source[1].reward)
    np.testing.assert_array_equal(derived.frames(1, "image"), source[1].frames["image"])
    exported = rollbook.open_dataset("data/exports/npy/short")
    assert (exported.format, exported.features["state"].shape) == ("npy", (4,))
    np.testing.assert_array_equal(exported.episode(1).action, source[1].action)
    assert rollbook.validate("data/exports/npy/short").ok
    scores = json.loads(Path("reports/summary/metrics.json").read_text())["agents"]["mine"]
    assert scores["tasks"].keys() == {"slide", "slide-near"}
    assert scores["success"] >= 0.8
    page = Path("reports/pages/agents/mine/index.html").read_text()
    assert "tasks/slide/index.html" in page
    assert "tasks/slide-near/" not in page  # which has no episodes, and so no page
    stages = [
        each["stage"] for each in rollbook.lineage("data/evaluations/mine/seed-0")["artifacts"]
    ]
    assert stages[:5] == ["evaluate", "train", "derive", "render", "collect"]


def test_commands_take_a_plugin_and_data_never_brings_one():
    shutil.copy(LAB, "lab.py")
    write({"options.yaml": "neighbours: 2"})
    for line in (
        "collect slide --episodes 20 --workers 2 --out store",
        "train nearest store --options options.yaml --out model",
        "evaluate model --episodes 2",
    ):
        assert (result := command(f"{line} --plugins lab.py")).returncode == 0, result.stderr
    assert Path("model/neighbours").read_text() == "2"
    write({"lab.py": "raise SystemExit('imported')", "slide.py": "raise SystemExit('imported')"})
    report = json.loads(command("validate store --json").stdout)
    assert (report["ok"], report["checks"]["resimulation"]) == (True, "skipped")
    assert "no plugin registers slide" in report["findings"][0]["message"]
    assert "'nearest', which no plugin registers" in command("evaluate model").stderr


@pytest.mark.parametrize("target", ["installed", "installed:register"])
def test_an_installed_package_registers_through_its_entry_point(target):
    text = f"import rollbook\ndef register():\n    rollbook.load_plugins({str(LAB)!r})\n"
    write(
        {
            "site/installed.py": text + ("" if ":" in target else "register()\n"),
            "site/installed-1.dist-info/METADATA": "Name: installed\nVersion: 1\n",
            "site/installed-1.dist-info/entry_points.txt": f"[rollbook.plugins]\nlab = {target}\n",
        }
    )
    result = command("collect slide --episodes 2 --out store", PYTHONPATH="site")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1\nx +\n", "mine.py, line 2: SyntaxError"),
        ("\n\nimport absent_module\n", "mine.py, line 3: ModuleNotFoundError"),
        ("import helper\n", "src/helper.py, line 1: ZeroDivisionError"),
        ("import rollbook\nrollbook.register_task('a')", "mine.py, line 2: TypeError"),
        ("import rollbook\nrollbook.register_task('a', 3)", "line 2: `make` must be a function"),
        ("import rollbook\nrollbook.register_task('../a', list)", "line 2: '../a' cannot be the"),
        ("import rollbook\nrollbook.register_task('reach-v3', list)", "reach-v3 is built in"),
        ("import rollbook\nrollbook.register_task('slide', list)", "lab.py registers the task"),
    ],
)
def test_an_error_in_a_plugin_shows_its_file_and_line(text, message):
    plugins = {"workflow/plugins/mine.py": text, "workflow/plugins/lab.py": LAB.read_text()}
    write(plugins | {"src/helper.py": "1 / 0", "params.yaml": "tasks: reach-v3"})
    with pytest.raises(rollbook.PluginError, match=message):
        load_params()


def test_an_error_in_a_worker_shows_its_line_and_no_traceback():
    text = LAB.read_text().replace("return 10 * (state[2:]", "return 10 * (state[9]")
    write({"lab.py": text})
    line = text[: text.index("state[9]")].count("\n") + 1
    result = command("collect slide --workers 2 --out store --plugins lab.py")
    assert result.stderr.startswith(f"error: lab.py, line {line}: IndexError")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)


@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        ("workflow/plugins/mine.py", "gains.GAIN", "2 * gains.GAIN", True),
        ("src/mylab/gains.py", "1", "2", True),
        ("src/mylab/deep.py", "1", "2", True),
        ("src/mylab/gains.py", "by trial", "by luck", False),
        ("src/mylab/unused.py", "1", "2", False),
    ],
)
def test_a_users_code_counts_by_its_source(file, old, new, counts):
    write(FILES)
    changed = stages_changed_by(lambda: write({file: FILES[file].replace(old, new)}))
    assert changed == ({"derive", "validate", "export", "data_page", "report"} if counts else set())


def test_rollbooks_own_source_counts_for_nothing():
    shutil.copytree(REPOSITORY / "src/rollbook", "copy/rollbook")
    errors = Path("copy/rollbook/core/errors.py")
    errors.write_text(errors.read_text().replace("did you mean", "perhaps"))
    status = f"status --json --params {REPOSITORY / 'params.yaml'}"
    assert command(status, PYTHONPATH="copy").stdout == command(status).stdout != ""


def test_the_default_cameras_become_a_tasks_own_and_tasks_that_differ_are_not_merged():
    write({"workflow/plugins/lab.py": LAB.read_text(), "params.yaml": "tasks: [slide, reach-v3]"})
    cameras = {task: each.render.cameras for task, each in load_params().tasks.items()}
    assert cameras == {"slide": ("main",), "reach-v3": ("corner4", "gripperPOV")}
    write({"params.yaml": "tasks: [slide, reach-v3]\nexport: {merged: lerobot}"})
    with pytest.raises(rollbook.UsageError, match=r"set `merged: \[\]`"):
        Plan(load_params())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("datasets: {a: {from: b}, b: {from: a}}", "is made from itself"),
        ("datasets: {a: {from: slid}}", "datasets.a.from: unknown dataset 'slid'; did you mean"),
        ("datasets: {a: {from: slide-near}}", "slide-near has no expert"),
        ("datasets: {slide: {from: slide}}", "'slide' cannot be a name"),
        ("datasets: {a: {from: slide, transforms: [trim]}}", "did you mean 'trim_idle'"),
        ("datasets: {a: {from: slide, transforms: [scale_reward]}}", "required argument: 'by'"),
        ("agents: {a: {kind: neerest}}", "did you mean 'nearest'"),
        ("agents: {a: {kind: nearest, neighbours: 3}}", "unknown key 'neighbours'"),
    ],
)
def test_parameters_name_only_what_is_registered(text, message):
    write({"workflow/plugins/lab.py": LAB.read_text(), "params.yaml": f"tasks: puck\n{text}"})
    with pytest.raises(rollbook.UsageError, match=message):
        Plan(load_params())
