"""A repository on the Hugging Face Hub, through huggingface_hub."""

from collections.abc import Mapping
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, hf_hub_url
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.file_download import http_get
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    disable_progress_bars,
)

from rollbook.core.errors import UsageError
from rollbook.data.remote.address import Address
from rollbook.data.remote.service import Destination, Listing, RemoteFile

MAX_CHANGED_FILES = 25_000  # that the Hub takes in one commit


class Repository(Destination):
    """A dataset's or a model's repository, or a folder or file in it."""

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._api = HfApi(library_name="rollbook")
        self._id = address.container.removeprefix("datasets/")
        self._type = "dataset" if address.container.count("/") == 2 else "model"
        self._revision = address.revision or "main"

    def list(self) -> Listing:
        """List the files of the commit that the revision stands for now."""
        commit = self._api.repo_info(self._id, repo_type=self._type, revision=self._revision).sha
        inner, files = self.address.path, {}
        # A path that names a file cannot be listed itself.
        folder = inner.rpartition("/")[0] or None
        entries = self._api.list_repo_tree(
            self._id, folder, recursive=True, revision=commit, repo_type=self._type
        )
        try:
            for entry in entries:
                if isinstance(entry, RepoFile) and f"{entry.path}/".startswith(
                    inner and f"{inner}/"
                ):
                    checksum = f"sha256:{entry.lfs.sha256}" if entry.lfs else f"git:{entry.blob_id}"
                    name = entry.path.removeprefix(inner).removeprefix("/")
                    files[name] = RemoteFile(entry.size, checksum, checksum)
        except EntryNotFoundError:
            return Listing({}, str(commit))
        return Listing(dict(sorted(files.items())), str(commit))

    def download(self, name: str, listing: Listing, part: Path) -> None:
        """Go on from the bytes that are there, which `hf_hub_download` would throw away."""
        url = hf_hub_url(
            self._id, self._path(name), repo_type=self._type, revision=listing.revision
        )
        headers, size = build_hf_headers(library_name="rollbook"), listing.files[name].size
        with part.open("r+b") as file, disable_progress_bars():
            done = file.seek(0, 2)
            http_get(url, file, resume_size=done, headers=headers, expected_size=size)

    def prepare(self, *, is_public: bool) -> None:
        """Make the repository and the branch. One that exists keeps its visibility."""
        self._api.create_repo(self._id, repo_type=self._type, private=not is_public, exist_ok=True)
        if self._revision != "main":
            self._api.create_branch(
                self._id, branch=self._revision, repo_type=self._type, exist_ok=True
            )

    def commit(
        self, listing: Listing, changed: Mapping[str, Path], obsolete: set[str], claim: Path
    ) -> str:
        """Make one commit, unless somebody else has made one since the `listing`."""
        if len(changed) > MAX_CHANGED_FILES:
            raise UsageError(
                f"{len(changed)} files are more than the {MAX_CHANGED_FILES} that the Hub takes at "
                "once; export to a format with fewer, such as lerobot"
            )
        operations = [
            *(CommitOperationAdd(self._path(name), file) for name, file in changed.items()),
            *(CommitOperationDelete(self._path(name)) for name in sorted(obsolete)),
        ]
        return self._api.create_commit(
            self._id,
            operations,  # type: ignore[arg-type]
            commit_message="Publish with rollbook",
            repo_type=self._type,
            revision=self._revision,
            parent_commit=listing.revision,
        ).oid

    def tag(self, name: str, revision: str) -> None:
        """Move the tag, unless this is a folder or a branch, of which the tag says nothing."""
        if self.address.path or self._revision != "main":
            return
        refs = self._api.list_repo_refs(self._id, repo_type=self._type)
        if (now := {tag.name: tag.target_commit for tag in refs.tags}).get(name) == revision:
            return
        if name in now:
            self._api.delete_tag(self._id, tag=name, repo_type=self._type)
        self._api.create_tag(self._id, tag=name, revision=revision, repo_type=self._type)

    def _path(self, name: str) -> str:
        return "/".join(filter(None, [self.address.path, name]))
