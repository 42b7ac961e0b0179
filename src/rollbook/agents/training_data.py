"""What an evaluation must know of the data that an agent trained on."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode
from rollbook.core.manifest import Recipe, read_manifest
from rollbook.data.opening import artifact_folder
from rollbook.data.subset import Subset
from rollbook.rendering.config import MAIN_CAMERA, RenderConfig
from rollbook.sim.evaluation.starts import stored_fingerprints


class Seen:
    """Each task's starts, which a test avoids, its instructions and its pictures."""

    def __init__(self, shares: Sequence[Subset]) -> None:
        """The starts are those of the whole datasets, so that all portions get the same test."""
        self.starts: dict[str, list[str]] = defaultdict(list)
        self.views: dict[str, RenderConfig] = {}
        self._texts: dict[str, set[str]] = defaultdict(set)
        for share in shares:
            drawn = drawn_with(share)
            for episode in share.whole.episodes(cameras=()):
                task = episode.task or share.task
                if first := {key: rows[0] for key, rows in episode.observations.items()}:
                    is_collected = share.format == "store"
                    self.starts[task] += stored_fingerprints(task, first, is_collected=is_collected)
                if drawn and task not in self.views:
                    self.views[task] = drawn[0][0]

    def learn(self, episode: Episode) -> None:
        """Note the instructions of an episode that the agent learns from."""
        self._texts[episode.task].update(episode.instructions or [episode.instruction])

    @property
    def for_card(self) -> dict[str, Any]:
        """The fields of a `TaskCard`."""
        texts = {task: sorted(self._texts[task]) for task in sorted(self._texts)}
        return {"tasks": list(texts), "instructions": texts, "seen_starts": self.starts}


def describe(shares: Sequence[Subset]) -> dict[str, Any]:
    """Give the fields of a `DataCard`, for an agent that may learn from every episode."""
    seen = Seen(shares)
    for episode in (episode for share in shares for episode in share.episodes(cameras=())):
        seen.learn(episode)
    return seen.for_card | {"views": seen.views}


def drawn_with(share: Subset) -> list[tuple[RenderConfig, int | None]]:
    """Find in the lineage how each source's frames were drawn, and their JPEG quality.

    Empty unless rollbook drew them all, and they still have their cameras' names.
    """
    whole: Dataset = share.whole
    if not share.cameras or (folder := artifact_folder(Path(whole.path))) is None:
        return []
    manifest = read_manifest(folder)
    waiting: list[Recipe] = [manifest]
    found, size = [], share.features[share.cameras[0]].shape[:2]
    while waiting:
        if (recipe := waiting.pop(0)).stage == "render":
            config = RenderConfig.parse(recipe.params["config"])
            names = _names(whole, config.cameras)
            if not (cameras := tuple(names[each] for each in share.cameras if each in names)):
                return []
            view = config.model_copy(update={"cameras": cameras, "size": size, "layout": "hwc"})
            found.append((view, manifest.params.get("jpeg_quality")))
        elif recipe.stage != "validate":
            if not recipe.upstream or recipe.stage == "rollouts":
                return []
            waiting += [manifest.lineage[key] for key in recipe.upstream]
    return found


def _names(dataset: Dataset, drawn: Sequence[str]) -> dict[str, str]:
    """Map a dataset's cameras to those that were drawn. RLDS renames them."""
    own = {name: dataset.features[name].camera or name for name in dataset.cameras}
    if MAIN_CAMERA in drawn:
        drawn = list(own.values())[: len(drawn)]
    renamed = {"rgb": drawn[0]} | {f"rgb_{each}": each for each in drawn}
    found = {name: each if each in drawn else renamed.get(name) for name, each in own.items()}
    return {name: each for name, each in found.items() if each}
