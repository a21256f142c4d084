"""Process-wide settings: those that commands and stages keep, and those that the library borrows and gives back."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from perturblab.core.runtime import attention_kernels
from perturblab.core.startup import keep_freed_memory

_CPU = torch.device("cpu")


def tune_process(device: torch.device | str) -> torch.device:
    """Speed for a process that does nothing but run classifiers on this device. It cannot be undone."""
    device = torch.device(device)
    if device.type != "cuda":
        keep_freed_memory()
    return device


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Without TF32, which moves logits by more than a minimal example's margin, and with attention that repeats."""
    switches = (torch.backends.cudnn.conv, torch.backends.cuda.matmul) if device.type == "cuda" else ()  # type: ignore[attr-defined]
    before = [switch.fp32_precision for switch in switches]
    try:
        for switch in switches:
            switch.fp32_precision = "ieee"
        with attention_kernels(device):
            yield
    finally:
        for switch, precision in zip(switches, before, strict=True):
            switch.fp32_precision = precision


@contextmanager
def seeded(seed: int, device: torch.device = _CPU) -> Iterator[None]:
    """Seed every generator for the length of a block; the caller's own streams then go on where they were."""
    states = random.getstate(), np.random.get_state()
    is_cpu = device.type == "cpu"
    with torch.random.fork_rng([] if is_cpu else [device], device_type="cuda" if is_cpu else device.type):
        try:
            random.seed(seed)
            np.random.seed(seed % 2**32)
            torch.default_generator.manual_seed(seed)
            if not is_cpu:
                state = torch.Generator(device).manual_seed(seed).get_state()
                torch.get_device_module(device).set_rng_state(state, device)
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
