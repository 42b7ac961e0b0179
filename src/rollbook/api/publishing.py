"""Publish a dataset or a checkpoint, with a card."""

import re
from pathlib import Path
from typing import Any

from rollbook.agents.cards import read_description
from rollbook.agents.finetuning import is_checkpoint
from rollbook.artifacts.manifest import PUBLICATION_FILE, manifests_in, read_manifest
from rollbook.artifacts.ownership import OWNER_MARK
from rollbook.core.digests import list_files
from rollbook.core.display import note
from rollbook.core.errors import DataError, UsageError, shorten
from rollbook.core.places import PathLike
from rollbook.core.registry import FORMATS, resolve
from rollbook.data.checks.config import ValidateConfig
from rollbook.data.fields import FieldsLike, fields_of
from rollbook.data.formats.hdf5.finding import companions
from rollbook.data.inspection import inspect
from rollbook.data.opening import artifact_folder, locate
from rollbook.data.remote.address import address_of, is_pattern
from rollbook.data.remote.fetching import fetched
from rollbook.data.remote.publishing import publish_files
from rollbook.reports.lineage import trace
from rollbook.reports.published_card import checkpoint_card, dataset_card

_HIDDEN_FILES_OF_DATA = {OWNER_MARK, ".zarray", ".zattrs", ".zgroup", ".zmetadata"}


def publish(
    path: PathLike,
    url: str,
    *,
    license: str | None = None,
    public: bool = False,
    validation: ValidateConfig | None = None,
    fields: FieldsLike = None,
    workers: int = 1,
    force: bool = False,
) -> dict[str, Any]:
    """Check a dataset or a checkpoint, and put it at a URL with a card. Tell what was sent.

    Args:
        path: A dataset in any format, or a checkpoint.
        url: `hf://datasets/ORG/NAME`, `hf://ORG/NAME` for a model, `s3://`, `gs://` or `file://`.
        license: The licence for the card, by its name on the Hub, such as `cc-by-4.0`.
        public: Let everybody read a repository that is made on the Hub. By default it is private.
        validation: The limits of the checks that a dataset must pass.
        fields: Which of a dataset's fields mean what, where its files do not say.
        workers: Cores to validate with.
        force: Replace files of the same names that rollbook did not publish there.

    """
    if (address := address_of(url)) is None or address.scheme.startswith("http"):
        raise UsageError("publish to hf://datasets/ORG/NAME, s3://, gs:// or file:///")
    if address.scheme != "file" and is_pattern(url):
        raise UsageError(f"{address} has wildcards; name one place")
    if license is not None and not re.fullmatch(r"[\w.+-]{1,64}", license):
        raise UsageError(f"a licence goes by a name such as cc-by-4.0, found {shorten(license)}")
    if public and address.scheme != "hf":
        raise UsageError("`public` is for the Hub; who may read a bucket is its owner's choice")
    local, fields = fetched(path), fields_of(path, fields).with_origin(None)
    root = local if is_checkpoint(local) else artifact_folder(local) or locate(local)[1]
    target = Path("/", address.path).resolve()
    if address.scheme == "file" and target.is_relative_to(root.resolve()):
        raise UsageError(f"{address} lies within {path}; publish elsewhere")
    files = _files_of(root)
    licence_file = next((name for name in files if name.upper().startswith("LICEN")), None)
    manifest = read_manifest(root) if root.is_dir() and manifests_in(root) else None
    is_whole_repository = address.scheme == "hf" and not address.path
    about = {
        "url": f"{address}/{root.name}" if root.is_file() else str(address),
        "name": address.name,
        "repository": address.container.removeprefix("datasets/") if is_whole_repository else "",
        "license": license and license.lower(),
        "license_note": f"see {licence_file}" if licence_file else "not stated",
        "lineage": trace([manifest.key], manifest.chain, {}) if manifest else [],
    }
    if is_checkpoint(root):
        card, tag = _describe_checkpoint(root, about), None
    else:
        from rollbook.sim.validate import validate

        if not (declared := FORMATS.get(locate(local)[0])).holds_episodes:
            raise UsageError(
                f"{path} is a replay folder, whose files are pickles; publish its dataset"
            )
        if declared.refers_to_inputs:
            raise UsageError(
                f"{path} is a selection, which holds no episodes of its own; "
                "`rollbook export` makes a dataset of it that can be published"
            )
        (report := validate(local, validation, workers, fields=fields)).require_ok()
        card = dataset_card(about, inspect(local, fields), report.as_json())
        tag = resolve(declared.hub_tag)(root) if declared.hub_tag else None
    result = publish_files(address, files, card, tag=tag, is_public=public, force=force)
    return {"url": str(address), "files": len(files), **result._asdict()}


def _describe_checkpoint(folder: Path, about: dict[str, Any]) -> str:
    if faults := read_manifest(folder).faults(folder):
        raise DataError(f"{folder} was changed after it was written: {faults[0]}")
    return checkpoint_card(about, read_description(folder))


def _files_of(root: Path) -> dict[str, Path]:
    """List what to publish. Hidden files may hold credentials, and go only if they are data."""
    if root.is_file():
        return {f.relative_to(root.parent).as_posix(): f for f in (root, *companions(root))}
    if manifests := manifests_in(root):
        return {name: root / name for name in (*read_manifest(root).files, manifests[0].name)}
    names = [name for name in list_files(root) if name != PUBLICATION_FILE]
    hidden = [
        name
        for name in names
        if any(
            part.startswith(".") and part not in _HIDDEN_FILES_OF_DATA for part in name.split("/")
        )
    ]
    if hidden:
        note(f"{len(hidden)} hidden files are not published, such as {hidden[0]}")
    return {name: root / name for name in sorted(set(names) - set(hidden))}
