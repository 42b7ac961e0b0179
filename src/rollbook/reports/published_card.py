"""The card of a published dataset or checkpoint: a README in Markdown, as the Hub shows it."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rollbook.core.display import in_bytes
from rollbook.reports.lineage import settings_of

_MOST_ROWS, _LONGEST_CELL = 60, 300


def dataset_card(
    about: Mapping[str, Any], facts: Mapping[str, Any], validation: Mapping[str, Any]
) -> str:
    """Describe a dataset.

    Args:
        about: Its `url`, `name`, `license`, `lineage` and the Hub's `repository`, if any.
        facts: What `inspect` says of it.
        validation: Its validation report, as plain values.

    """
    is_lerobot = facts["format"] == "lerobot"
    header: dict[str, Any] = {"task_categories": ["robotics"], "tags": ["rollbook"]}
    if is_lerobot:
        files = [{"config_name": "default", "data_files": "data/*/*.parquet"}]
        header |= {"tags": ["LeRobot", "rollbook"], "configs": files}
    counts = {
        "Format": facts["format"],
        "Task": facts["task"],
        "Robot": facts["robot_type"],
        "Episodes": facts["episodes"],
        "Successes": facts["successes"],
        "Steps": facts["steps"],
        "Steps a second": facts["fps"],
        "Splits": ", ".join(f"{k}: {v['episodes']} episodes" for k, v in facts["splits"].items()),
        "Size": in_bytes(facts["bytes"]),
    }
    fields = (
        (name, each["kind"], each["dtype"], each["shape"])
        for name, each in facts["features"].items()
    )
    findings = [each["check"] for each in validation["findings"]]
    checks = (
        (check, outcome, findings.count(check) or "")
        for check, outcome in validation["checks"].items()
        if outcome != "skipped"
    )
    loading = [
        "import rollbook",
        "",
        f"dataset = rollbook.open_dataset({json.dumps(about['url'])})",
    ]
    if is_lerobot and about["repository"]:
        loading += ["", "from lerobot.datasets.lerobot_dataset import LeRobotDataset", ""]
        loading += [f"dataset = LeRobotDataset({json.dumps(about['repository'])})"]
    sections = {
        "Features": _table(("Name", "Kind", "Type", "Shape"), fields),
        "Validation": _table(("Check", "Outcome", "Findings"), checks),
    }
    return _card(about, header, counts, sections, loading)


def checkpoint_card(about: Mapping[str, Any], card: Mapping[str, Any]) -> str:
    """Describe a checkpoint. `about` is as for a dataset, and `card` is the checkpoint's own."""
    config = card.get("config", {})
    counts = {
        "Kind of agent": config.get("kind"),
        "Tasks": ", ".join(filter(None, card.get("tasks", ()))),
        "Reads": ", ".join(card.get("inputs", ())),
        "Episodes that it learnt from": len(card.get("trained_on") or ()) or None,
        "Seed": card.get("seed"),
        "Step": card.get("step"),
    }
    sections = {
        "Parameters": _table(("Key", "Value"), settings_of(config)),
        "Validation": "Each file had the digest that its manifest states, when it was published.",
    }
    loading = ["import rollbook", "", f"policy = rollbook.load_policy({json.dumps(about['url'])})"]
    return _card(
        about, {"pipeline_tag": "robotics", "tags": ["rollbook"]}, counts, sections, loading
    )


def _card(
    about: Mapping[str, Any],
    header: Mapping[str, Any],
    counts: Mapping[str, Any],
    sections: Mapping[str, str],
    loading: Sequence[str],
) -> str:
    licence = {"license": about["license"]} if about["license"] else {}
    counts = {**counts, "Licence": about["license"] or about["license_note"]}
    steps = (
        (each["stage"], each["name"], each["key"], each["digest"][:16]) for each in about["lineage"]
    )
    sections = {
        **sections,
        "Lineage": _table(("Stage", "Of", "Key", "Digest of its bytes"), steps)
        if about["lineage"]
        else "rollbook did not write these files, so it knows nothing of their making.",
        "Loading": "\n".join(["```python", *loading, "```"]),
    }
    parts = [
        "\n".join(
            ["---", *(f"{k}: {json.dumps(v)}" for k, v in {**licence, **header}.items()), "---"]
        ),
        f"# {_text(about['name'])}",
        _table(
            ("", ""), ((key, value) for key, value in counts.items() if value not in (None, ""))
        ),
        *(f"## {title}\n\n{body}" for title, body in sections.items()),
    ]
    return "\n\n".join(parts) + "\n"


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    listed = list(rows)
    lines = [heads, ["---"] * len(heads), *(map(_text, row) for row in listed[:_MOST_ROWS])]
    more = f"\n\nAnd {len(listed) - _MOST_ROWS} more." if listed[_MOST_ROWS:] else ""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) + more


def _text(value: object) -> str:
    """Keep a user's text from being read as Markdown or HTML."""
    line = " ".join(str(value).split())
    line = line if len(line) <= _LONGEST_CELL else f"{line[:_LONGEST_CELL]}..."
    return re.sub(r"[\\`*\[\]<>|#$&~!]|(?<!\w)_|_(?!\w)", r"\\\g<0>", line)
