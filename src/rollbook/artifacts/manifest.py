"""The manifest inside each artifact: what made it, and a digest of every file."""

from collections.abc import Iterable, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rollbook.core.digests import KEY_LENGTH, MANIFEST_NAME, check_digests, digest_of, list_files
from rollbook.core.documents import read_json, write_json
from rollbook.core.errors import DataError, shorten
from rollbook.core.settings import explain

FORMAT_VERSION = 2
MAX_BYTES = 64 * 1024 * 1024
# What publishing puts beside an artifact's files: a card, and a list of the files that it sent.
README_FILE, CARD_BESIDE_README = "README.md", "rollbook-card.md"
PUBLICATION_FILE = "rollbook-published.json"
_OF_THE_HUB = ".gitattributes"  # which each repository there has, whoever has filled it
_OF_PUBLISHING = (README_FILE, CARD_BESIDE_README, PUBLICATION_FILE, _OF_THE_HUB)

# What a stage does to data, which is all that a reader of lineages needs to know of it.
Role = Literal[
    "outside",  # no job made it, and its key is the digest of its files
    "collection",  # an expert's episodes
    "rollout",  # a checkpoint's episodes
    "original",  # episodes that a user's program handed over, which cannot be built again
    "rendering",  # the same episodes with new frames
    "transform",  # some of the same episodes, perhaps changed
    "check",  # a validation report
    "keyframes",  # a replay buffer
    "result",  # anything else, such as an export, a model or a score
]
_ROLES_IN_FORMAT_1: dict[str, Role] = {
    "outside": "outside",
    "collect": "collection",
    "rollouts": "rollout",
    "record": "rollout",
    "write": "original",
    "rollouts_of_policy": "original",
    "render": "rendering",
    "derive": "transform",
    "validate": "check",
    "replay": "keyframes",
}
_NAME_PATTERN = "manifest-*.json"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Recipe(_Record):
    """All that decides an artifact's content."""

    stage: str
    params: dict[str, Any]
    upstream: list[str]  # the keys of its inputs, and then of the reports that vouch for them
    source: str  # the stage's version, and a digest of any user's code that it runs
    simulators: dict[str, str]  # versions
    gates: int = 0  # how many of `upstream` are such reports
    role: Role = Field(default_factory=lambda r: _ROLES_IN_FORMAT_1.get(r["stage"], "result"))

    @property
    def inputs(self) -> list[str]:
        """The keys of the artifacts that the stage read."""
        return self.upstream[: len(self.upstream) - self.gates]

    @property
    def key(self) -> str:
        """Name the recipe. Validation changes no byte, so the reports are no part of it."""
        decisive = self.model_dump(include={"stage", "params", "source", "simulators"})
        return digest_of(decisive | {"upstream": self.inputs})[:KEY_LENGTH]


class Origin(Recipe):
    """An artifact as those made from it remember it, even once it is rebuilt or gone."""

    digest: str
    upstream_digests: list[str] = []  # as in its manifest, if that is of version 2 or later
    reads: dict[str, str] = {}  # likewise

    @classmethod
    def outside(cls, digest: str, pin: Mapping[str, str]) -> "Origin":
        """Stand for somebody else's dataset: its bytes, and a remote one's URL and revision."""
        return cls(
            stage="outside", params=dict(pin), upstream=[], source="", simulators={}, digest=digest
        )


class Manifest(Recipe):
    """A recipe and what came of it. It holds no time, host or path: equal runs give equal bytes."""

    format_version: int
    upstream_digests: list[str]  # of the very bytes that were read, in the order of `upstream`
    lineage: dict[str, Origin]  # all that is upstream, however far; see `merged`
    reads: dict[str, str] = {}  # the digest of each file that users' code read, beside the inputs
    libraries: dict[str, str]
    summary: dict[str, Any]
    files: dict[str, str]  # SHA-256 by relative path

    @property
    def digest(self) -> str:
        """Name the content."""
        return digest_of(self.files)

    @property
    def seal(self) -> str:
        """Name the whole manifest, so that an edit of its summary shows too."""
        return digest_of(self.model_dump(mode="json", exclude_unset=True))

    @property
    def chain(self) -> dict[str, Origin]:
        """The lineage, and the artifact itself."""
        fields = {*Recipe.model_fields, *(Origin.model_fields if self.format_version > 1 else ())}
        own = Origin(**self.model_dump(include=fields), digest=self.digest)
        return merged([self.lineage, {self.key: own}])

    def write(self, folder: Path) -> None:
        """Write the manifest, which marks `folder` as finished."""
        derived = {"key": self.key, "digest": self.digest, "seal": self.seal}
        write_json(manifest_path(folder, self.key), self.model_dump(exclude_unset=True) | derived)

    def faults(self, folder: Path, *, reads_all: bool = True) -> list[str]:
        """Describe each file in `folder` that is lost, changed or added, but by publishing.

        Unless it `reads_all`, a file that is untouched since it was last read is taken to be so.
        """
        names = list_files(folder)
        if PUBLICATION_FILE in names or _OF_THE_HUB in names:
            added = {n for n in names if n in _OF_PUBLISHING or n.startswith(".cache/huggingface/")}
            names = [name for name in names if name in self.files or name not in added]
        found = check_digests(folder, names, reads_all=reads_all)
        return [
            f"{name} is missing" if name not in found else f"{name} has changed"
            for name, digest in self.files.items()
            if found.get(name) != digest
        ] + [f"{name} is not in the manifest" for name in found if name not in self.files]


