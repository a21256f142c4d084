"""The user's own networks: built by their code, filled from their weights, or handed over in memory."""

import copy
import importlib
import inspect
import pickle
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from perturblab.core.errors import InputError
from perturblab.core.fingerprints import code_digest
from perturblab.core.plugins import importable
from perturblab.settings.models import ModelSpec

_WRAPPERS = ("state_dict", "model_state_dict", "model")


def build_own(spec: ModelSpec) -> tuple[nn.Module, str, str]:
    """The network, a digest of all the local code that it imports, and the text of its one module."""
    module_name, _, attribute = spec.source.rpartition(":")
    try:
        module = importlib.import_module(module_name.removesuffix(".py").replace("/", "."))
        network = getattr(module, attribute)(**spec.arguments)
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"cannot build {spec.source}: {type(error).__name__}: {error}", spec.files) from error
    if not isinstance(network, nn.Module):
        raise InputError(f"{spec.source} must return a torch.nn.Module, not a {type(network).__name__}")
    # What was really imported counts too: no import statement names a module that importlib loads.
    imported = [Path(file) for file in _modules_from(Path(spec.files or "").resolve()).values() if file.endswith(".py")]
    return network, code_digest(module, *imported), inspect.getsource(module)


@contextmanager
def own_modules(folder: Path | None) -> Iterator[None]:
    """Import afresh from a folder, and forget its modules afterwards: two models may each have a `utils.py`."""
    root = Path(folder or "").resolve()
    namesakes = {name: sys.modules.pop(name) for name in _modules_from(root)}
    try:
        with importable(root):
            yield
    finally:
        for name in _modules_from(root):
            del sys.modules[name]
        sys.modules.update(namesakes)


def _modules_from(root: Path) -> dict[str, str]:
    """The file of each loaded module that the folder has too. Installed packages keep their names."""
    ours = {path.stem for path in root.iterdir() if path.suffix == ".py" or path.is_dir()} - {"perturblab", "__main__"}
    loaded = {name: module for name, module in list(sys.modules.items()) if name.partition(".")[0] in ours}
    files = {name: getattr(module, "__file__", None) or "" for name, module in loaded.items()}
    return {
        name: file for name, file in files.items() if name not in sys.stdlib_module_names and not _is_installed(file)
    }


def _is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file or file.startswith(sysconfig.get_path("stdlib"))


def copy_of(network: nn.Module) -> nn.Module:
    """A copy on the same device, out of its wrappers for parallel or compiled runs."""
    while isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel) or hasattr(network, "_orig_mod"):
        network = next(network.children())
    # Tensors that were computed from weights, as weight_norm's are, cannot be copied with their history.
    attributes = (value for layer in network.modules() for value in vars(layer).values())
    computed = {
        id(value): value.detach().clone() for value in attributes if isinstance(value, Tensor) and value.grad_fn
    }
    try:
        return copy.deepcopy(network, computed)
    except Exception as error:  # whatever the network holds may refuse
        raise InputError(f"cannot copy the network: {type(error).__name__}: {error}") from error


def code_of(network: nn.Module) -> list[str]:
    """What can be known of the code of a network in memory: its layers, and the source of the user's own classes."""
    found = set()
    for kind in {kind for layer in network.modules() for kind in type(layer).__mro__}:
        with suppress(OSError, TypeError):  # a class that was typed in has no source
            if kind.__module__ == "__main__":
                found.add(inspect.getsource(kind))
            elif not _is_installed(file := inspect.getfile(kind)):
                found.add(code_digest(Path(file)))
    return [re.sub(r" at 0x\w+", "", repr(network)), *sorted(found)]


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
