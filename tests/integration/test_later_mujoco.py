"""`rollbook.Renderer` gives the pictures of later versions of MuJoCo too."""

import os
import subprocess
import sys

import pytest

from tests.folders import REPOSITORY
from tests.integration.project import skip_unless

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("opengl")]


@pytest.mark.parametrize("version", ["3.3.3", "4.2.0"])
def test_lights_lenses_and_textures_agree_with_that_versions_opengl(version, tmp_path):
    folder = REPOSITORY / ".venv-later-mujoco" / version
    skip_unless(folder.exists(), "`make setup-slow` installs later versions of MuJoCo")
    script = (
        f"import sys, mujoco, pytest; assert mujoco.mj_versionString() == {version!r}; "
        "sys.exit(pytest.main(sys.argv[1:]))"
    )
    chosen = ("tests/rendering/test_stand_in.py", "-k", "shadows or orthographic or photo")
    subprocess.run(
        [sys.executable, "-c", script, *chosen, "-p", "no:cacheprovider", "--basetemp", tmp_path],
        cwd=REPOSITORY,
        env=os.environ | {"PYTHONPATH": str(folder)},
        check=True,
    )
