"""The counts of an export, and the statistics by which a model normalises it."""

import math
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from rollbook.core.documents import write_json
from rollbook.core.episode import Episode
from rollbook.data.statistics import RowSpool

STATISTICS_FILE = "dataset_statistics.json"
WIDEST_SUMMARISED = 256  # past it an observation is an embedding or a picture, not a state


class ExportStatistics:
    """Accumulates the counts and statistics of the episodes written so far."""

    def __init__(self) -> None:
        self._spools: dict[str, RowSpool] = defaultdict(RowSpool)
        self._splits: Counter[str] = Counter()
        self._actions = 0

    @property
    def counts(self) -> dict[str, Any]:
        """The numbers of episodes and actions."""
        splits = dict(self._splits)
        return {"episodes": self._splits.total(), "actions": self._actions, "splits": splits}

    def add(self, episode: Episode, split: str) -> None:
        """Count an episode. Only the rows with a real action count, and not a final step's."""
        self._splits[split] += 1
        self._actions += len(episode)
        for key, rows in {**episode.observations, "action": episode.action}.items():
            if split == "train" and (
                math.prod(rows.shape[1:]) <= WIDEST_SUMMARISED or key == "action"
            ):
                self._spools[key].add(rows[: len(episode)])

    def write(self, folder: Path) -> None:
        """Write the training split's statistics into `folder`."""
        transitions = self._spools["action"].count
        statistics: dict[str, Any] = {}
        for key, spool in self._spools.items():
            if figures := spool.summary((1, 99)):
                # OpenVLA reads q01 and q99, Octo p01 and p99.
                statistics[key] = figures | {"p01": figures["q01"], "p99": figures["q99"]}
        if "state" in statistics:
            statistics.setdefault("proprio", statistics["state"])
        counts = {"num_transitions": transitions, "num_trajectories": self._splits["train"]}
        write_json(folder / STATISTICS_FILE, statistics | counts)
