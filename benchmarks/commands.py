"""Every command from start to end, on a small input and on one ten times as large."""

import inspect
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn

from benchmarks.measure import record, timed
from perturblab.core.console import run_script
from perturblab.core.files import write_json
from perturblab.events.data.formats import read_labelled, write_records

ARTICLES = Path("data/demo/articles.jsonl")
COMMANDS = {
    "--help": "",
    "init": "workspace",
    "article": "page.html",
    "check": "texts.jsonl",
    "convert": "texts.jsonl",
    "prelabel": "texts.jsonl",
    "score": "texts.jsonl texts.jsonl --resamples 1000",
    "extract": "texts.jsonl --model extractor",
    "attack": "--model model.yaml --attack bim_linf --images images --pairs {pairs} --png -o out",
    "export-pairs": "out/pairs -o png",
    "guard fit": "--model model.yaml --images images -o guard",
    "guard check": "guard images --model model.yaml",
    "exercises": "texts.jsonl -o exercises",
    "benchmark": "--model model.yaml --images images --attack bim_linf --detector fusion --pairs {pairs} -o board",
}


def main(extractor: Path = Path("work/events/models/span-jsee-0"), images: int = 200) -> None:
    """The small input is the demo's articles, and noise images of 32×32 for a network with random weights."""
    seconds: dict[str, dict[str, float]] = {name: {} for name in COMMANDS}
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "extractor").symlink_to(extractor.resolve())
            _write_texts(folder, scale)
            _write_classifier(folder, scale * images)
            for name, arguments in COMMANDS.items():
                words = f"{name} {arguments.format(pairs=scale * images // 2)}".split()
                run = partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
                seconds[name][f"x{scale}"] = round(
                    timed(partial(run, [sys.executable, "-m", "perturblab", *words]))[0], 2
                )
    record("commands", {"images": images, "seconds": seconds})


def small_network() -> nn.Module:
    blocks = [(nn.Conv2d(narrow, wide, 3, 2, 1), nn.ReLU()) for narrow, wide in ((3, 32), (32, 64), (64, 128))]
    return nn.Sequential(*(layer for block in blocks for layer in block), nn.Flatten(), nn.Linear(2048, 10))


def _write_texts(folder: Path, copies: int) -> None:
    records = [replace(one, id=f"{one.id}-{copy}") for copy in range(copies) for one in read_labelled(ARTICLES)]
    write_records(folder / "texts.jsonl", records)
    body = "".join(f"<p>{one.text}</p>" for one in records[: 10 * copies])
    (folder / "page.html").write_text(f"<h1>军事新闻</h1><div>{body}</div>", encoding="utf-8")


def _write_classifier(folder: Path, images: int) -> None:
    torch.manual_seed(0)
    save_file(small_network().state_dict(), folder / "weights.safetensors")
    (folder / "net.py").write_text(f"from torch import nn\n{inspect.getsource(small_network)}", encoding="utf-8")
    files = {"source": "net:small_network", "weights": "weights.safetensors"}
    write_json(folder / "model.yaml", files | {"input_size": 32, "mean": [0.5] * 3, "std": [0.25] * 3})
    (folder / "images").mkdir()
    for index, pixels in enumerate(np.random.default_rng(0).integers(256, size=(images, 32, 32, 3), dtype=np.uint8)):
        Image.fromarray(pixels).save(folder / f"images/{index}.png")


if __name__ == "__main__":
    run_script(main)
