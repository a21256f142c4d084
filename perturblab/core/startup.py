"""Process-wide settings that make a command or a stage faster. The library never makes them."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from pathlib import Path

_ALLOCATIONS_PER_COLLECTION = 50_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LOAD = Path("/proc/loadavg")


def spare_the_collector() -> None:
    """Importing torch makes a million lasting objects; searching them for cycles is a third of a short run."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # it would print each of its uncollected objects as a leak
        gc.freeze()


def share_busy_cores() -> None:
    """Call it before torch loads. On Linux its threads spin while they wait for each other.

    That is quickest on an idle machine, and 10 to 80 times slower beside one other busy program.
    """
    if sys.platform == "linux" and int(_LOAD.read_text().split()[3].partition("/")[0]) > 1:  # tasks running now
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")


def keep_freed_memory() -> None:
    """glibc hands activations back to the kernel after each pass; faulting them in again is a quarter of a gradient."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        if libc.mallopt(_M_MMAP_THRESHOLD, 2**28) or libc.mallopt(_M_MMAP_THRESHOLD, 2**25):  # the limit before 2.35
            libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
