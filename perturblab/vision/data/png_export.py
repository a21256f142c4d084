"""Write pairs as PNG files."""

import csv
from pathlib import Path, PurePosixPath

import numpy as np

from perturblab.core.errors import InputError
from perturblab.core.files import write_csv
from perturblab.core.text import open_text
from perturblab.vision.data.pair_set import PairSet, as_bytes
from perturblab.vision.data.pixels import to_image
from perturblab.vision.data.storage import claim, is_output, remove_files, replacing, write_header

_SIDES = ("clean", "adversarial")


def export_png(pairs: PairSet, out: str | Path) -> int:
    """Write the pairs that stay adversarial in 8 bits to clean/ and adversarial/, and count them."""
    earlier = _files(out := Path(out))
    rows = np.flatnonzero(pairs.survives_8bit).tolist()
    if not rows:
        advice = "attack with --png, or `eight_bit: true` in params"
        raise InputError(f"none of its {len(pairs)} examples survives rounding to 8 bits; {advice}", pairs.folder)
    names = [f"{row:05}-{PurePosixPath(pairs.names[row]).stem[:50]}.png" for row in rows]
    with replacing(out, "png", earlier) as draft:
        for side, pixels in zip(_SIDES, (pairs.originals, pairs.adversarial), strict=True):
            (draft / side).mkdir()
            for row, name in zip(rows, names, strict=True):
                to_image(as_bytes(pixels([row])[0])).save(draft / side / name, compress_level=3)
        index = [
            {"filename": name, "label": pairs.labels[row], "source": pairs.names[row]}
            for row, name in zip(rows, names, strict=True)
        ]
        write_csv(draft / "pairs.csv", list(index[0]), index)
        header = {"method": pairs.method, "strength": pairs.strength, "pairs": len(rows)}
        write_header(draft, "png", header | {"files": _paths(names)})
    return len(rows)


def claim_output(out: Path, images: object = None) -> None:
    """Check that a folder can take clean/ and pairs/, and that the images are not what a run there would remove."""
    for kind in ("clean", "pairs"):
        claim(out / kind, kind)
    if isinstance(images, str | Path):
        if not Path(images).is_dir():
            raise InputError("no such folder", images)
        if Path(images).resolve().is_relative_to((out / "png").resolve()) and is_output(out / "png", ["png.json"]):
            raise InputError("these images are an earlier output in the same place; choose another output", images)


def remove_export(out: Path) -> None:
    """Remove what an export wrote in the folder, if one did."""
    if is_output(out, ["png.json"]):
        remove_files(out, _files(out))
        if [path.name for path in out.iterdir()] == ["png.json"]:
            remove_files(out.parent, [f"{out.name}/png.json"])
        else:  # the user's files stay, and so does the header that lets the next export in
            write_header(out, "png", {"pairs": 0, "files": []})


def _files(out: Path) -> list[str]:
    """What an earlier export wrote. Version 0.1.0 lists its images only in the table."""
    header = claim(out, "png")
    if "files" in header or not (header and (out / "pairs.csv").is_file()):
        return header.get("files", [])
    with open_text(out / "pairs.csv") as table:
        return _paths([row["filename"] for row in csv.DictReader(table) if row.get("filename")])


def _paths(names: list[str]) -> list[str]:
    return ["pairs.csv", *(f"{side}/{name}" for side in _SIDES for name in names)]
