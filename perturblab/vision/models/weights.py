"""Getting weights, from a hub or from the user's file."""

import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from huggingface_hub import snapshot_download, try_to_load_from_cache
from torch import nn

from perturblab.core.errors import InputError

_HUB_FILE = "model.safetensors"
_WRAPPERS = ("state_dict", "model_state_dict", "model")


@contextmanager
def downloading(name: str) -> Iterator[None]:
    """Turn a failed download into one message."""
    try:
        with redirect_stdout(sys.stderr):  # torchvision announces downloads on stdout
            yield
    except TypeError as error:
        raise InputError(f"cannot build {name} with these arguments: {error}") from None
    except Exception as error:  # each HTTP client has its own exceptions
        reason = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise InputError(
            f"cannot get the weights of {name} ({type(error).__name__}: {reason}). Check the name and the connection, "
            "or download them elsewhere and name the file as the model's `weights`."
        ) from None


def hub_file(repository: str) -> Path | None:
    """A hub repository's safetensors file, if it has one.

    timm would ask the hub even for cached weights, and retry for a minute when there is no connection.
    """
    if isinstance(cached := try_to_load_from_cache(repository, _HUB_FILE), str):
        return Path(cached)
    path = Path(snapshot_download(repository, allow_patterns=[_HUB_FILE]), _HUB_FILE)
    return path if path.is_file() else None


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
