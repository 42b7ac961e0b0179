"""Run MuJoCo's compiler on a model's elements."""

import os
import subprocess
import sys
import tempfile
import xml.etree.ElementTree as ET
from pathlib import Path

import mujoco

from rollbook.core.errors import DataError

_PROGRAM = """
import sys, mujoco
try:
    mujoco.mj_saveModel(mujoco.MjModel.from_xml_string(sys.stdin.buffer.read()), sys.argv[1])
except (ValueError, mujoco.FatalError) as error:
    sys.exit(str(error))
"""


def compile_model(root: ET.Element) -> mujoco.MjModel:
    """Compile a model in this process."""
    try:
        return mujoco.MjModel.from_xml_string(ET.tostring(root, "unicode"))
    except (ValueError, mujoco.FatalError) as error:
        raise _refusal(str(error)) from None


def compile_in_child(root: ET.Element) -> mujoco.MjModel:
    """Compile a model with large assets, of which the compiler would keep up to 1 GB for good."""
    with tempfile.TemporaryDirectory() as folder:
        ended = subprocess.run(
            [sys.executable, "-P", "-c", _PROGRAM, path := str(Path(folder, "model.mjb"))],
            input=ET.tostring(root, "unicode").encode(),
            capture_output=True,
            env=os.environ | {"MUJOCO_GL": "disable"},
            check=False,
        )
        if ended.returncode:
            said = ended.stderr.decode(errors="replace")
            raise _refusal(said or f"its process ended with the status {ended.returncode}")
        try:
            return mujoco.MjModel.from_binary_path(path)
        except ValueError:
            raise _refusal(f"it could not be written to {folder}; is that disk full?") from None


def _refusal(cause: str) -> DataError:
    return DataError(f"MuJoCo cannot compile the model: {' '.join(cause.split())}")
