"""What attacks lower and detectors watch."""

import torch
from torch import Tensor


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """How far each label's logit lies above its best rival's. Logits may have a leading axis of views."""
    index = labels[:, None].expand(*logits.shape[:-1], 1)
    return logits.gather(-1, index)[..., 0] - logits.scatter(-1, index, -torch.inf).amax(-1)
