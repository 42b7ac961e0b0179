"""Compile kernels with numba, and keep the machine code between runs."""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from llvmlite import binding as llvm
from numba.core import caching, codegen

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts. Without fastmath, nothing is
# reordered or fused, and a picture does not depend on the instructions that a CPU has.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class Locator(caching.UserProvidedCacheLocator):
    """Leaves the source's path out of the cache's, so that all copies of a package share one."""

    @classmethod
    def get_suitable_cache_subpath(cls, py_file: str) -> str:
        """Name the package alone."""
        return Path(py_file).parent.name


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    compiled, config = numba.njit(**_OPTIONS)(function), numba.config
    users_choice = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR = str(cache_folder(Path(function.__code__.co_filename).parent))
    config.CACHE_LOCATOR_CLASSES = f"{__name__}.Locator"
    with suppress(RuntimeError):  # the folder cannot be written, so each process compiles
        compiled.enable_caching()
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = users_choice
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(
        Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    )


@functools.cache
def cache_folder(package: Path) -> Path:
    """Name the folder for a package's machine code, outside the installation.

    numba notices a change to a kernel's own file, but not to the functions that it inlines from
    others, so the folder is named after its whole `package`. It is named after the CPU too, and
    each kernel has one signature: parallel jobs then only rename a file over its equal.
    """
    files = [*sorted(Path(__file__).parent.glob("*.py")), *sorted(package.glob("*.py"))]
    sources = b"".join(path.read_bytes() for path in files)
    machine = (numba.__version__, codegen.get_host_cpu_features(), llvm.get_host_cpu_name())
    name = hashlib.sha256(sources + repr(machine).encode()).hexdigest()[:16]
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_path(), "rollbook", name)
