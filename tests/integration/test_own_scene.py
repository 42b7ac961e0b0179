"""With a lab's own scene, Snakemake and DVC build what an edit has made stale, and no more."""

import json
import shutil
import subprocess

import pytest

import rollbook
from tests.integration.project import Project, skip_unless
from tests.pipeline.scene import MODEL, SCORES, STORE, write_scene

pytestmark = pytest.mark.slow

AFTER_THE_DATA = {"validate/episodes/puck", "export_zarr/puck", "train/mine-0", "evaluate/mine-0"}
WITHOUT_FLOCK = """\
import errno, fcntl

def flock(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")

fcntl.flock = flock
"""


@pytest.fixture
def scene(tmp_path):
    project = Project.create(tmp_path / "project")
    write_scene(project.root)
    return project


def test_an_edit_is_seen_by_status_snakemake_and_dvc(scene):
    def changed():
        return set(json.loads(scene.run("dvc status --json")))

    scene.run("dvc repro")
    assert changed() == set()
    for file, old, new, stage in [
        ("scene/meshes/puck.obj", "v 0.1 0 0", "v 0.2 0 0", "datasets"),
        ("settings/agent.json", "1.0", "0.5", "agents"),
    ]:
        scene.edit(file, old, new)
        assert stage in changed()
        scene.edit(file, new, old)
    (scene.root / "settings/substeps").touch()
    assert "datasets" in changed()
    (scene.root / "settings/substeps").unlink()

    before = rollbook.read_manifest(scene.root / SCORES)
    scene.edit("scene/parts/drive.xml", 'gear="9"', 'gear="8"')
    assert scene.jobs_run_by("dvc repro") > AFTER_THE_DATA
    assert rollbook.read_manifest(scene.root / SCORES).digest != before.digest
    assert changed() == set()
    assert scene.is_up_to_date()


def test_one_run_follows_a_store_that_was_built_again_to_other_bytes(scene):
    scene.edit("workflow/plugins/task.py", '    files=["unseen"],\n', "")
    scene.run("snakemake")
    before = rollbook.read_manifest(scene.root / MODEL)
    shutil.rmtree(scene.root / STORE)
    assert json.loads(scene.run("rollbook run --json"))["built"] == [STORE]
    scene.edit("unseen/reach", "0.4", "0.6")
    shutil.rmtree(scene.root / STORE)
    assert scene.jobs_run_by("snakemake") > AFTER_THE_DATA
    assert rollbook.read_manifest(scene.root / MODEL).digest != before.digest
    assert scene.is_up_to_date()


def test_a_file_system_without_flock_builds_and_builds_again(scene):
    (scene.root / "src/sitecustomize.py").write_text(WITHOUT_FLOCK)
    assert "Errno 38" in scene.attempt("python -c 'import fcntl; fcntl.flock(0, 0)'").stderr
    for _ in range(2):
        shutil.rmtree(scene.root / STORE, ignore_errors=True)
        result = scene.attempt(f"rollbook run {STORE}")
        assert (result.returncode, "flock" in result.stderr) == (0, False), result.stderr
        assert rollbook.read_manifest(scene.root / STORE).summary["episodes"] == 3


def test_data_may_be_a_bind_mount_of_the_same_device(scene, tmp_path):
    data = scene.root / "data"
    for folder in (data, tmp_path / "disk"):
        folder.mkdir(exist_ok=True)
    mounted = subprocess.run(["mount", "--bind", tmp_path / "disk", data]).returncode == 0
    skip_unless(mounted, "needs the right to mount", in_ci=False)
    try:
        scene.run("rollbook run reports/pages/tasks/puck")
        assert (
            "is a mount point" in scene.attempt("rollbook collect puck --out data --force").stderr
        )
    finally:
        subprocess.run(["umount", data], check=True)
    assert (scene.root / "reports/pages/tasks/puck/index.html").exists()
