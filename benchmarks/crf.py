"""Our CRF against pytorch-crf's own, with the same parameters and inputs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torchcrf

from benchmarks.measure import record, timed
from perturblab.core.console import run_script
from perturblab.core.runtime import choose_device
from perturblab.events.models.crf import CRF


def main(tags: int = 435, batch: int = 16, length: int = 64, repeats: int = 5, device: str = "auto") -> None:
    place = choose_device(device)
    torch.manual_seed(0)
    library, ours = torchcrf.CRF(tags, batch_first=True).to(place), CRF(tags, batch_first=True).to(place)
    ours.load_state_dict(library.state_dict())
    emissions = torch.randn(batch, length, tags, device=place, requires_grad=True)
    gold = torch.randint(tags, (batch, length), device=place)
    mask = torch.ones_like(gold, dtype=torch.bool)
    jobs: dict[str, Callable[[torchcrf.CRF], Any]] = {
        "loss": lambda crf: crf(emissions, gold, mask).detach(),
        "loss_and_gradients": lambda crf: torch.autograd.grad(crf(emissions, gold, mask), [emissions, crf.transitions]),
        "decode": torch.no_grad()(lambda crf: crf.decode(emissions, mask)),
    }
    figures: dict[str, Any] = {"tags": tags, "batch": batch, "length": length}
    for name, job in jobs.items():
        torch.testing.assert_close(job(ours), job(library), rtol=1e-3, atol=1e-3)
        theirs, mine = (min(timed(partial(job, crf))[0] for _ in range(repeats)) for crf in (library, ours))
        figures[name] = {"pytorch_crf_seconds": theirs, "seconds": mine, "ratio": theirs / mine}
    record(f"crf-{place.type}", figures)


if __name__ == "__main__":
    run_script(main)
