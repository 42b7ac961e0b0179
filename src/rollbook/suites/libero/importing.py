"""Import LIBERO without its question, its folder in the home, and its own download."""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

import platformdirs

from rollbook.artifacts.staging import replacing
from rollbook.core.digests import KEY_LENGTH, digest_of
from rollbook.core.environment import variable_set
from rollbook.core.errors import explain_missing_dependency
from rollbook.suites.libero.benchmark import data_folder
from rollbook.suites.robosuite.importing import import_robosuite, without_windows

_CONFIG = "LIBERO_CONFIG_PATH"


def import_libero(assets: Path) -> Any:
    """Give the module of LIBERO's environments, which then takes its meshes from `assets`."""
    paths = {
        "benchmark_root": str(folder := data_folder()),
        "bddl_files": str(folder / "bddl_files"),
        "init_states": str(folder / "init_files"),
        "datasets": str(folder.with_name("datasets")),
        "assets": str(assets),
    }
    import_robosuite("1.4")
    with explain_missing_dependency(), without_windows():
        if "libero.libero" not in sys.modules:
            _import_with(paths)
        vars(sys.modules["libero.libero"])["_assets_path_cache"] = str(assets)
        return importlib.import_module("libero.libero.envs")


def _import_with(paths: dict[str, str]) -> None:
    """Let the first import find a config in the cache, since it asks for one that it lacks."""
    folder = platformdirs.user_cache_path("rollbook") / "libero" / digest_of(paths)[:KEY_LENGTH]
    if not (config := folder / "config.yaml").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(config) as file:
            file.write(json.dumps(paths).encode())
    with variable_set(_CONFIG, str(folder)):
        importlib.import_module("libero.libero")
