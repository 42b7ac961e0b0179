"""Small buffers in Diffusion Policy's layout."""

import numpy as np
import zarr


def write_buffer(path, ends, **arrays):
    root = zarr.open_group(path, mode="w", zarr_format=2)
    root.create_array("meta/episode_ends", data=np.array(ends))
    for name, rows in arrays.items():
        root.create_array(f"data/{name}", data=rows, chunks=(7, *rows.shape[1:]))
    return arrays


def pusht_buffer(path):
    """Three episodes with float images from 0 to 255, and actions in pixels."""
    rng = np.random.default_rng(0)
    return write_buffer(
        path,
        [10, 25, 30],
        img=rng.integers(256, size=(30, 16, 24, 3)).astype(np.float32),
        action=rng.uniform(0, 512, (30, 2)).astype(np.float32),
        keypoint=rng.random((30, 9, 2)),
    )


def counting_buffer(path, lengths, start=0):
    """A buffer whose action, state and pixels all hold the row's number."""
    rows = start + np.arange(sum(lengths), dtype=np.float32)
    image = np.broadcast_to(
        (rows % 256).astype(np.uint8)[:, None, None, None], (len(rows), 8, 8, 3)
    )
    write_buffer(path, np.cumsum(lengths), action=rows[:, None], state=rows[:, None], top=image)
    return path
