"""Read rollbook's files with other people's libraries, and save what they gave as an .npz.

Runs in the readers' own environment: `python read_back.py READER OUT PATH...`.
"""

import os
import sys
from pathlib import Path

import numpy as np


def offline_tfds():
    os.environ["NO_GCE_CHECK"] = "true"
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    return tfds


def flattened(tree, prefix=""):
    for key, value in tree.items():
        if hasattr(value, "items"):
            yield from flattened(value, f"{prefix}{key}/")
        else:
            values = np.asarray(value)
            yield f"{prefix}{key}", values.astype(bytes) if values.dtype == object else values


def read_zarr(store):
    import zarr

    root = zarr.open_group(store, mode="r")
    return {"version": zarr.__version__, "env_name": root.attrs["env_name"], **root}


def read_tfds(data_dir, name):
    tfds = offline_tfds()
    splits = {}
    for split, episodes in tfds.builder(name, data_dir=data_dir).as_dataset().items():
        for episode in episodes:
            steps = tfds.as_numpy(episode["steps"].batch(1000).get_single_element())
            metadata = tfds.as_numpy(episode["episode_metadata"])
            splits[str(metadata["episode_id"])] = {"split": str(split), **steps, **metadata}
    return splits


def read_with_legacy_loader(script, *folders):
    offline_tfds()
    import jax

    legacy = {}
    exec(Path(script).read_text().partition("\n")[2], legacy)  # its first line is a file name
    batches = legacy["create_datasets"](
        jax.random.PRNGKey(0), list(folders), 3, 1, 48, 32, shuffle=False, dataset_episode_num=3
    )
    return next(batches.unbatch().batch(10_000).as_numpy_iterator())


if __name__ == "__main__":
    reader, out, *paths = sys.argv[1:]
    np.savez(out, **dict(flattened(globals()[reader](*paths))))
