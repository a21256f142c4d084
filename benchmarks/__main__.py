"""Rerun the speed benchmarks, each in a process of its own: `python -m benchmarks DATA`, after `dvc repro`."""

import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

from perturblab.core.console import run_script

RUNS = [
    "crawl",
    "crawl --faults",
    "near_duplicates",
    "rule_labels {}/jsee/labelled.json",
    "crf",
    "event_speed {}/duee",
    "event_speed {}/jsee817 --batch-size 2 --documents 40",
    "event_memory",
    "exercise_merging",
    "classifier_speed",
    "cw_attacks --images {}/nips17 --counts 12,4 --art-counts 2,1",
    "attack_peers --images {}/nips17",
    "l1_strength --images {}/nips17 --count 40",
    "score_cam --images {}/nips17 --model resnet50.tv_in1k --count 4",
    "cam_table --images {}/nips17",
    "guard_speed {}/nips17",
    "interfaces {}",
    "report_page",
]


def main(data: Path, only: str = "*") -> None:
    """DATA holds duee/, jsee/labelled.json, jsee817/ and nips17/. --only takes a name, with * as a wildcard."""
    runs = [[word.format(data) for word in run.split()] for run in RUNS if fnmatch(run.split()[0], only)]
    if failed := [name for name, *rest in runs if subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *rest])]:
        sys.exit(f"error: failed: {', '.join(failed)}")


if __name__ == "__main__":
    run_script(main)
