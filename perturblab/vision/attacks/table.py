"""A pair set as a row of the paper's Table 1."""

import numpy as np

from perturblab.core.results import Row
from perturblab.vision.data.pair_set import PairSet


def measure(pairs: PairSet) -> dict[str, float]:
    """The success rate is over the images that were attacked for pairs, which tuning never saw."""
    medians = {f"median_{norm}": float(np.median(sizes)) for norm, sizes in pairs.norms.items()}
    return {
        "pairs": len(pairs),
        "success_rate": len(pairs) / pairs.attempted,
        "strength": pairs.strength,
        "median_norm": medians[f"median_{pairs.norm}"],
        **medians,
        "survives_8bit": float(pairs.survives_8bit.mean()),
        "accuracy": float(pairs.clean.correct.mean()),
    }


def attack_row(model: str, attack: str, pairs: PairSet) -> Row:
    return Row(
        "attacks", {"model": model, "attack": attack}, measure(pairs), pairs.clean.basis(pairs.attempted), pairs.note
    )
