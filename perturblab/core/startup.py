"""Process-wide settings that make a command or a stage faster. The library never makes them."""

import atexit
import ctypes
import gc
import platform
import sys

_ALLOCATIONS_PER_COLLECTION = 50_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def spare_the_collector() -> None:
    """Importing torch makes a million lasting objects; searching them for cycles is a third of a short run."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # it would print each of its uncollected objects as a leak
        gc.freeze()


def keep_freed_memory() -> None:
    """glibc hands activations back to the kernel after each pass; faulting them in again is a quarter of a gradient."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        if libc.mallopt(_M_MMAP_THRESHOLD, 2**28) or libc.mallopt(_M_MMAP_THRESHOLD, 2**25):  # the limit before 2.35
            libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
