"""One optimiser step: gradient accumulation, FGM, averaging, and sharing the work among processes."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from perturblab.core.batches import BatchLimit
from perturblab.core.runtime import choose_device
from perturblab.events.encoders.base import Encoder
from perturblab.events.models.model import EventModel, WindowBatch
from perturblab.events.models.windows import Window
from perturblab.settings.events import FgmSettings, TrainingSettings

if TYPE_CHECKING:
    from accelerate import Accelerator

_MAX_GRADIENT_NORM = 1.0


class Learner:
    def __init__(
        self,
        model: EventModel,
        settings: TrainingSettings,
        fgm: FgmSettings | None,
        device: str,
        imitated: Encoder | None = None,
    ) -> None:
        self.settings, self.fgm, self.imitated = settings, fgm, imitated
        self.accelerator = _accelerator(choose_device(device))
        self.rank = self.accelerator.process_index if self.accelerator else 0
        self.processes = self.accelerator.num_processes if self.accelerator else 1
        if settings.freeze_embeddings and (table := model.encoder.word_table()) is not None:
            table.requires_grad_(False)
        self.model = model.to(self.accelerator.device if self.accelerator else choose_device(device))
        self.shared: nn.Module = self.accelerator.prepare_model(model) if self.accelerator else model
        self.optimizer = torch.optim.AdamW(_parameter_groups(model, settings), fused=True)
        self._learning: list[Tensor] = [weight for weight in model.parameters() if weight.requires_grad]
        self.average = [weight.detach().clone() for weight in self._learning] if settings.averaging else []
        self._in_a_pass = BatchLimit(math.ceil(settings.batch_size / settings.accumulation))

    def step(self, windows: Sequence[Window], rate: float) -> Tensor:
        """Learn from the windows at a share of the learning rate; returns their mean loss."""
        if not self.shared.training or not self.model.training:
            self.shared.train()
        learn = partial(self._gradients, windows)
        # One of several processes cannot start again alone.
        total = learn(self._in_a_pass.size) if self.accelerator else self._in_a_pass.run(learn)
        nn.utils.clip_grad_norm_(self.model.parameters(), _MAX_GRADIENT_NORM)
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["peak"]
        self.optimizer.step()
        self.optimizer.zero_grad()
        return self.accelerator.reduce(total, "mean") if self.accelerator else total

    @torch.no_grad()
    def update_average(self, step: int) -> None:
        """Early on it forgets faster, or the first weights would linger."""
        if self.settings.averaging:
            torch._foreach_lerp_(self.average, self._learning, 1 - min(self.settings.averaging, step / (step + 9)))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """For the length of a block, the model has the averaged weights, if any are kept."""
        self._swap_average()
        try:
            yield
        finally:
            self._swap_average()

    def any_process(self, holds: bool) -> bool:
        if not self.accelerator:
            return holds
        return bool(self.accelerator.reduce(torch.tensor(float(holds), device=self.model.device)))

    @torch.no_grad()
    def _swap_average(self) -> None:
        """In place: cuDNN wants an LSTM's weights to stay in their one block of memory."""
        for weight, average in zip(self._learning, self.average, strict=False):
            held = weight.clone()
            weight.copy_(average)
            average.copy_(held)

    def _gradients(self, windows: Sequence[Window], in_a_pass: int) -> Tensor:
        self.optimizer.zero_grad()  # of a pass that ran out of memory
        passes = max(self.settings.accumulation, math.ceil(self.settings.batch_size / in_a_pass))
        total = torch.zeros((), device=self.model.device)
        for index in range(passes):
            part = windows[index * self.processes + self.rank :: passes * self.processes]
            synchronised = index == passes - 1
            # Every process must join the last pass, if only with a window of no weight.
            if part or (synchronised and self.accelerator):
                weight = self.processes / len(windows) if part else 0.0
                total += self._accumulate(self.model.batch(part or windows[:1]), weight, synchronised)
        return total

    def _accumulate(self, batch: WindowBatch, weight: float, synchronised: bool) -> Tensor:
        if self.imitated:
            places = (part.to(next(self.imitated.parameters()).device) for part in (batch.ids, batch.mask))
            with torch.no_grad():
                batch = batch._replace(imitated=self.imitated.read(*places).to(batch.ids.device))
        shift = self._attack(batch, weight, self.fgm) if self.fgm else None
        with self.accelerator.no_sync(self.shared) if self.accelerator and not synchronised else nullcontext():
            loss = weight * self.shared(batch, shift)
            loss.backward()
        return loss.detach()

    def _attack(self, batch: WindowBatch, weight: float, fgm: FgmSettings) -> Tensor:
        """FGM (Miyato et al. 2017). Unless the clean loss is learnt from too, this computes no weight gradients."""
        probe = torch.zeros_like(self.model.encoder.embed(batch.ids), requires_grad=True)
        (weight * self.model(batch, probe)).backward(inputs=None if fgm.clean_loss else [probe])
        assert probe.grad is not None
        return _adversarial_shift(batch.ids, probe.grad, fgm)


def _adversarial_shift(ids: Tensor, gradient: Tensor, settings: FgmSettings) -> Tensor:
    """ε g/‖g‖₂ or ε sign(g), g being the embedding table's gradient: all uses of a word move together."""
    words, uses = ids.unique(return_inverse=True)
    rows = gradient.new_zeros(len(words), gradient.shape[2]).index_add_(0, uses.flatten(), gradient.flatten(0, 1))
    direction = rows.sign() if settings.step == "sign" else rows / rows.norm().clamp(min=1e-20)
    return (settings.epsilon * direction)[uses]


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
