"""Short pieces of the people's demonstrations in robosuite's wheel."""

from pathlib import Path

import h5py

from rollbook.suites.robosuite.importing import package_folder

# Only the wheels of robosuite 1.4 have them.
LIFT = package_folder("robosuite") / "models/assets/demonstrations/lift/demo.hdf5"
HANDOVER = LIFT.parents[1] / "handover/panda_panda/demo.hdf5"


def write_demos(path, steps):
    """Write the last steps of the three of Lift, to be changed at will."""
    with h5py.File(LIFT) as source, h5py.File(path, "w") as file:
        file.create_group("data").attrs.update(source["data"].attrs)
        for name, demo in source["data"].items():
            for key in ("states", "actions"):
                file[f"data/{name}/{key}"] = demo[key][-steps:]
            file[f"data/{name}"].attrs["model_file"] = demo.attrs["model_file"]
    return Path(path)
