"""Read an HDF5 file, or a folder of them, in any of the known layouts."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rollbook.core.dataset import MAX_EPISODES
from rollbook.core.errors import DataError, UsageError, shorten
from rollbook.core.names import plain_name
from rollbook.data import hub
from rollbook.data.fields import Fields
from rollbook.data.formats.hdf5.dataset import LayoutDataset
from rollbook.data.formats.hdf5.episode_files import AlohaLayout, RoboTwinLayout
from rollbook.data.formats.hdf5.finding import hdf5_files
from rollbook.data.formats.hdf5.flat import D3rlpyLayout, D4rlLayout
from rollbook.data.formats.hdf5.layout import Layout, Opener
from rollbook.data.formats.hdf5.maniskill import ManiSkillLayout
from rollbook.data.formats.hdf5.opening import open_file
from rollbook.data.formats.hdf5.robomimic import RobomimicLayout
from rollbook.data.formats.reading import blaming

# In the order in which they are tried.
_LAYOUTS = (RobomimicLayout, D3rlpyLayout, D4rlLayout, ManiSkillLayout, RoboTwinLayout, AlohaLayout)
_MOST_OPEN_FILES = 16


class Hdf5Dataset(LayoutDataset):
    """The episodes of all files, in the order of the numbers in their names."""

    def __init__(self, path: Path, fields: Fields | None = None) -> None:
        self.path, self.name = path, plain_name(Path(hub.name_of(path)).stem)
        opener = functools.lru_cache(_MOST_OPEN_FILES)(open_file)
        layouts = []
        self.damage: list[str] = []
        for file in hdf5_files(path):
            try:
                layouts.append(_layout_of(file, opener))
            except DataError as error:  # such as the last file of a recording that was interrupted
                self.damage.append(str(error))
        if not (layouts := [layout for layout in layouts if len(layout)]):
            raise DataError(self.damage[0] if self.damage else f"{path} has no episodes")
        if (count := sum(map(len, layouts))) > MAX_EPISODES:
            raise DataError(f"{path} has {count} episodes; expected 1 to {MAX_EPISODES}")
        if len(layouts) > 1:
            _check_alike(path, layouts)
        self._adopt_layouts(layouts, fields)


def _layout_of(file: Path, opener: Opener) -> Layout:
    with blaming(file):
        names = set(opener(file))
        for layout in _LAYOUTS:
            if layout.fits(names):
                return layout(file, opener)
    programs = ", ".join(layout.program for layout in _LAYOUTS)
    raise DataError(
        f"{file} holds {shorten(sorted(names), 200)}, which is none of the layouts of {programs}"
    )


def _check_alike(folder: Path, layouts: Sequence[Layout]) -> None:
    """Refuse a folder whose files are different datasets, such as `low_dim` and `image`."""
    differences: dict[str, list[object]] = {
        "layouts": [layout.program for layout in layouts],
        "notes of rollbook's": [layout.notes and layout.notes.as_text() for layout in layouts],
        "control modes": [layout.control_modes for layout in layouts],
        "observations or actions": [],
    }
    # A file of one episode that differs from the others is a faulty episode, which `repair` drops.
    for layout in (
        layout for layout in layouts if not isinstance(layout, AlohaLayout | RoboTwinLayout)
    ):
        with suppress(DataError), blaming(layout.path):
            arrays = layout.arrays(0)
            width = arrays["actions"].shape[1:] if "actions" in arrays else None
            differences["observations or actions"].append(
                (frozenset(layout.observed(arrays)), width)
            )
    for what, values in differences.items():
        if len(set(values)) > 1:
            raise UsageError(
                f"{folder} holds {len(layouts)} datasets with different {what}; "
                f"name one, such as {layouts[0].path}"
            )
