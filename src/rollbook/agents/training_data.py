"""What an evaluation must know of the data that an agent trained on."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from rollbook.core.episode import Episode
from rollbook.core.manifest import Recipe, read_manifest
from rollbook.data.opening import artifact_folder
from rollbook.sim.evaluation.evaluate import start_fingerprint


class Seen:
    """Each task's starts, which a test avoids, and its instructions."""

    def __init__(self) -> None:
        self.starts: dict[str, list[str]] = defaultdict(list)
        self.instructions: dict[str, list[str]] = {}

    def add(self, episode: Episode, *, is_learnt: bool = True) -> None:
        """Note an episode. Its instruction only counts if the agent learns from it."""
        first = {key: rows[0] for key, rows in episode.observations.items()}
        if first:
            self.starts[episode.task].append(start_fingerprint(episode.task, first))
        if is_learnt:
            texts = {*self.instructions.get(episode.task, ()), episode.instruction}
            self.instructions[episode.task] = sorted(texts)


def drawn_with(path: Path) -> list[dict[str, Any]]:
    """Find in the lineage the `render` parameters and JPEG quality of each source's frames.

    Empty unless `path` is a rendered store, or an RLDS export of such stores.
    """
    if (folder := artifact_folder(path)) is None:
        return []
    manifest = read_manifest(folder)
    sources: list[Recipe] = [manifest]
    if manifest.stage == "export":
        upstream = (manifest.lineage[key] for key in manifest.upstream)
        sources = [each for each in upstream if each.stage != "validate"]
    if any(each.stage != "render" for each in sources):
        return []
    stored = {"layout": "hwc", "jpeg_quality": manifest.params.get("jpeg_quality")}
    return [each.params["config"] | stored for each in sources]
