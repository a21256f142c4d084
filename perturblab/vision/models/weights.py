"""Load weights from the user's file."""

import pickle
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from perturblab.core.errors import InputError

_WRAPPERS = ("state_dict", "model_state_dict", "model")


def load_weights(network: nn.Module, path: Path) -> None:
    """Load a state dict, bare or inside a training checkpoint. No code in the file is run."""
    state: Any
    try:
        if path.suffix.lower() == ".safetensors":
            state = safetensors.torch.load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, safetensors.SafetensorError, RuntimeError, EOFError, LookupError, ValueError):
        raise InputError(
            "not a file of plain tensors; save model.state_dict() with safetensors or torch.save, not the model", path
        ) from None
    if not isinstance(state, dict):
        raise InputError("expected a state dict", path)
    state = next((state[key] for key in _WRAPPERS if isinstance(state.get(key), dict)), state)
    for prefix in ("module.", "_orig_mod."):  # left by DataParallel and torch.compile
        if not any(key.startswith(prefix) for key in network.state_dict()):
            nn.modules.utils.consume_prefix_in_state_dict_if_present(state, prefix)
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        raise InputError(f"the weights do not fit the model: {' '.join(str(error).split())[:400]}", path) from None
