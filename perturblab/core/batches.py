"""Batch sizes that fit a device's memory."""

import logging
from collections.abc import Callable

import torch

logger = logging.getLogger(__name__)

_USABLE_SHARE = 0.5
"""Of the free memory. The rest is for the kernels' workspaces, and for other stages on the same GPU."""


class BatchLimit:
    """A batch size that halves, for good, whenever the device runs out of memory."""

    def __init__(self, size: int) -> None:
        self.size = size

    def fit(self, device: torch.device, bytes_each: Callable[[], int]) -> "BatchLimit":
        """Halve it until a batch fits a CUDA device's free memory. Halving, not dividing, lets reruns agree on it."""
        if device.type == "cuda":
            free = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
            most = _USABLE_SHARE * (free - torch.cuda.memory_allocated(device)) / max(1, bytes_each())
            while self.size > max(1, most):
                self.size //= 2
        return self

    def run[T](self, work: Callable[[int], T]) -> T:
        """`work(size)`, with ever smaller sizes until it fits."""
        while True:
            size = self.size
            try:
                return work(size)
            except RuntimeError as error:
                if size == 1 or not is_out_of_memory(error):
                    raise
            self.size = min(self.size, size // 2)  # work may have called `run` too
            logger.warning("the device ran out of memory; going on with half the batch")


def is_out_of_memory(error: RuntimeError) -> bool:
    """MPS has no class of its own for it."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)
