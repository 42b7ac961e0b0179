"""What compiled loops are built from: numba with a safe cache, and vectors of eight."""