def merged(chains: Iterable[Mapping[str, Origin]]) -> dict[str, Origin]:
    """Join lineages, in which each artifact is named by its key.

    One recipe can have given different bytes, as before and after an edit of a scene. The second
    of those is named `KEY-DIGEST`, so that neither is lost.
    """
    found: dict[str, Origin] = {}
    for chain in chains:
        for name, origin in chain.items():
            key = name.partition("-")[0]
            if found.setdefault(key, origin).digest != origin.digest:
                found.setdefault(f"{key}-{origin.digest[:KEY_LENGTH]}", origin)
    return found


def name_in(chain: Mapping[str, Origin], key: str, digest: str | None) -> str:
    """Give the name that the artifact with this key and digest has in a `merged` lineage."""
    longer = f"{key}-{(digest or '')[:KEY_LENGTH]}"
    return longer if longer in chain else key


def manifest_path(folder: Path, key: str) -> Path:
    """Give the place of the manifest for `key`."""
    return folder / _NAME_PATTERN.replace("*", key)


def manifests_in(folder: Path) -> list[Path]:
    """List a folder's manifests. A finished artifact has one."""
    return sorted(path for path in folder.glob(_NAME_PATTERN) if MANIFEST_NAME.fullmatch(path.name))


def read_manifest(folder: Path | str) -> Manifest:
    """Read an artifact's manifest, and refuse one that is absent, damaged or too new.

    Args:
        folder: A folder that rollbook wrote, such as a store, an export or a checkpoint.

    """
    folder = Path(folder)
    paths = manifests_in(folder)
    if len(paths) != 1:
        raise DataError(
            f"{folder} has {len(paths) or 'no'} manifests, where a finished rollbook artifact "
            f"has one {_NAME_PATTERN}"
        )
    document = read_json(paths[0], DataError, MAX_BYTES)
    check_format_version(document, FORMAT_VERSION, paths[0])
    try:
        manifest = Manifest.model_validate(document)
    except ValidationError as error:
        raise DataError(explain(error, str(paths[0]))) from None
    stated = (paths[0], document.get("key"), document.get("digest"))
    if stated != (manifest_path(folder, manifest.key), manifest.key, manifest.digest):
        raise DataError(f"{paths[0]} was edited: its key or digest does not match its content")
    for key, origin in manifest.chain.items():
        is_true = origin.role == "outside" or origin.key == key.partition("-")[0]
        if not is_true or not manifest.lineage.keys() >= set(origin.upstream):
            raise DataError(f"{paths[0]} was edited: its lineage does not match its keys")
    if document.get("seal") != manifest.seal:
        raise DataError(f"{paths[0]} was edited: its seal does not match its content")
    return manifest


def check_format_version(document: object, newest: int, path: Path) -> None:
    """Refuse a stored record unless its `format_version` is `newest` or an earlier one."""
    version = document.get("format_version") if isinstance(document, dict) else None
    if version is None:
        raise DataError(f"{path} has no format_version, so rollbook did not write it")
    if version not in range(1, newest + 1):
        raise DataError(
            f"{path} has format_version {shorten(version)}, and this rollbook reads "
            f"up to {newest}; upgrade rollbook"
        )


def inputs_in(chain: Mapping[str, Origin], step: Origin | Manifest) -> list[str]:
    """Give the names that the datasets and models which went into `step` have in a lineage."""
    pairs = zip_longest(step.upstream, step.upstream_digests)
    names = (name_in(chain, key, digest) for key, digest in pairs)
    return [name for name in names if chain[name].role != "check"]
