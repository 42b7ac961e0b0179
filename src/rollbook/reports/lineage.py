"""The chain from an artifact back to its episodes and the simulator, as its manifest tells it."""

import functools
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from rollbook.artifacts.manifest import Origin, manifests_in, name_in, read_manifest
from rollbook.artifacts.ownership import OWNER_MARK
from rollbook.core.display import printable
from rollbook.core.errors import DataError, UsageError

_MOST_NAMED = 3
_SEARCH_DEPTH = 4
_MOST_FOLDERS_SEARCHED = 20_000


def lineage(path: Path | str) -> dict[str, Any]:
    """List all that an artifact was made from, each with its path if it is still nearby.

    Args:
        path: A folder that rollbook wrote, or a file in one.

    """
    folder = _artifact_around(Path(path))
    manifest = read_manifest(folder)
    places = {**_places_near(folder, manifest.lineage), manifest.key: os.path.relpath(folder)}
    chain = trace([manifest.key], manifest.chain, places)
    return {"key": manifest.key, "summary": manifest.summary, "artifacts": chain}


def trace(
    keys: Sequence[str], chain: Mapping[str, Origin], places: Mapping[str, str]
) -> list[dict[str, Any]]:
    """List `keys` and all that they come from, depth first and each once."""
    found: dict[str, dict[str, Any]] = {}
    waiting = [(key, 0) for key in reversed(keys)]
    while waiting:
        key, depth = waiting.pop()
        if key not in found:
            origin = chain[key].model_dump()
            digests = zip_longest(origin["upstream"], origin["upstream_digests"])
            origin["upstream"] = [name_in(chain, *pair) for pair in digests]
            found[key] = {"key": key, "path": places.get(key), "depth": depth, **origin}
            waiting += [(parent, depth + 1) for parent in reversed(origin["upstream"])]
    names = functools.cache(lambda key: _name_of(found[key], names))
    for artifact in found.values():
        artifact["name"] = names(artifact["key"])
    return list(found.values())


def _name_of(artifact: Mapping[str, Any], names: Callable[[str], str]) -> str:
    """Say what an artifact is about: its task or dataset, or those of all that it comes from."""
    params, parts = artifact["params"], Path(artifact["path"] or "").parts
    if own := params.get("task") or params.get("dataset") or params.get("name"):
        return str(own)
    if artifact["role"] == "outside":
        return str(artifact["path"] or params.get("url") or "a dataset").removeprefix("sources.")
    if parts[:2] in (("data", "models"), ("data", "evaluations")):
        return " ".join(parts[2:])
    if artifact["role"] == "transform" and parts:
        return parts[-1].removesuffix(".zarr")
    return _listed(filter(None, map(names, artifact["upstream"])))


def _listed(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    more = f" and {len(unique) - _MOST_NAMED} more" if len(unique) > _MOST_NAMED else ""
    return ", ".join(unique[:_MOST_NAMED]) + more


def settings_of(params: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Flatten parameters to their dotted names, as `params.yaml` has them, and their values."""
    for key, value in params.items():
        if isinstance(value, dict):
            yield from settings_of(value, prefix if key == "config" else f"{prefix}{key}.")
        elif value is not None:
            shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield prefix + key, shown


def lineage_text(traced: Mapping[str, Any]) -> str:
    """Lay out what `lineage` found as a tree."""
    lines, by_key = [], {artifact["key"]: artifact for artifact in traced["artifacts"]}
    for artifact in traced["artifacts"]:
        digest, source = artifact["digest"][:16], artifact["source"] or "-"
        facts = {
            "": f"key {artifact['key']}, bytes {digest}, code {source}",
            "with ": ", ".join(f"{k}={v}" for k, v in settings_of(artifact["params"])),
            "on ": ", ".join(
                f"{name} {version}" for name, version in artifact["simulators"].items()
            ),
            "read ": _listed(artifact["reads"]),
            "from ": ", ".join(
                "{stage} {name} ({key})".format(**by_key[key]) for key in artifact["upstream"]
            ),
        }
        indent = "    " * min(artifact["depth"], 20)
        lines.append(
            indent + printable(f"{artifact['stage']}: {artifact['path'] or 'not found nearby'}")
        )
        lines += [f"{indent}  {label}{printable(text)}" for label, text in facts.items() if text]
    scores = [f"{k} {v}" for k, v in traced["summary"].items() if isinstance(v, int | float)]
    return "\n".join([lines[0], *([f"  gave {', '.join(scores)}"] if scores else []), *lines[1:]])


def _artifact_around(path: Path) -> Path:
    if not path.exists():
        raise UsageError(f"{path} does not exist")
    whole = Path(os.path.abspath(path))  # noqa: PTH100 - DVC may have made it a link to its cache
    # The report's two top files are copies from `summary`.
    beside = [whole / "summary", whole.parent / "summary"] if "reports" in whole.parts[-2:] else []
    for folder in (whole, *whole.parents, *beside):
        if manifests_in(folder):
            return folder
    raise UsageError(f"{path} is in no folder that rollbook wrote, so it has no lineage")


def _places_near(folder: Path, lineage: Mapping[str, Origin]) -> dict[str, str]:
    """Find the artifacts of a lineage. One that was since built to other bytes is not it."""
    project = next((parent for parent in folder.parents if (parent / "Snakefile").exists()), None)
    roots = [project / "data", project / "reports"] if project else [folder.parent, Path.cwd()]
    found = (below for root in roots for below in islice(_folders(root), _MOST_FOLDERS_SEARCHED))
    places = {}
    for candidate in (candidate for candidate in found if (candidate / OWNER_MARK).exists()):
        keys = {manifest.stem.removeprefix("manifest-") for manifest in manifests_in(candidate)}
        with suppress(DataError):
            if keys & lineage.keys() and (built := read_manifest(candidate)):
                name = name_in(lineage, built.key, built.digest)
                if lineage[name].digest == built.digest:
                    places[name] = os.path.relpath(candidate)
    return places


def _folders(root: Path) -> Iterator[Path]:
    for parent, children, files in os.walk(root):
        yield Path(parent)
        is_leaf = OWNER_MARK in files or len(Path(parent).relative_to(root).parts) >= _SEARCH_DEPTH
        children[:] = [] if is_leaf else sorted(c for c in children if not c.startswith("."))
