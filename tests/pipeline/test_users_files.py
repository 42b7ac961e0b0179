"""No command loses a file or an edit of the user's."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import rollbook
from rollbook.artifacts import staging
from tests.folders import REPOSITORY, contents
from tests.pipeline.running import run

PARAMS = "tasks: handle-press-v3\ncollect: {episodes: 1}\nrender: {cameras: []}\n"
STORE = Path("data/episodes/handle-press-v3.zarr")
RULE = '\nrule mine:\n    shell:\n        "true"\n'


def command(*arguments):
    call = [sys.executable, "-m", "rollbook", *arguments]
    return subprocess.run(call, capture_output=True, text=True, stdin=subprocess.DEVNULL)


@pytest.fixture
def project(tmp_path, monkeypatch):
    rollbook.init_project(tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "name", ["notes.txt", "data/state/notes.txt", "manifest-mine.json", "link"]
)
@pytest.mark.parametrize("mark_has_list", [True, False])
def test_a_file_in_an_artifact_stops_its_rebuild_even_without_the_manifest(
    project, name, mark_has_list
):
    run(PARAMS, until="collect")
    next(STORE.glob("manifest-*")).unlink()
    if not mark_has_list:
        (STORE / ".rollbook").write_text("rollbook replaces this folder when it builds it again.\n")
    if name == "link":
        (STORE / name).symlink_to(Path("profiles").resolve())
    else:
        (STORE / name).touch()
    with pytest.raises(rollbook.UsageError, match=f"did not write .*{name}"):
        run(until="collect")
    (STORE / name).unlink()
    assert run(until="collect").jobs[STORE].artifact.is_whole()


def test_a_file_that_appears_while_the_job_runs_is_kept_too(tmp_path):
    def build(meanwhile):
        with staging.staged(tmp_path / "out"):
            meanwhile()

    build(lambda: None)
    with pytest.raises(rollbook.UsageError, match="did not write"):
        build((tmp_path / "out/mine").touch)
    assert (tmp_path / "out/mine").exists()


def test_every_file_reaches_the_disk_before_the_manifest_and_that_before_the_swap(
    tmp_path, monkeypatch
):
    def note(descriptor):
        has_manifest = any(tmp_path.glob(".*/new/manifest-*"))
        synced[os.fstat(descriptor).st_ino] = (has_manifest, out.exists())

    synced, out = {}, tmp_path / "out"
    monkeypatch.setattr(os, "fsync", note)
    rollbook.collect("handle-press-v3", out, rollbook.CollectConfig(episodes=1))
    for path in out.rglob("*"):
        assert synced[path.stat().st_ino] == (path.name.startswith("manifest-"), False), path
    assert synced[tmp_path.stat().st_ino][1]


def test_prune_lists_first_and_deletes_only_what_a_run_built_and_nobody_touched(project):
    run(PARAMS.replace("handle-press-v3", "[handle-press-v3, coffee-button-v3]"), until="validate")
    run(PARAMS, until="export")
    gone, annotated = (
        Path("data/episodes/coffee-button-v3.zarr"),
        Path("data/validation/episodes/coffee-button-v3"),
    )
    (annotated / "notes.txt").write_text("mine")
    rollbook.export_dataset(STORE, "data/rlds", name="by_hand")
    shutil.copytree(STORE, "data/episodes/backup.zarr")
    Path("data/episodes/mine").mkdir()
    Path("data/.staging/0123/new").mkdir(parents=True)
    Path("data/.staging/0123/lock").touch()
    before = contents(Path("data"))
    listing = command("prune").stdout
    assert all(str(path) in listing for path in (gone, annotated, "data/rlds/by_hand"))
    assert contents(Path("data")) == before
    deleted = json.loads(command("prune", "--yes", "--json").stdout)["deleted"]
    assert deleted == [str(gone), "data/.staging/0123"]
    left = {k: v for k, v in before.items() if gone.name not in k and ".staging" not in k}
    assert contents(Path("data")) == left


def test_init_spares_a_folder_and_with_force_restores_only_what_is_not_the_users(project):
    for name in ("params.yaml", "profiles/slurm/config.yaml", "Snakefile", "dvc.yaml"):
        Path(name).write_text("mine")
    before = contents(Path())
    assert command("init", ".").returncode == 2
    Path("workflow/rules/stages.smk").unlink()
    result = command("init", ".", "--force")
    assert (result.returncode, result.stderr) == (0, "kept your Snakefile\nkept your dvc.yaml\n")
    assert contents(Path()) == before


@pytest.mark.parametrize(
    ("edited", "kept"),
    [
        ([], []),
        (["dvc.yaml"], ["dvc.yaml"]),
        (["workflow/rules/data.smk"], ["workflow/rules/data.smk", "Snakefile"]),
    ],
)
def test_init_renews_a_released_project_around_its_edits(tmp_path, capsys, edited, kept):
    archive = ["git", "-C", REPOSITORY, "archive", "--output", tmp_path / "old.tar", "5e7625c"]
    subprocess.run([*archive, "Snakefile", "dvc.yaml", "workflow", "params.yaml"], check=True)
    with tarfile.open(tmp_path / "old.tar") as old:
        old.extractall(root := tmp_path / "project", filter="data")
    for name in edited:
        (root / name).write_text((root / name).read_text() + RULE)
    before = contents(root)
    rollbook.init_project(root, force=True)
    after, said = contents(root), capsys.readouterr().err
    for name in kept:
        assert after[name] == before[name]
        assert f"kept your {root / name}" in said
    for name in ("Snakefile", "dvc.yaml", "workflow/rules/common.smk"):
        assert after[f"{name}.new" if name in kept else name] == (REPOSITORY / name).read_bytes()
    assert ("workflow/rules/agents.smk" in after) == ("Snakefile" in kept)
    dry = subprocess.run([sys.executable, "-m", "snakemake", "-n"], cwd=root, capture_output=True)
    assert dry.returncode == 0, dry.stderr
