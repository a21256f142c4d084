"""APGD, AutoAttack and the minimal L2 attack against torchattacks', the reference package's and foolbox's.

Each peer runs on the network as published ("plain") and on our folded one. An interrupted run resumes.
"""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import foolbox
import pyautoattack
import torch
import torchattacks
from pyautoattack.autopgd_base import APGDAttack
from torch import Tensor, nn
from typer import Option

from benchmarks.attack_subject import Attack, Subject, load_subject
from benchmarks.measure import record
from perturblab.core.console import run_script
from perturblab.core.files import write_json
from perturblab.core.fingerprints import code_digest, fingerprint
from perturblab.vision.attacks.auto_attack import Apgd, AutoAttack
from perturblab.vision.attacks.carlini import CarliniL2
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.runtime import seeded

FOOLBOX: dict[str, Callable[[], Any]] = {
    "DeepFool, 2 classes": partial(foolbox.attacks.L2DeepFoolAttack, candidates=2),
    "DeepFool, defaults": foolbox.attacks.L2DeepFoolAttack,
    "CW 2x20": partial(foolbox.attacks.L2CarliniWagnerAttack, 2, 20, 7e-4, 0.002, 0.03, abort_early=False),
    **{
        f"DDN {steps}": partial(foolbox.attacks.DDNAttack, init_epsilon=0.2, steps=steps, gamma=0.1)
        for steps in (20, 40)
    },
    "DDN, defaults": foolbox.attacks.DDNAttack,
    **{
        f"FMN {steps}": partial(foolbox.attacks.L2FMNAttack, steps=steps, max_stepsize=0.1, gamma=0.3)
        for steps in (20, 40)
    },
    "FMN, defaults": foolbox.attacks.L2FMNAttack,
}
"""DDN's and FMN's defaults take 100 steps. The shorter runs start from a norm and a step that suit ImageNet."""
OURS_L2: dict[str, dict[str, Any]] = {
    "ours": {},
    "ours, quick": {"alignment": 0},
    "ours, thorough": {"refine_iter": 30, "alignment": 0.99},
}


def main(
    images: Path | None = None,
    model: str = "mobilenetv2_100.ra_in1k",
    count: int = 30,
    cases: Annotated[
        str, Option(help="apgd and autoattack take a strength in 255ths.")
    ] = "apgd@4,apgd@0.25,autoattack@4,l2",
    progress: Path = Path("work/benchmarks/attack_peers.json"),
) -> None:
    subject = load_subject(model, images, count)
    run = fingerprint(subject.classifier.fingerprint, subject.data, count, code_digest(Path(__file__)))
    known = json.loads(progress.read_bytes()).get(run, {}) if progress.is_file() else {}
    figures = {}
    for case in cases.split(","):
        kind, _, levels = case.partition("@")
        measured = known.setdefault(case, {})
        for name, attack in _minimal(subject) if kind == "l2" else _bounded(subject, kind, float(levels) / 255):
            if name not in measured:
                with seeded(0, subject.classifier.device):
                    measured[name] = subject.measure(attack, "l2" if kind == "l2" else "linf")
                write_json(progress, {run: known})
        figures[case] = measured | (_against_each(measured) if kind == "l2" else _against_fastest(measured))
    record("attack_peers", {"model": model, "data": subject.data, "threads": torch.get_num_threads(), **figures})


class Plain(nn.Module):
    """The network as its library runs it, behind its normalisation."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.network, self._normalise = classifier.network, classifier.normalise
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        return self.network(self._normalise(images))


def _networks(subject: Subject) -> dict[str, nn.Module]:
    return {"plain": Plain(subject.classifier), "folded": subject.classifier}


def _bounded(subject: Subject, kind: str, strength: float) -> Iterator[tuple[str, Attack]]:
    classifier = subject.classifier
    yield "ours", partial((Apgd if kind == "apgd" else AutoAttack)(classifier), strength=strength)
    for name, network in _networks(subject).items():
        peers: dict[str, Callable[..., Tensor]]
        if kind == "apgd":
            reference = APGDAttack(network, eps=strength, device=classifier.device).perturb
            peers = {"torchattacks": torchattacks.APGD(network, eps=strength, steps=100), "reference": reference}
        else:
            whole = pyautoattack.AutoAttack(network, eps=strength, seed=0, device=classifier.device)
            peers = {
                "torchattacks": torchattacks.AutoAttack(network, eps=strength, seed=0),
                "reference": lambda x, y, whole=whole: whole.run_standard_evaluation(x, y, batch_size=len(x))[0],
            }
        yield from ((f"{peer} on {name}", subject.in_batches(attack)) for peer, attack in peers.items())


def _minimal(subject: Subject) -> Iterator[tuple[str, Attack]]:
    yield from ((name, CarliniL2(subject.classifier, **options)) for name, options in OURS_L2.items())
    for name, network in _networks(subject).items():
        wrapped = foolbox.PyTorchModel(network, (0, 1), device=subject.classifier.device)
        for peer, build in FOOLBOX.items():
            yield f"{peer} on {name}", subject.in_batches(partial(build().run, wrapped))


def _against_fastest(measured: dict[str, Any]) -> dict[str, Any]:
    ours = measured["ours"]
    peers = {side: [one for name, one in measured.items() if name.endswith(side)] for side in ("plain", "folded")}
    speedups = {f"speedup_on_{side}": min(_speedup(ours, peer) for peer in some) for side, some in peers.items()}
    return speedups | {"fools_as_many": all(ours["success_rate"] >= one["success_rate"] for one in measured.values())}


def _against_each(measured: dict[str, Any]) -> dict[str, Any]:
    """For each peer, by how much the fastest of our settings that is as good beats it; None if neither is as good."""

    def speedup(peer: dict[str, Any]) -> float | None:
        as_good = [
            ours
            for ours in map(measured.__getitem__, OURS_L2)
            if ours["success_rate"] >= peer["success_rate"] and ours["median_norm"] <= (peer["median_norm"] or 1e9)
        ]
        return max((_speedup(ours, peer) for ours in as_good), default=None)

    return {"speedup_at_no_larger_norm": {name: speedup(one) for name, one in measured.items() if name not in OURS_L2}}


def _speedup(ours: dict[str, Any], peer: dict[str, Any]) -> float:
    return peer["seconds_per_image"] / ours["seconds_per_image"]


if __name__ == "__main__":
    run_script(main)
