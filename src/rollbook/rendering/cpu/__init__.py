"""The `cpu` back end: MuJoCo's picture from a rasteriser in numba, without OpenGL."""
