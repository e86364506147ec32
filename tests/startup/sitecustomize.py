"""Python runs this when a process of the tests starts: a worker, a command or a Dask worker."""

import atexit
import gc

# Imports and tracing make a million lasting objects, which are not worth searching for garbage.
gc.set_threshold(50_000)
atexit.register(gc.freeze)
