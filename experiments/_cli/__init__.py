"""What the commands share. Private, so that a user's own `experiments` folder cannot clash."""

import atexit
import gc

# Importing and tracing make a million lasting objects. At Python's usual pace, looking through them
# for garbage takes a fifth of the start-up. Commands therefore import this package first.
gc.set_threshold(50_000)
atexit.register(gc.freeze)
