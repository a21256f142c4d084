"""What a detector has learnt, as JSON and arrays. Nothing here pickles, and nothing stored can name code."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from perturblab.vision.models.classifier import Classifier

_SEQUENCES = {"list": list, "tuple": tuple}


def attributes_of(detector: Any) -> dict[str, Any]:
    """The attributes that can be stored. Of a module or another detector, that is its own state."""
    state, guarded = {}, {id(module) for module in detector.model.modules()}
    for name, value in vars(detector).items():
        if name != "_arguments" and not isinstance(value, Classifier) and id(value) not in guarded:
            value = dict(value.state_dict()) if hasattr(value, "load_state_dict") else value
            with suppress(TypeError):
                pack(value, [])
                state[name] = value
    return state


def restore_attributes(detector: Any, state: Mapping[str, Any]) -> None:
    for name, value in state.items():
        if isinstance(module := getattr(detector, name, None), Classifier):
            raise ValueError(f"{name} is a classifier, which a state never holds")
        if module is not None and hasattr(module, "load_state_dict"):
            module.load_state_dict(value)
            if isinstance(module, nn.Module):
                module.eval()
        else:
            vars(detector)[name] = value


def pack(value: Any, arrays: list[np.ndarray]) -> Any:
    """The value as JSON, with its tensors and arrays moved to the list. Raises TypeError for any other object."""
    if isinstance(value, Tensor):
        arrays.append((value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True))
        return {"tensor": len(arrays) - 1}
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        arrays.append(np.asarray(value))
        return {"array": len(arrays) - 1}
    if isinstance(value, dict):
        return {"dict": [[pack(key, arrays), pack(item, arrays)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [pack(item, arrays) for item in value]}
    if isinstance(value, float):
        return {"float": repr(value)}  # JSON has no infinity
    if value is None or isinstance(value, int | str):
        return value
    raise TypeError(f"a {type(value).__name__} cannot be stored")


def unpack(packed: Any, arrays: list[np.ndarray], device: torch.device) -> Any:
    """Tensors go to the device."""
    if not isinstance(packed, dict):
        return packed
    ((kind, content),) = packed.items()
    if kind == "tensor":
        return torch.from_numpy(arrays[content]).to(device)
    if kind == "array":
        return arrays[content][()]
    if kind == "float":
        return float(content)
    if kind == "dict":
        return dict(tuple(unpack(part, arrays, device) for part in item) for item in content)
    return _SEQUENCES[kind](unpack(item, arrays, device) for item in content)
