"""What all benchmarks share: a stopwatch, and a record that names the hardware."""

import json
import os
import platform
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from perturblab.core.console import print_json
from perturblab.core.files import write_json

RESULTS = Path(os.environ.get("PERTURBLAB_RESULTS", Path(__file__).parent / "results"))


def now() -> float:
    """Seconds on the wall clock, once queued GPU work is done."""
    if gpu := _cuda():
        gpu.synchronize()
    return time.perf_counter()


def timed[T](work: Callable[[], T]) -> tuple[float, T]:
    start = now()
    result = work()
    return now() - start, result


def record(name: str, figures: dict[str, Any]) -> None:
    """Print the figures and keep them as results/NAME.json."""
    figures = {"hardware": hardware(), **figures}
    print_json(figures)
    write_json(RESULTS / f"{name}.json", figures)


def recorded(name: str) -> dict[str, Any]:
    """What results/NAME.json holds, if it exists."""
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_bytes()) if path.is_file() else {}


def hardware() -> str:
    if gpu := _cuda():
        return gpu.get_device_name()
    cores = f"{os.cpu_count()} {platform.machine()} cores"
    torch = sys.modules.get("torch")
    return f"{cores}, {torch.backends.cpu.get_cpu_capability()}" if torch else cores


def _cuda() -> Any:
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None
