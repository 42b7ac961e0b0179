"""HDF5 files: the layouts that are read, and the export in robomimic's."""
