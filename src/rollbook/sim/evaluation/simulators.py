"""Describe the simulator that a task ran in, so that scores from different ones are told apart."""

from collections.abc import Mapping
from importlib import metadata
from typing import Any

from rollbook.core.digests import content_digest
from rollbook.core.errors import shorten
from rollbook.core.reads import ledger
from rollbook.core.reads.digests import digest_now
from rollbook.core.reads.source import code_of
from rollbook.core.registry import TASKS


def describe_simulator(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Give its `packages`' versions and `options`, and for a user's task its `files`' digests."""
    task, source = TASKS.get(name), TASKS.source_of(name)
    packages = {package: metadata.version(package) for package in task.packages}
    if source is None:
        assets = task.assets and task.assets()
        files = [["its assets", content_digest(assets)]] if assets else []
        return {"packages": packages, "files": files, **({"options": options} if options else {})}
    code = code_of([source.plugin])
    digests = {file: digest_now(file, "python") for file in code.files if file.is_file()}
    digests |= ledger.with_imports(ledger.of_task(name), [source.plugin], lazy=False)
    files = sorted([path.name, digest] for path, digest in digests.items())
    if not source.plugin.is_file():
        files.append(["the notebook's cell", getattr(task.make, "registration", "")])
    return {"packages": code.packages | packages, "files": files}


def difference_of(first: Mapping[str, Any], second: Mapping[str, Any]) -> str | None:
    """Say how two simulators differ, as far as both are described. A file's name is no part."""
    ours, theirs = first["packages"], second["packages"]
    for package in sorted(ours.keys() & theirs.keys()):
        if ours[package] != theirs[package]:
            return f"{package} {ours[package]} and {theirs[package]}"
    ours, theirs = first.get("options", {}), second.get("options", {})
    if keys := [key for key in sorted({*ours, *theirs}) if ours.get(key) != theirs.get(key)]:
        return f"`{keys[0]}` is {shorten(ours.get(keys[0]))} and {shorten(theirs.get(keys[0]))}"
    if "files" not in first or "files" not in second:
        return None
    ours, theirs = ({digest: name for name, digest in side["files"]} for side in (first, second))
    return min(((ours | theirs)[digest] for digest in ours.keys() ^ theirs.keys()), default=None)
