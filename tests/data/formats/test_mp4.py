import os
import subprocess
import sys

ENCODE = """
import pathlib, sys
import numpy as np
from rollbook.data.formats.mp4 import write_clip

rng = np.random.default_rng(0)
picture = rng.integers(0, 256, (30, 20, 3), np.uint8).repeat(7, axis=0).repeat(8, axis=1)
write_clip(pathlib.Path(sys.argv[1]), (np.roll(picture, step, axis=1) for step in range(30)))
"""


def test_what_memory_held_before_changes_no_byte_of_a_video(tmp_path):
    for filler in ("1", "77", "200"):
        command = [sys.executable, "-c", ENCODE, tmp_path / f"{filler}.mp4"]
        subprocess.run(command, env=os.environ | {"MALLOC_PERTURB_": filler}, check=True)
    assert len({file.read_bytes() for file in tmp_path.glob("*.mp4")}) == 1
