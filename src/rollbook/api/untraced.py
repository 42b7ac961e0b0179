"""Judge datasets and checkpoints from before episodes had a provenance, by their manifests.

An episode of such a dataset is recognised by its numbers, unless a transform has changed them.
Such a checkpoint lists neither its episodes nor their transforms.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import permutations
from pathlib import Path

from rollbook.agents.cards import DataCard, Experience, agent_of, read_card
from rollbook.artifacts.manifest import (
    Manifest,
    Origin,
    inputs_in,
    manifests_in,
    name_in,
    read_manifest,
)
from rollbook.core.errors import UsageError
from rollbook.core.feature import non_camera_observations
from rollbook.data.opening import open_dataset
from rollbook.data.splits import held_out
from rollbook.data.transforms.registration import CHANGE_ACTIONS, KEEP_NUMBERS
from rollbook.sim.evaluation.starts import stored_fingerprints
from rollbook.stages.artifact import Artifact

_DERIVE_AGAIN = "`rollbook run` derives it again in its project"


class _History:
    """The artifacts that a dataset's episodes have been through."""

    def __init__(self, name: object, chain: Mapping[str, Origin], key: str) -> None:
        self.name, self.digest = str(name), chain[key].digest
        self.roots: set[str] = set()  # the digests of the datasets that its episodes came from
        self.transforms: set[str] = set()
        self.untraced: set[str] = set()  # those of the transforms that left no provenance
        waiting, visited = [key], set()
        while waiting:
            if (key := waiting.pop()) in visited:
                continue
            visited.add(key)
            step = chain[key]
            if step.role == "rollout" or not step.upstream:
                self.roots.add(step.digest)
                continue
            waiting += inputs_in(chain, step)
            if step.role == "transform":
                names = {name for name, _ in step.params["transforms"]}
                self.transforms |= names
                if step.source.partition("+")[0] == "v1":
                    self.untraced |= names


def check_training_data(inputs: Sequence[Artifact], *, holds_out: bool) -> None:
    """Refuse data whose transforms could not be undone in play, or would hide a leak."""
    histories = _histories_of(inputs)
    for history in histories:
        if names := sorted(history.untraced & CHANGE_ACTIONS):
            raise UsageError(
                f"{history.name} was derived by an earlier rollbook, which did not note how "
                f"`{names[0]}` is undone in play; {_DERIVE_AGAIN}"
            )
    for first, second in permutations(histories if holds_out else (), 2):
        _check_comparable(first, second)


def check_playable(checkpoint: Path) -> None:
    """Refuse to play a checkpoint whose actions were transformed in a way that it does not say."""
    if read_card(checkpoint, Experience).trained_on is not None:
        return
    for history in _training_histories(checkpoint):
        if names := sorted(history.transforms & CHANGE_ACTIONS):
            raise UsageError(
                f"{checkpoint} learnt from `{names[0]}` under an earlier rollbook, which did not "
                "note how that is undone in play; train it again"
            )


def check_own_score(checkpoint: Path) -> None:
    """Refuse the held-out error in a checkpoint's manifest, unless it is sure to be held out."""
    if not _is_own_score_sound(checkpoint):
        raise UsageError(
            f"{checkpoint} was trained by an earlier rollbook, on data that has some episodes "
            "twice, so it may have learnt from those that it held out; train it again"
        )


def _is_own_score_sound(checkpoint: Path) -> bool:
    if read_card(checkpoint, Experience).trained_on is not None:
        return True
    starts = Counter(
        s for some in read_card(checkpoint, DataCard).seen_starts.values() for s in some
    )
    histories = _training_histories(checkpoint)
    are_related = any(first.roots & second.roots for first, second in permutations(histories, 2))
    is_repeated = max(starts.values(), default=0) > 1
    is_derived = any(history.digest not in history.roots for history in histories)
    return not are_related and not (is_repeated and (len(histories) > 1 or is_derived))


def episodes_to_score(checkpoint: Path, inputs: Sequence[Artifact]) -> list[list[int]] | None:
    """List each dataset's episodes that a checkpoint surely did not learn from.

    The result is None if the checkpoint lists its episodes itself. Where nothing can tell, it
    raises a `UsageError`.
    """
    trained, histories = _training_histories(checkpoint), _histories_of(inputs)
    if read_card(checkpoint, Experience).trained_on is None:
        return [
            _unseen_by_manifest(checkpoint, artifact, history, trained)
            for artifact, history in zip(inputs, histories, strict=True)
        ]
    for history in histories:
        for other in trained:
            _check_comparable(history, other)
            _check_comparable(other, history)
    return None


def _unseen_by_manifest(
    checkpoint: Path, artifact: Artifact, history: _History, trained: Sequence[_History]
) -> list[int]:
    dataset, manifest = open_dataset(artifact.described), read_manifest(checkpoint)
    if not any(other.roots & history.roots for other in trained):
        # Its card has the first observation of every episode, by which a copy gives itself away.
        seen = {s for some in read_card(checkpoint, DataCard).seen_starts.values() for s in some}
        return [
            index
            for index, episode in enumerate(dataset.lazy_episodes(cameras=()))
            if not (
                first := {key: rows[0] for key, rows in non_camera_observations(episode).items()}
            )
            or seen.isdisjoint(stored_fingerprints(episode.task, first, is_collected=False))
        ]
    if history.digest not in {other.digest for other in trained} or not _is_own_score_sound(
        checkpoint
    ):
        raise UsageError(
            f"{checkpoint} was trained by an earlier rollbook, on data that shares episodes with "
            f"{artifact.path}, and does not list which it learnt from; train it again"
        )
    if manifest.params.get("portion", {}).get("holds_out"):
        dataset.original_indices = range(len(dataset))  # it held them out by their places here
        return held_out([dataset])[0]
    # Only `bc` left the other splits out itself.
    splits = dataset.splits if agent_of(checkpoint).is_baseline else None
    return [index for index, split in enumerate(splits or ()) if split != "train"]


def _check_comparable(first: _History, second: _History) -> None:
    names = sorted(first.untraced - KEEP_NUMBERS)
    if names and first.roots & second.roots and first.digest != second.digest:
        raise UsageError(
            f"{first.name} and {second.name} share episodes, and an earlier rollbook led the first "
            f"through `{names[0]}` without noting which is which; {_DERIVE_AGAIN}"
        )


def _histories_of(inputs: Sequence[Artifact]) -> list[_History]:
    histories = []
    for artifact in inputs:
        chain = artifact.chain(checks_files=False)
        digest = read_manifest(artifact.path).digest if len(chain) > 1 else None
        histories.append(_History(artifact.path, chain, name_in(chain, artifact.key, digest)))
    return histories


def _training_histories(checkpoint: Path) -> list[_History]:
    if not manifests_in(checkpoint):
        return []
    chain = (manifest := read_manifest(checkpoint)).chain
    training: Manifest | Origin = manifest
    if "config" not in manifest.params:  # DAgger's last round, which only links a model
        training = chain[manifest.upstream[0]]
    keys = inputs_in(chain, training)
    if "train" in training.params.get("config", {}):  # a command, whose first input is an export
        keys = keys[1:]
    return [_History(f"the training data of {checkpoint}", chain, key) for key in keys]
