"""Start every Python of a test's project with fewer collections, which only walk its imports.

That takes a third off each start of Snakemake and DVC, of which the tests have hundreds.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
