"""An HDF5 or Minari export that runs out of room ends in an `OSError`, and leaves nothing."""

import subprocess
import sys

# A limit on the size of files makes writes fail as a full disk does, and needs no mount.
SCRIPT = """
import errno, pathlib, resource, shutil
import numpy as np
import rollbook

frames = np.random.default_rng(0).integers(256, size=(41, 32, 32, 3), dtype=np.uint8)
episodes = [rollbook.Episode({}, np.full((40, 2), n), {"top": frames + n}) for n in range(3)]
rollbook.write_dataset(episodes, "source")
unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
for format in ("hdf5", "minari"):
    rollbook.export_dataset("source", "out", format)
    size = next(pathlib.Path("out").rglob("*.hdf5")).stat().st_size
    shutil.rmtree("out")
    for room in (3000, size // 3, size // 2, size - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, unlimited[1]))
        try:
            rollbook.export_dataset("source", "out", format)
        except OSError as error:
            print(errno.errorcode[error.errno], pathlib.Path(error.filename).suffix)
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
"""


def test_a_failed_write_is_an_error_and_no_crash(tmp_path):
    command = [sys.executable, "-c", SCRIPT]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "EFBIG .hdf5\n" * 8), result.stderr
    assert "Exception" not in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["source"]
