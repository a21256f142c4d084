"""Find the strength of an edit at which a given share of clean images keeps its label (the paper's OSPA)."""

import math
from collections.abc import Callable

TOLERANCE = 0.005
_STEPS_PER_DOUBLING = 64
_STRIDE = 32
_MAX_STRIDES = 7


def find_strength(kept_at: Callable[[float], float], target: float, start: float, images: int) -> float:
    """A strength within the tolerance of the target, or the nearest that was tried.

    Strengths lie on a geometric lattice, so searches on overlapping images try the same ones and share their work.
    """
    tolerance = max(TOLERANCE, 0.5 / images) + 1e-9
    excess: dict[int, float] = {}
    step = round(math.log2(start) * _STEPS_PER_DOUBLING)
    too_weak = too_strong = None
    while step not in excess:
        excess[step] = kept_at(_strength(step)) - target
        if abs(excess[step]) <= tolerance:
            break
        if excess[step] > 0:
            too_weak = step
        else:
            too_strong = step
        if too_weak is not None and too_strong is not None:
            step = (too_weak + too_strong) // 2
        elif len(excess) < _MAX_STRIDES:
            step += len(excess) * (_STRIDE if too_strong is None else -_STRIDE)
    return _strength(min(excess, key=lambda tried: abs(excess[tried])))


def _strength(step: int) -> float:
    return float(f"{2 ** (step / _STEPS_PER_DOUBLING):.4g}")
