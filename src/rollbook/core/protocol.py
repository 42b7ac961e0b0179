"""A benchmark's rules for scoring a policy, as one project's script has them."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from rollbook.core.episode import Array

Field = Callable[[Mapping[str, Array]], Array]  # makes one field of a batch of observations


class Protocol(NamedTuple):
    """The episodes of one project's script, and what that script sends a policy.

    Its tasks' simulators take its name as the option `protocol`, and an episode's number as seed.
    They then keep to its starts and step limits. The rest is for a policy that was trained
    elsewhere. One that rollbook trained sees and acts as it did in training.
    """

    tasks: Collection[str]
    episodes: int  # of each task
    view: Mapping[str, Any]  # the keys of `render` for the pictures that `fields` are made of
    fields: Mapping[str, Field]  # all that the script sends a policy, by its key there
    execute: int | None = None  # actions of each chunk, before the policy is asked again
    convert_actions: Callable[[Array], Array] | None = None  # from the policy's to the task's
    # `module:name` of a function `(message, last Message, last answer)` that undoes `fields`.
    read_message: str | None = None


class Message(NamedTuple):
    """What a script has sent to `rollbook serve`, in rollbook's own terms."""

    observations: dict[str, Array]  # of a batch of one
    is_first: bool  # of its episode
