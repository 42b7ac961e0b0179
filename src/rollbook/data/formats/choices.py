"""The error of a dataset that cannot be read until the user has chosen among its fields."""

from typing import Any

from rollbook.core.errors import UsageError


class FieldsNeededError(UsageError):
    """Its message lists the choices. `facts` has them too, for `rollbook inspect` to give."""

    def __init__(self, message: str, facts: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.facts = facts or {}
