"""The device that models run on, and the seeding that makes a rerun repeat."""

import os
import random
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from perturblab.core.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """`auto` takes CUDA, then MPS, then the CPU. A named device that is absent is an error, never a fallback."""
    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if name == "auto":
        return torch.device(next(kind for kind, count in present.items() if count))
    kind, _, index = name.partition(":")
    if kind not in present or not (index or "0").isdigit():
        raise InputError(f"unknown device {name!r}; use auto, cpu, mps, cuda or cuda:N")
    if int(index or 0) >= present[kind]:
        raise InputError(f"this machine has no device {name!r}; use auto or cpu")
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 in hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@cache
def prefers_onednn() -> bool:
    """For float32 products. MKL, torch's default, is a sixth faster on Intel's CPUs, and far slower on AMD's."""
    return torch.backends.mkldnn.is_available() and "Intel" not in torch.cpu.get_capabilities().get("cpu_name", "")


def with_float64(device: torch.device) -> torch.device:
    """Where to compute in float64, which MPS lacks."""
    return device if device.type == "cuda" else torch.device("cpu")


def attention_kernels(device: torch.device) -> AbstractContextManager[object]:
    """On CUDA, the kernels that attention may use. cuDNN's is left out: it compiles anew for every length.

    The fused kernels add their gradients up in any order, unless determinism is strict, which refuses other layers.
    """
    if device.type != "cuda":
        return nullcontext()
    is_repeatable = torch.are_deterministic_algorithms_enabled() and torch.is_grad_enabled()
    fused = [] if is_repeatable else [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
    return sdpa_kernel([*fused, SDPBackend.MATH])


def seed_everything(seed: int) -> None:
    """Seed every generator and, on a GPU, choose kernels that give the same result each time."""
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    if torch.cuda.is_available():
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
