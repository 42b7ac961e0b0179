"""How a selection is recognised. Its reader lies with the transforms, which it applies."""

from rollbook.core.digests import PLACES_FILE
from rollbook.core.registry import Format

SELECTION_FILE = "rollbook-selection.json"

FORMAT = Format(
    lambda path: (path / SELECTION_FILE).is_file() or (path / PLACES_FILE).is_file(),
    "rollbook.data.transforms.selected:Selected",
    refers_to_inputs=True,
)
