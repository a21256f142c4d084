"""Each feature from Python, as a command and by `dvc repro`, on a usual input and on one ten times as large.

The texts and photos are real. The networks are small and start from random weights, so that the times show the
project's own work and how it grows, and not the matrix products of a large model.
"""

import inspect
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from fnmatch import fnmatch
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import save_file
from torch import nn
from transformers import BertConfig, BertModel

import perturblab as pl
from benchmarks.measure import record, recorded, timed
from perturblab.core.console import run_script
from perturblab.core.files import write_json
from perturblab.core.yaml_files import read_yaml
from perturblab.events.data.formats import read_labelled, write_records
from perturblab.workspace.create import init_workspace

ARTICLES, PHOTOS = 30, 100
TEXTS, IMAGES, MODEL = "data/raw/texts.jsonl", "data/raw/photos", "data/raw/net/model.yaml"
NETWORK = {"source": "net:small_network", "weights": "weights.safetensors"}
PIXELS = {"input_size": 32, "mean": [0.5] * 3, "std": [0.25] * 3}
SYSTEM: dict[str, Any] = {
    **{"encoder": "roformer", "checkpoint": "data/raw/bert", "adapt": {"steps": 50}},
    **{"head": "exercise", "threshold": "dev"},
    "training": {"epochs": 1, "evaluations": 1, "max_tokens": 512, "learning_rate": 1e-3},
}
DETECTORS = ["fusion", "squeezing"]


class Feature(NamedTuple):
    command: str
    python: Callable[[], object] | None = None
    stage: str | None = None


def features(pairs: int) -> dict[str, Feature]:
    """A later one may read what an earlier one wrote."""
    seen = f"--model {MODEL} --images {IMAGES}"
    system = " ".join(shlex.join(["--set", f"{key}={json.dumps(value)}"]) for key, value in SYSTEM.items())

    def extract(int8: bool) -> object:
        return pl.Extractor.load("extractor", int8=int8).extract_records(TEXTS)

    return {
        "--help": Feature(""),
        "check": Feature(TEXTS, lambda: list(pl.read_records(TEXTS))),
        "prelabel": Feature(TEXTS, stage="prelabel"),
        "exercises": Feature(f"{TEXTS} -o table", lambda: pl.ExerciseTable.of(TEXTS).write(Path("own")), "exercises"),
        "train": Feature(
            f"span {TEXTS} -o extractor {system}", partial(pl.train, SYSTEM, TEXTS, "trained"), "train@mine-mine-0"
        ),
        "extract": Feature(f"{TEXTS} --model extractor", partial(extract, False), "extract@float"),
        "extract --int8": Feature(f"{TEXTS} --model extractor", partial(extract, True), "extract@int8"),
        "submission": Feature(f"{TEXTS} --leaderboard duee"),
        "score": Feature(
            f"{TEXTS} {TEXTS} --against {TEXTS} --resamples 1000",
            partial(pl.score, TEXTS, TEXTS, against=[TEXTS], resamples=1000),
        ),
        "attack": Feature(
            f"{seen} --attack apgd --strength 8/255 --pairs {pairs} --png -o out",
            partial(pl.attack, MODEL, IMAGES, "apgd", pairs=pairs, strength=8 / 255, eight_bit=True),
            "attack@mine-apgd",
        ),
        "export-pairs": Feature("out/pairs -o png"),
        "import-pairs": Feature(
            f"png/clean png/adversarial --model {MODEL} --unlabelled -o imported",
            partial(pl.import_pairs, MODEL, "png/clean", "png/adversarial", "brought", labelled=False),
        ),
        "robust-accuracy": Feature(
            f"{seen} --strength 1/255,4/255 --attack apgd --sample {pairs}",
            partial(pl.robust_accuracy, MODEL, IMAGES, ["1/255", "4/255"], ["apgd"], sample=pairs),
            "robustness@mine",
        ),
        "benchmark": Feature(
            f"{seen} --attack out/pairs --detector {' '.join(DETECTORS)} -o board",
            partial(pl.benchmark, MODEL, IMAGES, ["out/pairs"], DETECTORS),
            "compare@mine",
        ),
        "guard fit": Feature(f"{seen} -o guard --force", partial(pl.Guard.fit, MODEL, IMAGES)),
        "guard check": Feature(
            f"guard {IMAGES} --model {MODEL}", lambda: pl.Guard.load("guard", MODEL).check(Path(IMAGES).iterdir())
        ),
        "guard test": Feature(
            f"guard {seen} --attack apgd,strength=8/255 --pairs {pairs}",
            lambda: pl.Guard.load("guard", MODEL).test(IMAGES, ["apgd,strength=8/255"], pairs=pairs),
        ),
    }


