"""Keep freed memory for the next pass of a model."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """glibc hands activations back to the kernel after each pass. Faulting them in again is a quarter of a gradient."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        if libc.mallopt(_M_MMAP_THRESHOLD, 2**28) or libc.mallopt(_M_MMAP_THRESHOLD, 2**25):  # the limit before 2.35
            libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
