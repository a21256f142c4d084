"""Milliseconds an image for logits and for a gradient: the folded classifier against torch and ONNX Runtime."""

import copy
import io
from collections.abc import Callable
from functools import partial
from statistics import median
from time import sleep
from typing import Any

import onnxruntime
import torch
from torch import Tensor, nn

from benchmarks.measure import record, timed
from perturblab.core.console import run_script
from perturblab.core.runtime import choose_device
from perturblab.vision.models.load import load_classifier
from perturblab.vision.models.runtime import full_precision, tune_process

Network = Callable[[Tensor], Any]
_CALLS = 4
_SPINNING = 0.3
"""Seconds for which ONNX Runtime's idle threads may keep the cores from whatever runs next."""


def main(models: str = "mobilenetv2_100.ra_in1k,resnet50.a1_in1k", repeats: int = 5, compile: bool = True) -> None:
    """All run in float32 at the classifier's batch size. Compiling is left out of the times, and given beside them."""
    figures, device = {}, tune_process(choose_device())
    for model in models.split(","):
        classifier = load_classifier(model, device)
        network = copy.deepcopy(classifier.network).to(memory_format=torch.channels_last)
        batch = torch.rand(classifier.batch_size, *classifier.input_shape, device=device)
        batch = batch.contiguous(memory_format=torch.channels_last)
        for job, work in (("logits", _logits), ("gradient", _gradient)):
            ways: dict[str, Network] = {"folded": classifier.folded, "eager": network}
            if compile:  # freezing folds the weights, but only where no gradient is wanted
                ways["torch.compile"] = torch.compile(network, dynamic=False, options={"freezing": job == "logits"})
            if job == "logits" and device.type == "cpu":
                ways["onnxruntime"] = _through_onnx(network, batch)
            with full_precision(device):
                figures[f"{model} {job}"] = _compared(ways, partial(work, batch=batch), len(batch), repeats)
    record(f"classifier_speed-{device.type}", figures)


def _compared(ways: dict[str, Network], work: Callable[[Network], Any], images: int, repeats: int) -> dict[str, Any]:
    """The ways take turns, so that a machine's slow spell falls on all alike."""

    def turn(way: Network) -> float:
        sleep(_SPINNING)
        return timed(lambda: [work(way) for _ in range(_CALLS)])[0] / _CALLS

    first = {name: timed(partial(work, way))[0] for name, way in ways.items()}
    rounds = [{name: turn(way) for name, way in ways.items()} for _ in range(repeats)]
    each = {name: 1000 * median(one[name] for one in rounds) / images for name in ways}
    best_peer = min(time for name, time in each.items() if name != "folded")
    return {"batch": images, "milliseconds": each, "first_call_seconds": first, "speedup": best_peer / each["folded"]}


@torch.no_grad()
def _logits(network: Network, batch: Tensor) -> None:
    network(batch)


def _gradient(network: Network, batch: Tensor) -> None:
    network(batch.clone().requires_grad_())[:, 0].sum().backward()


def _through_onnx(network: nn.Module, batch: Tensor) -> Network:
    onnxruntime.disable_telemetry_events()
    graph: Any = io.BytesIO()
    torch.onnx.export(network, (batch,), graph, input_names=["images"], dynamo=False)
    session, pixels = onnxruntime.InferenceSession(graph.getvalue()), batch.contiguous().numpy()
    return lambda _: session.run(None, {"images": pixels})


if __name__ == "__main__":
    run_script(main)
