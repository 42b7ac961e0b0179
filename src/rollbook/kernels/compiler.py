"""Compile kernels with numba, and keep the machine code between runs."""

import functools
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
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
    if folder := cache_folder(Path(function.__code__.co_filename).parent):
        users_choice = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(folder), f"{__name__}.Locator"
        try:
            compiled.enable_caching()
        finally:
            config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = users_choice
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(
        Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    )


@functools.cache
def cache_folder(package: Path) -> Path | None:
    """Find a folder to write to, outside the installation. None: compile in every process.

    numba notices a change to a kernel's own file, but not to the functions that it inlines from
    others, so the folder is named after its whole `package`. It is named after the CPU too, and
    each kernel has one signature: parallel jobs then only rename a file over its equal.
    """
    files = [*sorted(Path(__file__).parent.glob("*.py")), *sorted(package.glob("*.py"))]
    sources = b"".join(path.read_bytes() for path in files)
    machine = (numba.__version__, codegen.get_host_cpu_features(), llvm.get_host_cpu_name())
    name = hashlib.sha256(sources + repr(machine).encode()).hexdigest()[:16]
    for root in _cache_roots():
        try:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The cache holds code, so another user's folder in a shared place will not do.
            if root.stat().st_uid == os.getuid():
                (root / name).mkdir(exist_ok=True)
                tempfile.TemporaryFile(dir=root / name).close()
                return root / name
        except OSError:
            continue
    return None


def _cache_roots() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "rollbook")
    yield platformdirs.user_cache_path("rollbook")
    yield Path(tempfile.gettempdir(), f"rollbook-{os.getuid()}")
