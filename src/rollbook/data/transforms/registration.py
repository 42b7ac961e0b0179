"""The built-in transforms."""

from rollbook.core.registry import register_transform

_BY_MODULE = {
    "rows": ("trim_idle", "resample"),
    "fields": ("resize", "drop", "rename", "relabel", "relative_actions"),
}
CHANGE_ACTIONS = frozenset({"relative_actions", "resample"})
KEEP_NUMBERS = frozenset({"resize", "relabel", "rename", "drop"})  # they change no vector's values


def register() -> None:
    """Register them by `module:name`, so that each is imported only when it is used."""
    for module, names in _BY_MODULE.items():
        for name in names:
            register_transform(name, f"rollbook.data.transforms.{module}:{name}")
