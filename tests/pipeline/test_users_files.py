"""No command loses a file or an edit of the user's."""

import hashlib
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
    Path("workflow/envs/rollbook.yaml").unlink()
    result = command("init", ".", "--force")
    assert (result.returncode, result.stderr) == (0, "kept your Snakefile\nkept your dvc.yaml\n")
    assert contents(Path()) == before


def released_project(tmp_path, release):
    archive = ["git", "-C", REPOSITORY, "archive", "--output", tmp_path / "old.tar", release]
    subprocess.run([*archive, "Snakefile", "dvc.yaml", "workflow", "params.yaml"], check=True)
    with tarfile.open(tmp_path / "old.tar") as old:
        old.extractall(root := tmp_path / "project", filter="data")
    return root


@pytest.mark.parametrize("is_edited", [False, True])
def test_init_renews_a_project_that_has_copied_rules(tmp_path, monkeypatch, is_edited):
    root = released_project(tmp_path, "a01b399")
    record = {
        name: hashlib.sha256(content).hexdigest()[:16] for name, content in contents(root).items()
    }
    (root / ".rollbook-init.json").write_text(json.dumps(record))
    monkeypatch.chdir(root)
    if is_edited:
        Path("Snakefile").write_text(edited := Path("Snakefile").read_text() + RULE)
    refused = command("run", "-n")
    assert (refused.returncode, "rollbook init . --force" in refused.stderr) == (2, True)
    rollbook.init_project(".", force=True)
    if is_edited:
        assert Path("Snakefile").read_text() == edited
        Path("Snakefile.new").replace("Snakefile")
    assert not list(Path("workflow").glob("rules/*"))
    assert Path("Snakefile").read_bytes() == (REPOSITORY / "Snakefile").read_bytes()


def test_init_keeps_the_files_of_a_project_whose_edits_cannot_be_told(tmp_path, capsys):
    root = released_project(tmp_path, "5e7625c")
    before = contents(root)
    rollbook.init_project(root, force=True)
    after = contents(root)
    for name in ("Snakefile", "dvc.yaml"):
        assert (after[name], after[f"{name}.old"]) == (
            (REPOSITORY / name).read_bytes(),
            before[name],
        )
    assert "as Snakefile.old" in capsys.readouterr().err
    dry = subprocess.run([sys.executable, "-m", "snakemake", "-n"], cwd=root, capture_output=True)
    assert dry.returncode == 0, dry.stderr