def main(data: Path, only: str = "*", keep: Path | None = None) -> None:
    """DATA holds jsee817/ and nips17/. --keep names a new folder for the workspaces, which then stay."""
    for name in dir(pl):
        getattr(pl, name)  # a program pays for its imports once
    seconds = recorded("interfaces").get("seconds", {})
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            folder = (keep or Path(scratch)).resolve() / f"x{scale}"
            _write_workspace(folder, data.resolve(), scale)
            for name, feature in features(_pairs(scale)).items():
                if fnmatch(name, only):
                    with chdir(folder):
                        seconds.setdefault(name, {})[f"x{scale}"] = _seconds(name, feature)
                    record("interfaces", {"articles": ARTICLES, "photos": PHOTOS, "seconds": seconds})


def _pairs(scale: int) -> int:
    return scale * PHOTOS // 2


def _seconds(name: str, feature: Feature) -> dict[str, float]:
    def module(*words: str) -> Callable[[], object]:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        options: dict[str, Any] = {"check": True, "stdout": subprocess.DEVNULL, "env": os.environ | {"PATH": path}}
        return partial(subprocess.run, [sys.executable, "-m", *words], **options)

    ways = {
        "command": module("perturblab", *shlex.split(f"{name} {feature.command}")),
        "python": feature.python,
        "dvc": module("dvc", "repro", feature.stage) if feature.stage else None,
    }
    return {way: round(timed(work)[0], 1) for way, work in ways.items() if work}


def small_network() -> nn.Module:
    blocks = [(nn.Conv2d(narrow, wide, 3, 2, 1), nn.ReLU()) for narrow, wide in ((3, 32), (32, 64), (64, 128))]
    return nn.Sequential(*(layer for block in blocks for layer in block), nn.Flatten(), nn.Linear(2048, 10))


def _write_workspace(folder: Path, data: Path, scale: int) -> None:
    init_workspace(folder)
    torch.manual_seed(0)
    records = list(islice(read_labelled(data / "jsee817/labelled.json"), scale * ARTICLES))
    write_records(folder / TEXTS, records)
    characters = sorted({character for one in records for character in one.text.lower() if character.strip()})
    sizes = {"hidden_size": 64, "intermediate_size": 256, "num_attention_heads": 2, "num_hidden_layers": 2}
    bert = folder / SYSTEM["checkpoint"]
    BertModel(BertConfig.from_dict(sizes | {"vocab_size": len(characters) + 4})).save_pretrained(bert)
    (bert / "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *characters]), encoding="utf-8")

    write_json(folder / MODEL, NETWORK | PIXELS)
    own = (folder / MODEL).parent
    save_file(small_network().state_dict(), own / NETWORK["weights"])
    (own / "net.py").write_text(f"from torch import nn\n{inspect.getsource(small_network)}", encoding="utf-8")
    (folder / IMAGES).mkdir()
    for photo in sorted((data / "nips17/images").iterdir())[: scale * PHOTOS]:
        (folder / IMAGES / photo.name).write_bytes(photo.read_bytes())

    params = read_yaml(folder / "params.yaml")
    for section, values in _settings(_pairs(scale)).items():
        params[section] |= values
    write_json(folder / "params.yaml", params)


def _settings(pairs: int) -> dict[str, dict[str, Any]]:
    """The work of `features`, in the words of params.yaml."""
    extractions = {"float": {"model": "extractor"}, "int8": {"model": "extractor", "int8": True}}
    defaults = {"tuning_images": 100, "clean_images": 200, "control_pairs": 100, "edit_images": 0}
    return {
        "news": {"corpus_source": TEXTS},
        "labels": {"given": "data/none", "datasets": {"mine": {"path": TEXTS}}},
        "events": {"systems": {"mine": SYSTEM}, "training": {}, "extractions": extractions}
        | {"checkpoints": SYSTEM["checkpoint"], "unlabelled": TEXTS},
        "exercises": {"labels": TEXTS},
        "vision": {
            "images": {"folder": IMAGES, "labels": "data/none"},
            "models": {"mine": NETWORK | PIXELS | {"files": str(Path(MODEL).parent), "pairs": pairs}},
            "attacks": {"apgd": {"method": "apgd", "strength": "8/255", "eight_bit": True}},
            "robustness": {"strengths": ["1/255", "4/255"], "attacks": ["apgd"], "images": pairs},
        },
        "detect": {"detectors": {name: {"method": name} for name in DETECTORS}} | defaults,
    }


if __name__ == "__main__":
    run_script(main)
