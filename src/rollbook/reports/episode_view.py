"""What the player shows of one episode, on a static page and in the viewer alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from rollbook.core.dataset import Dataset
from rollbook.core.episode import Episode, Frames
from rollbook.core.feature import TEXT
from rollbook.core.names import plain_name
from rollbook.core.registry import TASKS
from rollbook.data.quality.measures import MEASURES
from rollbook.reports.findings import Findings
from rollbook.reports.pictures import as_clouds, as_colours
from rollbook.reports.traces import Partner, dimension_id, traces_of

# The columns of a table of episodes, with their headings.
EPISODE_HEADINGS = {
    "episode": "Episode",
    "steps": "Steps",
    "success": "Success",
    "truncated": "Cut off",
    "noisy": "Noisy",
    "total_reward": "Total reward",
    "seed": "Seed",
    "split": "Split",
    "instruction": "Instruction",
    "findings": "Findings",
    "readable": "Readable",
    **MEASURES,
}
EPISODE_COLUMNS = tuple(EPISODE_HEADINGS)
_MOST_KEYFRAMES = 40  # past it they are steps, and no landmarks


def row_of(dataset: Dataset, index: int, episode: Episode | None) -> dict[str, Any]:
    """Describe an episode in a line. One that cannot be read is None."""
    row: dict[str, Any] = dict.fromkeys(key for key in EPISODE_COLUMNS if key not in MEASURES)
    row |= {"episode": index, "split": dataset.splits[index] if dataset.splits else None}
    if episode is None:
        return row | {"instruction": "", "readable": False}
    total = None if episode.reward is None else round(float(episode.reward.sum()), 3)
    labels = {key: getattr(episode, key) for key in ("success", "truncated", "seed", "instruction")}
    noisy = episode.metadata.get("noisy")
    noisy = noisy if isinstance(noisy, bool) else None
    return (
        row
        | labels
        | {"steps": len(episode), "noisy": noisy, "total_reward": total, "readable": True}
    )


def checks_in(findings: Findings) -> str:
    """Name the checks that found something, for a row's `findings`."""
    return " ".join(sorted({finding["check"] for finding in findings}))


def screens_of(dataset: Dataset, index: int, episode: Episode) -> list[dict[str, Any]]:
    """List the fields that play as videos: the cameras, then depth and segmentation."""
    labels = {name: name for name in dataset.cameras}
    for name, rows in episode.observations.items():
        feature = dataset.features.get(name, TEXT)
        if feature.kind in ("depth", "segmentation") and (
            coloured := as_colours(rows, feature.kind)
        ):
            labels[name] = f"{name} {coloured[1]} {feature.unit or ''}".strip()
    return [
        {
            "field": name,
            "label": label,
            "file": f"videos/{index}-{n}-{plain_name(name)}.mp4",
            "fault": "",
        }
        for n, (name, label) in enumerate(labels.items())
    ]


def frames_of(dataset: Dataset, index: int, episode: Episode, field: str) -> Frames:
    """Give the pictures of one of `screens_of`. Many are read as they are gone through."""
    coloured = field not in dataset.cameras and as_colours(
        episode.observations[field], dataset.features[field].kind
    )
    return coloured[0] if coloured else dataset.lazy_episode(index, [field]).frames[field]


def player_values(
    dataset: Dataset,
    index: int,
    episode: Episode,
    findings: Findings,
    partners: Mapping[int, Partner],
    keyframes: Sequence[int] = (),
    *,
    has_all_fields: bool = False,
) -> dict[str, Any]:
    """Give the player's values. `findings` are the episode's own."""
    keyframes = keyframes if len(keyframes) <= min(_MOST_KEYFRAMES, episode.rows - 2) else ()
    places = [{"id": dimension_id(finding), "step": finding["step"]} for finding in findings]
    traces = traces_of(episode, findings, partners, has_all_fields=has_all_fields)
    points = (n for n in episode.observations if dataset.features.get(n, TEXT).kind == "points")
    return row_of(dataset, index, episode) | {
        "last": episode.rows - 1,
        "screens": screens_of(dataset, index, episode),
        "clouds": {
            name: cloud for name in points if (cloud := as_clouds(episode.observations[name]))
        },
        "fps": episode.fps or getattr(TASKS.find(episode.task), "fps", None),
        "is_rate_assumed": dataset.is_rate_assumed,
        "traces": traces | {"faults": places, "keyframes": keyframes},
        "keyframes": keyframes,
        "faults": findings,
        "changes": _changes(episode),
    }


def _changes(episode: Episode) -> list[tuple[int, str]]:
    """List the steps at which the instruction changes."""
    texts = episode.instructions or ()
    return [(n, text) for n, text in enumerate(texts) if n and text != texts[n - 1]][
        :_MOST_KEYFRAMES
    ]
