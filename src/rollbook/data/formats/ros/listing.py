"""List a dataset's topics for a user who has not yet said which to read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rollbook.core.display import printable
from rollbook.data.formats.choices import FieldsNeededError
from rollbook.data.formats.ros.recording import Topic


def ask_for_fields(
    path: Path, recordings: Sequence[Mapping[str, Topic]], has_topics: bool
) -> FieldsNeededError:
    """Make the error that lists all topics of the `recordings`, and says how to name them."""
    found: dict[str, dict[str, Any]] = {}
    for topics in recordings:
        for name, topic in topics.items():
            entry = found.setdefault(name, {"type": topic.type, "messages": 0})
            entry["messages"] += topic.messages
    found = dict(sorted(found.items()))
    width = max(map(len, found), default=0)
    lines = (
        printable(f"  {name:<{width}}  {each['messages']:>9,} messages  {each['type']}")
        for name, each in found.items()
    )
    wanted = "the rate, in steps a second, too" if has_topics else "the ones to read, and a rate"
    advice = (
        f"Name {wanted}, as in: "
        "--fields action=TOPIC,observations=TOPIC.MEMBER,cameras=TOPIC,rate=10"
    )
    text = "\n".join([printable(f"{path} has these topics:"), *lines, advice])
    facts = {"path": str(path), "format": "ros", "episodes": len(recordings), "topics": found}
    return FieldsNeededError(text, facts | {"fields_needed": text})
