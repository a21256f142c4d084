"""Rerun the speed benchmarks, each in a process of its own: `python -m benchmarks IMAGES LABELLED.json SPLIT...`."""

import subprocess
import sys
from pathlib import Path

from perturblab.core.console import run_script


def main(images: Path, jsee: Path, splits: list[Path]) -> None:
    """IMAGES is a labelled folder, JSEE a labelled file, and each SPLIT a folder such as work/events/data/duee."""
    runs = [[name] for name in ("crawl", "near_duplicates", "crf", "event_memory", "classifier_speed", "commands")]
    runs += [["exercise_merging"], ["report_page"], ["guard_speed", str(images)]]
    runs += [["rule_labels", str(jsee)], *(["event_speed", str(split)] for split in splits)]
    runs += [
        [name, "--images", str(images)]
        for name in ("cw_attacks", "attack_peers", "l1_strength", "score_cam", "cam_table")
    ]
    runs.append(["crawl", "--faults"])
    if failed := [name for name, *rest in runs if subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *rest])]:
        sys.exit(f"error: failed: {', '.join(failed)}")


if __name__ == "__main__":
    run_script(main)
