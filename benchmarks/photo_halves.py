"""The photos that the default detector was designed on, and those that were set aside."""

import csv
from pathlib import Path

from perturblab.core.files import write_csv


def halves(images: Path, out: Path) -> tuple[Path, Path]:
    """Two labelled folders of links: the files at even places in the order of their names, and those at odd places."""
    with (images / "labels.csv").open(encoding="utf-8") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["filename"])
    folders = out / "designed_on", out / "set_aside"
    for start, folder in enumerate(folders):
        if not (folder / "labels.csv").exists():
            (folder / "images").mkdir(parents=True, exist_ok=True)
            for name in (row["filename"] for row in rows[start::2]):
                (folder / "images" / name).unlink(missing_ok=True)
                (folder / "images" / name).symlink_to((images / "images" / name).resolve())
            write_csv(folder / "labels.csv", ["filename", "label"], rows[start::2])
    return folders
