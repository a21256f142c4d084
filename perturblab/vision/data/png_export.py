"""Write pairs as PNG files."""

from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from perturblab.core.errors import InputError
from perturblab.core.files import atomic_path, write_csv
from perturblab.vision.data.pair_set import PairSet, as_bytes
from perturblab.vision.data.storage import claim, write_header


def export_png(pairs: PairSet, out: Path) -> int:
    """Write the pairs that stay adversarial in 8 bits to clean/ and adversarial/, and count them."""
    claim(out, "png")
    rows = np.flatnonzero(pairs.survives_8bit).tolist()
    if not rows:
        advice = "attack with --png, or `eight_bit: true` in params"
        raise InputError(f"none of its {len(pairs)} examples survives rounding to 8 bits; {advice}", pairs.folder)
    index = []
    with atomic_path(out) as draft:
        for row in rows:
            source = pairs.clean.names[pairs.clean_indices[row]]
            name = f"{row:05}-{PurePosixPath(source).stem[:50]}.png"
            for side, pixels in (("clean", pairs.originals([row])), ("adversarial", pairs.adversarial([row]))):
                (draft / side).mkdir(parents=True, exist_ok=True)
                Image.fromarray(as_bytes(pixels[0]).transpose(1, 2, 0)).save(draft / side / name, compress_level=3)
            index.append({"filename": name, "label": pairs.labels[row], "source": source})
        write_csv(draft / "pairs.csv", list(index[0]), index)
        write_header(draft, "png", {"method": pairs.method, "strength": pairs.strength, "pairs": len(rows)})
    return len(rows)
