"""The fast gradient method (Miyato et al. 2017): a step on the word embeddings in the direction of a higher loss."""

import torch
from torch import Tensor

from perturblab.events.models.model import Batch, EventModel
from perturblab.settings.events import FgmSettings


def embedding_probe(model: EventModel, batch: Batch) -> Tensor:
    """A shift of zero, whose gradient is that of the embedded tokens."""
    return torch.zeros(*batch.ids.shape, model.encoder.words.shape[1], device=model.device, requires_grad=True)


def adversarial_shift(ids: Tensor, gradient: Tensor, settings: FgmSettings) -> Tensor:
    """ε g/‖g‖₂ or ε sign(g), g being the embedding table's gradient: all uses of a word move together."""
    words, uses = ids.unique(return_inverse=True)
    rows = gradient.new_zeros(len(words), gradient.shape[2]).index_add_(0, uses.flatten(), gradient.flatten(0, 1))
    direction = rows.sign() if settings.step == "sign" else rows / rows.norm().clamp(min=1e-20)
    return (settings.epsilon * direction)[uses]
