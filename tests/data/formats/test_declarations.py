"""A format says of itself what it takes and holds, and saying so imports no reader."""

import subprocess
import sys

import numpy as np
import pytest

import rollbook

EPISODE = rollbook.Episode({"state": np.arange(8.0).reshape(4, 2)}, np.ones((3, 2)))


def test_the_declarations_import_no_reader():
    program = (
        "import sys; from rollbook.core.registry import FORMATS; FORMATS.get('store'); "
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "rollbook.data.formats.rlds.declaration" in modules
    assert not [name for name in modules if name.endswith(".reader") and "rollbook" in name]
    assert not {"zarr", "h5py", "pyarrow", "av", "mcap"} & set(modules)


def test_a_plugins_format_gets_what_it_declares(tmp_path):
    def write(episodes, out, name):
        (out / "declared.txt").write_text(f"{name} {sum(1 for _ in episodes)}")

    def read(path, fields=None):
        state = {fields.observations[0] if fields else "state": EPISODE.observations["state"]}
        return [rollbook.Episode(state, EPISODE.action)]

    def detect(path):
        return (path / "declared.txt").exists()

    declared = {"version": 7, "libraries": ["numpy"], "holds_name": True}
    rollbook.register_format("declared", detect, read, write, takes_fields=True, **declared)
    rollbook.write_dataset([EPISODE], out := tmp_path / "out", "declared", name="cups")
    assert (out / "declared.txt").read_text() == "cups 1"
    manifest = rollbook.read_manifest(out)
    assert manifest.source.partition("+")[0].endswith(".7")
    assert manifest.libraries["numpy"] == np.__version__
    assert "joints" in rollbook.open_dataset(out, {"observations": "joints"}).features

    rollbook.register_format("declared", detect, read, write)
    with pytest.raises(rollbook.UsageError, match="takes no `fields`"):
        rollbook.open_dataset(out, {"observations": "joints"})
