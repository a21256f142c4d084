"""Milliseconds an image for logits and for a gradient: the folded classifier against the network as published."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from benchmarks.measure import record, timed
from perturblab.core.console import run_script
from perturblab.core.runtime import choose_device
from perturblab.vision.models.load import load_classifier
from perturblab.vision.models.runtime import tune_process


def main(models: str = "mobilenetv2_100.ra_in1k,resnet50.a1_in1k", repeats: int = 3) -> None:
    """Each is timed at half, once and twice the classifier's batch size, and compared at its best."""
    figures = {}
    for model in models.split(","):
        classifier = load_classifier(model, tune_process(choose_device()))
        sizes = [max(1, int(classifier.batch_size * factor)) for factor in (0.5, 1, 2)]
        batches = [torch.rand(size, *classifier.input_shape, device=classifier.device) for size in sizes]
        for job, work in (("logits", _logits), ("gradient", _gradient)):
            folded, plain = (
                {len(batch): _milliseconds(partial(work, network, batch), repeats) / len(batch) for batch in batches}
                for network in (classifier.folded, classifier.network)
            )
            speedup = min(plain.values()) / min(folded.values())
            figures[f"{model} {job}"] = {"folded": folded, "plain": plain, "speedup": speedup}
    record("classifier_speed", figures)


def _logits(network: torch.nn.Module, batch: Tensor) -> None:
    network(batch)


def _gradient(network: torch.nn.Module, batch: Tensor) -> None:
    network(batch.clone().requires_grad_())[:, 0].sum().backward()


def _milliseconds(work: Callable[[], None], repeats: int) -> float:
    work()
    return 1000 * min(timed(work)[0] for _ in range(repeats))


if __name__ == "__main__":
    run_script(main)
