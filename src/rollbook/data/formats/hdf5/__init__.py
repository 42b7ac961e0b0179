"""HDF5 as robomimic and LIBERO write it."""
