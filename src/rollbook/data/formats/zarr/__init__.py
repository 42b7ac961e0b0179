"""Zarr buffers in Diffusion Policy's layout, with any fields."""
