"""What an evaluation must know of the data that an agent trained on."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rollbook.core.episode import Episode
from rollbook.core.feature import undrawn
from rollbook.core.manifest import Recipe, read_manifest
from rollbook.data.opening import artifact_folder
from rollbook.data.store.layout import JPEG_QUALITY
from rollbook.data.subset import Subset
from rollbook.rendering.config import MAIN_CAMERA, POINT_CLOUD, RenderConfig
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
                if first := {key: rows[0] for key, rows in undrawn(episode).items()}:
                    is_collected = share.format == "store"
                    self.starts[task] += stored_fingerprints(task, first, is_collected=is_collected)
                for view, _ in drawn:
                    if (
                        self.views.setdefault(task, view).look != view.look
                    ):  # then it is tested plain
                        self.views[task] = self.views[task].model_copy(update={"look": None})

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
    if not any(each.is_drawn for each in share.features.values()):
        return []
    if (folder := artifact_folder(Path(share.whole.path))) is None:
        return []
    manifest = read_manifest(folder)
    waiting: list[Recipe] = [manifest]
    found = []
    while waiting:
        if (recipe := waiting.pop(0)).stage == "render":
            if (view := _as_stored(RenderConfig.parse(recipe.params["config"]), share)) is None:
                return []
            quality = manifest.params.get("jpeg_quality")
            is_jpeg = recipe.params["config"].get("frames") == "jpeg"
            found.append((view, quality or (JPEG_QUALITY if is_jpeg else None)))
        elif recipe.stage != "validate":
            if not recipe.upstream or recipe.stage == "rollouts":
                return []
            waiting += [manifest.lineage[key] for key in recipe.upstream]
    return found


def _as_stored(config: RenderConfig, share: Subset) -> RenderConfig | None:
    """Leave out the cameras that the data has lost, and follow a change of size."""
    drawn = list(config.cameras)
    if MAIN_CAMERA in drawn:
        sources = (each.camera for each in share.whole.features.values() if each.camera)
        drawn = list(
            dict.fromkeys(
                [*(share.whole.features[n].camera or n for n in share.whole.cameras), *sources]
            )
        )[: len(drawn)]
    renamed = {"rgb": drawn[0]} | {f"rgb_{each}": each for each in drawn}  # by the first RLDS
    stored = [share.features[name] for name in share.cameras] or share.features.values()
    sizes: dict[str, tuple[int, ...]] = {}
    for each in (each for each in stored if each.camera):
        if name := each.camera if each.camera in drawn else renamed.get(each.camera or ""):
            sizes.setdefault(name, each.shape[:2] if each.kind == "image" else config.size_of(name))
    if not sizes and POINT_CLOUD not in share.features:
        return None
    changes: dict[str, Any] = {
        "cameras": tuple(sizes or drawn),
        "layout": "hwc",
        "frames": "lossless",
    }
    if "points" in config.modalities:
        changes["points"] = config.points.model_copy(
            update={"cameras": config.points.cameras or tuple(drawn)}
        )
    if resized := [size for name, size in sizes.items() if size != config.size_of(name)]:
        own = {k: each.model_copy(update={"size": None}) for k, each in config.placements.items()}
        changes |= {"size": resized[0], "placements": own}
    return config.model_copy(update=changes)
