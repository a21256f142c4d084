"""One optimiser step: gradient accumulation, FGM, and sharing the work among processes."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from perturblab.core.runtime import choose_device
from perturblab.events.models.model import Batch, EventModel
from perturblab.events.models.windows import Window
from perturblab.events.training.fgm import adversarial_shift, embedding_probe
from perturblab.settings.events import FgmSettings, TrainingSettings

if TYPE_CHECKING:
    from accelerate import Accelerator

_MAX_GRADIENT_NORM = 1.0


class Learner:
    def __init__(self, model: EventModel, settings: TrainingSettings, fgm: FgmSettings | None, device: str) -> None:
        self.settings, self.fgm = settings, fgm
        self.accelerator = _accelerator(choose_device(device))
        self.rank = self.accelerator.process_index if self.accelerator else 0
        self.processes = self.accelerator.num_processes if self.accelerator else 1
        model.encoder.words.requires_grad_(not settings.freeze_embeddings)
        self.model = model.to(self.accelerator.device if self.accelerator else choose_device(device))
        self.shared: nn.Module = self.accelerator.prepare_model(model) if self.accelerator else model
        self.optimizer = torch.optim.AdamW(_parameter_groups(model, settings), fused=True)

    def step(self, windows: Sequence[Window], rate: float) -> Tensor:
        """Learn from the windows at a share of the learning rate; returns their mean loss."""
        if not self.shared.training or not self.model.training:
            self.shared.train()
        passes = self.settings.accumulation
        total = torch.zeros((), device=self.model.device)
        for index in range(passes):
            part = windows[index * self.processes + self.rank :: passes * self.processes]
            synchronised = index == passes - 1
            # Every process must join the last pass, if only with a window of no weight.
            if part or (synchronised and self.accelerator):
                weight = self.processes / len(windows) if part else 0.0
                total += self._accumulate(self.model.batch(part or windows[:1]), weight, synchronised)
        nn.utils.clip_grad_norm_(self.model.parameters(), _MAX_GRADIENT_NORM)
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["peak"]
        self.optimizer.step()
        self.optimizer.zero_grad()
        return self.accelerator.reduce(total, "mean") if self.accelerator else total

    def _accumulate(self, batch: Batch, weight: float, synchronised: bool) -> Tensor:
        shift = self._attack(batch, weight, self.fgm) if self.fgm else None
        with self.accelerator.no_sync(self.shared) if self.accelerator and not synchronised else nullcontext():
            loss = weight * self.shared(batch, shift)
            loss.backward()
        return loss.detach()

    def _attack(self, batch: Batch, weight: float, fgm: FgmSettings) -> Tensor:
        """Unless the clean loss is learnt from too, this pass computes no weight gradients."""
        probe = embedding_probe(self.model, batch)
        (weight * self.model(batch, probe)).backward(inputs=None if fgm.clean_loss else [probe])
        assert probe.grad is not None
        return adversarial_shift(batch.ids, probe.grad, fgm)


def _accelerator(device: torch.device) -> "Accelerator | None":
    """Present when a launcher has started several processes."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return None
    from accelerate import Accelerator, DistributedDataParallelKwargs

    # A batch without events leaves the span head's argument weights unused.
    options = DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)
    return Accelerator(cpu=device.type == "cpu", mixed_precision="no", kwargs_handlers=[options])


def _parameter_groups(model: EventModel, settings: TrainingSettings) -> list[dict[str, Any]]:
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if name.startswith("head.crf."):
            rate, decay = settings.crf_learning_rate, 0.0
        else:
            rate = settings.head_learning_rate if name.startswith("head.") else settings.learning_rate
            decay = settings.weight_decay if parameter.dim() > 1 else 0.0
        groups.setdefault((rate, decay), []).append(parameter)
    return [{"params": members, "peak": rate, "weight_decay": decay} for (rate, decay), members in groups.items()]
