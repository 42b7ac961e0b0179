"""Import robosuite without what its import otherwise needs and does.

Left alone, it sets `MUJOCO_GL`, loads OpenGL and OpenCV's windows, prints warnings, and opens a log
in `/tmp` that only the machine's first user may write.
"""

import functools
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rollbook.core.environment import variable_set
from rollbook.core.errors import MissingPartError, explain_missing_dependency
from rollbook.core.gpus import EGL_DEVICE

SERIES = {"1.4": "1.4.1", "1.5": "1.5.2"}  # those that rollbook can play, with their last releases
_PUT_OFF = ("cv2", "matplotlib", "matplotlib.cm")  # the latter makes a folder in the user's home
_MACROS = {
    "MUJOCO_GPU_RENDERING": False,
    "FILE_LOGGING_LEVEL": None,
    "CONSOLE_LOGGING_LEVEL": "ERROR",
}


def import_robosuite(series: str | None = None) -> Any:
    """Give the module, and refuse it if it is not of the `series` that some data needs."""
    robosuite = _imported()
    installed = series_of(robosuite.__version__)
    if installed != (series or installed) or installed not in SERIES:
        wanted = series if series in SERIES else max(SERIES)
        raise MissingPartError(
            f"this needs robosuite {series or ' or '.join(SERIES)}, and {robosuite.__version__} is "
            f"installed; `pip install robosuite=={SERIES[wanted]}`, or in a project let "
            "`rollbook run --use-conda` give the data an environment of its own"
        )
    return robosuite


def series_of(version: str) -> str:
    """Give the first two numbers of a version, such as `1.4`."""
    return ".".join(version.split(".")[:2])


def package_folder(name: str) -> Path:
    """Find an installed package without importing it."""
    if (spec := importlib.util.find_spec(name)) is None or spec.origin is None:
        raise MissingPartError.of(name)
    return Path(spec.origin).parent


@functools.cache
def _imported() -> Any:
    if "robosuite" in sys.modules:  # the user's own program has, and so has what it needs
        return sys.modules["robosuite"]
    macros = types.ModuleType("robosuite.macros")
    source = importlib.machinery.SourceFileLoader(
        macros.__name__, str(package_folder("robosuite") / "macros.py")
    )
    # Since 1.4.1 the file ends by importing a user's own settings, and with them the package.
    sys.modules["robosuite.macros_private"] = types.ModuleType("robosuite.macros_private")
    source.exec_module(macros)
    vars(macros).update(_MACROS)
    sys.modules[macros.__name__] = macros
    with explain_missing_dependency(), without_windows():
        robosuite: Any = importlib.import_module("robosuite")
    robosuite.macros = macros
    # For a user's program that goes on to draw with robosuite itself, under 1.4 and under 1.5.
    choice = "osmesa" if os.environ.get("MUJOCO_GL") == "osmesa" else "egl"
    bindings = robosuite.utils.binding_utils
    bindings.GLContext, bindings._MUJOCO_GL = functools.partial(_opengl_context, choice), choice
    return robosuite


@contextmanager
def without_windows() -> Iterator[None]:
    """Let robosuite load no OpenGL meanwhile, and OpenCV and matplotlib only once they are used."""
    importlib.import_module("mujoco")  # with the user's own MUJOCO_GL
    stand_ins = {name: _Later(name) for name in _PUT_OFF if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        # Its import asserts that EGL numbers the GPUs as CUDA does.
        with variable_set("MUJOCO_GL", "disable"), variable_set(EGL_DEVICE, None):
            yield
    finally:
        for name in stand_ins:
            del sys.modules[name]


class _Later(types.ModuleType):
    """Stands for a module, which is imported when one of its functions is asked for."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or sys.modules.get(self.__name__) is self:
            raise AttributeError(name)
        return getattr(importlib.import_module(self.__name__), name)


def _opengl_context(choice: str, *arguments: Any, **named: Any) -> Any:
    module = importlib.import_module(f"robosuite.renderers.context.{choice}_context")
    make = module.EGLGLContext if choice == "egl" else module.OSMesaGLContext
    return make(*arguments, **named)
