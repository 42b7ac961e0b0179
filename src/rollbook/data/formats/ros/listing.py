"""List a dataset's topics for a user who has not yet said which to read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from rollbook.core.display import printable
from rollbook.core.errors import UsageError
from rollbook.data.formats.ros.recording import Topic


def ask_for_fields(
    path: Path, recordings: Sequence[Mapping[str, Topic]], has_topics: bool
) -> UsageError:
    """Make the error that lists all topics of the `recordings`, and says how to name them.

    Args:
        path: The dataset.
        recordings: The topics of each of its recordings.
        has_topics: Whether the user has named topics, so that only the rate is missing.

    """
    counts: Counter[tuple[str, str]] = Counter()
    for topics in recordings:
        counts.update({(name, topic.type): topic.messages for name, topic in topics.items()})
    width = max((len(name) for name, _ in counts), default=0)
    wanted = "the rate, in steps a second, too" if has_topics else "the ones to read, and a rate"
    lines = [
        f"{path} is recorded as MCAP or a ROS bag, with these topics:",
        *(
            f"  {name:<{width}}  {count:>9,} messages  {kind}"
            for (name, kind), count in sorted(counts.items())
        ),
        f"Name {wanted}, as in: "
        "--fields action=TOPIC,observations=TOPIC.MEMBER,cameras=TOPIC,rate=10",
    ]
    return UsageError("\n".join(map(printable, lines)))
