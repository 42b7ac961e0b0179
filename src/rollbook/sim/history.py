"""Read from a dataset's manifest whether its episodes are still as a simulator gave them."""

from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Literal

from rollbook.artifacts.manifest import Origin, inputs_in, read_manifest
from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode
from rollbook.core.errors import DataError
from rollbook.data.opening import artifact_folder

# `simulated`: the installed simulators made the episodes, which were only exported since.
# `changed`: they went through something that may keep their actions from repeating them.
# `unknown`: they came from outside rollbook.
History = Literal["simulated", "changed", "unknown"]


def history_of(dataset: Dataset) -> History:
    """Tell what has happened to a dataset's episodes."""
    if getattr(dataset, "fields", None):  # the user has given its fields other meanings
        return "changed"
    try:
        if (folder := artifact_folder(Path(dataset.path))) is None:
            return "unknown"
        manifest = read_manifest(folder)
    except DataError:
        return "unknown"
    chain = manifest.chain
    return _history(chain[manifest.key], chain)


def has_trusted_start(episode: Episode, history: History) -> bool:
    """Tell whether the episode's start and actions are meant to give its observations.

    A state says so by itself. A seed may be that of any program, unless rollbook simulated it.
    """
    start = episode.start
    if start is None or history == "changed" or (episode.provenance and episode.provenance.changes):
        return False
    return start.state is not None or history == "simulated"


def _history(origin: Origin, chain: Mapping[str, Origin]) -> History:
    if origin.role in ("collection", "rollout", "rendering"):
        return "simulated" if _are_installed(origin.simulators) else "changed"
    if origin.role in ("outside", "original"):
        return "unknown"
    # An export for a consumer has other fields, and the expert's actions for the executed ones.
    params = origin.params
    is_copy = origin.role == "result" and "format" in params
    if not is_copy or "consumer" in params or "fields" in params:
        return "changed"
    inputs = {_history(chain[name], chain) for name in inputs_in(chain, origin)}
    if "changed" in inputs:
        return "changed"
    return "simulated" if inputs == {"simulated"} else "unknown"


def _are_installed(versions: Mapping[str, str]) -> bool:
    try:
        return all(metadata.version(name) == version for name, version in versions.items())
    except metadata.PackageNotFoundError:
        return False
