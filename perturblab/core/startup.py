"""Make a command start and end sooner."""

import atexit
import gc

_ALLOCATIONS_PER_COLLECTION = 50_000


def spare_the_collector() -> None:
    """Importing torch makes a million lasting objects; searching them for cycles is a third of a short run."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)
