"""Process-wide settings that suit the event models. Commands and stages make them; the library never does."""

import os

from perturblab.core.startup import keep_freed_memory


def tune_process() -> None:
    """oneDNN keeps a kernel for each shape, and nearly every batch has a new one: its usual 1,024 cost gigabytes."""
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")
    keep_freed_memory()
