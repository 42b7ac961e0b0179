"""Find LIBERO's meshes and textures, 405 MB that its package does not hold."""

import functools
import os
from contextlib import suppress
from pathlib import Path

from rollbook.core.digests import content_digest, list_files
from rollbook.core.errors import DataError, MissingPartError, UsageError, explain_missing_dependency
from rollbook.suites.libero.benchmark import data_folder

VARIABLE = "ROLLBOOK_LIBERO_ASSETS"
REPOSITORY, REVISION = "lerobot/libero-assets", "0b3ea86be5fe169d0fd036ae63d1070ec09e90f6"
# Of the 585 files under libero/libero/assets in LIBERO's own repository, at commit 8f1084e.
DIGEST = "c59e0d12b1427c974a3adba894f9cba20329407905fc4ef08e54fec4937984ee"
_FOLDERS = ("scenes", "textures", "articulated_objects", "stable_hope_objects")


def users_assets() -> Path | None:
    """Give the folder that the user has named or has put into the package, if there is one."""
    if named := os.environ.get(VARIABLE):
        folder = Path(named).expanduser().absolute()
        if absent := [name for name in _FOLDERS if not (folder / name).is_dir()]:
            raise UsageError(
                f"{VARIABLE} names {folder}, which is not LIBERO's assets: it has no {absent[0]}/"
            )
        return folder
    with suppress(MissingPartError):
        if (folder := data_folder() / "assets").is_dir():
            return folder
    return None


def asset_folder() -> Path:
    """Give the user's own folder, or else the Hub's, which is downloaded once."""
    return users_assets() or _from_the_hub()


@functools.cache
def _from_the_hub() -> Path:
    with explain_missing_dependency():
        from huggingface_hub import snapshot_download

    download = functools.partial(
        snapshot_download, REPOSITORY, repo_type="dataset", revision=REVISION
    )
    with suppress(OSError):  # which a whole copy in the cache is spared asking the Hub for
        if _is_pinned(folder := Path(download(local_files_only=True))):
            return folder
    try:
        folder = Path(download())
    except Exception as error:  # the Hub's client has errors of many kinds
        raise MissingPartError(
            f"LIBERO's assets could not be downloaded from the Hub ({type(error).__name__}). Where "
            f"it can be reached, run `hf download {REPOSITORY} --repo-type dataset --revision "
            f"{REVISION} --local-dir FOLDER`; then set {VARIABLE}=FOLDER"
        ) from None
    if not _is_pinned(folder):
        raise DataError(
            f"{folder} is not LIBERO's assets as rollbook has pinned them; delete it to download "
            f"them again, or name a folder of your own with {VARIABLE}"
        )
    return folder


def _is_pinned(folder: Path) -> bool:
    names = [name for name in list_files(folder) if not name.startswith((".", "README"))]
    return content_digest(folder, names=names) == DIGEST
