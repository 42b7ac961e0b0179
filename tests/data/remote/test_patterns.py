"""A pattern stands for several datasets, whose episodes know which one they are from."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import rollbook
from rollbook.cli.app import app
from rollbook.core import digests
from rollbook.data.fields import fields_of
from rollbook.data.patterns import expanded
from rollbook.project.dvc import watch
from rollbook.project.freshness import Freshness
from rollbook.project.params import load_params
from rollbook.project.plan import Plan
from rollbook.stages.reuse import reusable
from tests.data.remote.servers import Repository
from tests.folders import array, contents
from tests.pipeline.running import run

DAYS = ["day9", "day9", "day10", "day10"]
PARAMS = """
sources: {lab: 'PATTERN'}
export: {formats: [hdf5]}
datasets:
  split: {from: [lab], val: "origin == 'day10'"}
  again: {from: [split], where: "origin == 'day9'"}
"""


def record(day, folder="recordings"):
    random = np.random.default_rng(day)
    episodes = [
        rollbook.Episode(
            observations={"state": random.random((9, 3), np.float32)},
            action=random.random((8, 2), np.float32),
        )
        for _ in range(2)
    ]
    rollbook.write_dataset(episodes, Path(folder, f"day{day}.zarr"), fps=10)


@pytest.fixture(autouse=True)
def _two_days(_on_a_machine_of_its_own):
    record(10), record(9)
    Path("recordings/notes.txt").write_text("no dataset")


def origins(path):
    return [episode.provenance.origin for episode in rollbook.open_dataset(path).episodes()]


def command(line, exit_code=0):
    result = CliRunner().invoke(app, [*line.split(), "--json"])
    assert result.exit_code == exit_code, result.exception
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [
        ("recordings/day*", ["day9", "day10"]),
        ("~/recordings/day?.zarr/", ["day9"]),
        ("rec*/day[19]*", ["recordings/day9", "recordings/day10"]),
        ("*/day9.zarr", ["recordings"]),
    ],
)
def test_the_origin_is_what_the_pattern_leaves_open(pattern, wanted, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert [fields_of(each).origin for each in expanded([pattern])] == wanted


def test_a_path_that_exists_is_no_pattern():
    record(1, "take [2]")
    assert origins("take [2]/day1.zarr") == ["", ""]
    assert [fields_of(each).origin for each in expanded(["take [2]/day*"])] == ["day1"]


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("recordings/week*", r"nothing matches recordings/week\*"),
        ("recordings/**/day*", r"cannot hold \*\*"),
        ("recordings/*s.txt", "notes.txt is not a dataset"),
        ("recordings/day9*", "would both have the origin day9"),
    ],
)
def test_a_pattern_that_gives_no_clear_datasets_is_refused(pattern, words):
    shutil.make_archive("recordings/day9.zarr", "zip", "recordings/day9.zarr")
    with pytest.raises(rollbook.UsageError, match=words):
        rollbook.export_dataset(pattern, "out", "zarr")


def test_commands_take_a_pattern_and_exports_keep_the_origins():
    assert list(command("inspect recordings/day*")["datasets"]) == ["day9", "day10"]
    assert command("validate recordings/day*")["ok"]
    for format in ("zarr", "lerobot", "rlds", "hdf5"):
        command(f"export recordings/day* --format {format} --out {format}")
        assert sorted(origins(format)) == sorted(DAYS), format
    command("derive lerobot --where origin=='day10' --out tenth")
    assert origins("tenth") == DAYS[2:]
    rollbook.derive(
        {"lab": "recordings/day*"}, "some", rollbook.DeriveConfig(exclude={"lab/day9": 0})
    )
    assert origins("some") == DAYS[1:]
    command("derive monday=recordings/day9.zarr recordings/day1* --out named")
    assert origins("named") == ["monday", "monday", "day10", "day10"]
    assert origins("recordings/day*") == DAYS
    for line in ("repair", "validate"):
        assert list(command(f"{line} recordings/day* --out {line}")["datasets"]) == [
            "day9",
            "day10",
        ]
    assert origins("repair/day10") == DAYS[2:]
    command(f"publish recordings/day* {Path('bucket').absolute().as_uri()}")
    assert origins("bucket/*") == DAYS
    with pytest.raises(rollbook.UsageError, match="is a pattern, and this takes one dataset"):
        rollbook.repair("recordings/day*", "out")
    array(Path("recordings/day9.zarr"), "data/action")[3] = np.nan
    checked = command("validate recordings/day*", exit_code=1)["datasets"]
    assert {day: report["ok"] for day, report in checked.items()} == {"day9": False, "day10": True}


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.slow
def test_a_new_day_is_the_only_one_that_is_fetched_and_validated(is_remote, hub):
    def upload():
        hub.repositories.setdefault("datasets/lab/all", Repository(False)).commit(
            {f"recordings/{name}": data for name, data in contents(Path("recordings")).items()}
        )
        hub.sent.clear()

    pattern = "hf://datasets/lab/all/" * is_remote + "recordings/day*"
    rollbook.init_project(".", force=True)
    upload()
    plan = run(PARAMS.replace("PATTERN", pattern))
    split = rollbook.open_dataset("data/datasets/derived/split.zarr")
    assert list(split.splits) == ["train", "train", "val", "val"]
    assert origins("data/datasets/derived/again.zarr") == DAYS[:2]
    assert sorted(origins("data/exports/hdf5/lab")) == sorted(DAYS)
    if is_remote:
        (origin,) = rollbook.read_manifest("data/validation/sources/lab_day9").lineage.values()
        assert origin.params["url"] == "hf://datasets/lab/all/recordings/day9.zarr"
    watch(plan, "datasets"), watch(plan, "datasets")
    assert Path("dvc.yaml").read_text().count("\n  datasets:\n    always_changed: true") == 1
    record(11), upload()
    assert Path("data/validation/sources/lab_day11") in Plan(load_params(), downloads=False).jobs
    assert not hub.sent
    jobs = Plan(load_params()).jobs
    due = [
        str(out)
        for out, job in jobs.items()
        if job.stage.name == "validate" and not reusable(job, even_if_current=True)
    ]
    assert [each for each in due if "lab" in each] == ["data/validation/sources/lab_day11"]
    assert not Freshness().is_current(jobs[Path("data/exports/hdf5/lab")])
    assert {path.split("/")[1] for path, *_ in hub.sent} == ({"day11.zarr"} if is_remote else set())


def test_two_datasets_never_share_a_folder():
    Path("params.yaml").write_text(
        "sources: {lab: recordings/day*, lab_day9: recordings/day10.zarr}"
    )
    with pytest.raises(rollbook.UsageError, match="lab/day9 and lab_day9 would both be"):
        Plan(load_params())


def test_a_source_is_hashed_once_and_of_a_changed_one_no_large_file_again(monkeypatch):
    def noting(file):
        hashed.append(file.name)
        return real(file)

    hashed, real, source = [], digests._file_digest, Path("recordings/day9.zarr")
    monkeypatch.setattr(digests, "_FINE_SETTLING_NS", 0)
    monkeypatch.setattr(digests, "_file_digest", noting)
    next(source.glob("manifest-*")).unlink()
    (source / "large").write_bytes(bytes(2**20))
    rollbook.init_project(".", force=True)
    first = run(f"sources: {{lab: {source}}}\nexport: {{formats: [hdf5, lerobot]}}")
    (source / "new").write_bytes(b"1")
    assert run().jobs.keys() == first.jobs.keys()
    assert (hashed.count("large"), hashed.count("new")) == (1, 1)
