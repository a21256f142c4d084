"""A pytest plugin that adds the device `pretend`: it computes on the CPU, and refuses what CUDA or MPS would.

It must be loaded before torch's first backward pass and lasts for the process: `pytest -p tests.devices.pretend`.
"""

from collections import Counter

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

from perturblab.core import runtime

aten = torch.ops.aten
CPU = torch.device("cpu")
_TAKE_INDICES_FROM_THE_CPU = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_WAIT = (aten._local_scalar_dense, aten.is_nonzero, aten.item, aten.nonzero, aten._unique2, aten._linalg_check_errors)
waits = Counter()
"""How often each operator has made the host wait for the device."""


class Backend(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def get_rng_state(self, device):
        return torch.get_rng_state()

    def set_rng_state(self, state, device):
        torch.set_rng_state(state)


_setup_privateuseone_for_python_backend("pretend", Backend())
DEVICE = torch.device("pretend", 0)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise TypeError("the device has no float64")
        layout = values.shape, values.stride(), values.storage_offset()
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=DEVICE)
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("only a tensor on the CPU can become an array")
        return self.detach().cpu().numpy()

    def __deepcopy__(self, memo):
        copied = self.detach().clone().requires_grad_(self.requires_grad)
        vars(copied).update({name: value for name, value in vars(self).items() if name != "held"})
        return copied

    def __repr__(self):
        return f"OnDevice({self.held!r})"


def _is_pretend(device):
    return device is not None and torch.device(device).type == DEVICE.type


def _run(func, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    reads_device, target = any(isinstance(one, OnDevice) for one in tensors), kwargs.get("device")
    if not (reads_device or _is_pretend(target)):
        return func(*args, **kwargs)
    operator = func.overloadpacket
    if operator in _TAKE_INDICES_FROM_THE_CPU and isinstance(args[0], OnDevice):
        tensors = [one for one in args if isinstance(one, torch.Tensor)]
    moves = operator in (aten.copy_, aten._to_copy, aten._has_compatible_shallow_copy_type) or target is not None
    if not moves and any(one.ndim and not isinstance(one, OnDevice) for one in tensors):
        raise RuntimeError(f"{func} got tensors on two devices")
    leaves = target is not None and not _is_pretend(target)
    if reads_device and (leaves or operator in _WAIT):
        waits[operator] += 1
    plain, named = tree_map_only(OnDevice, lambda one: one.held, (args, kwargs))
    result = func(*plain, **named | ({"device": CPU} if _is_pretend(target) else {}))
    if leaves or (operator is aten.copy_ and not isinstance(args[0], OnDevice)):
        return result
    return return_and_correct_aliasing(func, args, kwargs, tree_map_only(torch.Tensor, OnDevice, result))


class Factories(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})


class Detours(TorchFunctionMode):
    """What torch builds below every mode, or from kernels of each device's own, is done on the CPU and moved."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in (torch.tensor, torch.as_tensor) and _is_pretend(kwargs.get("device")):
            if isinstance(args[0], torch.Tensor):
                return args[0].to(DEVICE, kwargs.get("dtype"))
            return func(*args, **kwargs | {"device": CPU}).to(DEVICE)
        if func in (torch.lstm, torch.Tensor.quantile) and isinstance(args[0], OnDevice):
            result = func(*tree_map_only(torch.Tensor, _from_the_device, args), **kwargs)
            return tree_map_only(torch.Tensor, lambda one: one.to(DEVICE), result)
        if func is torch.Tensor.new_tensor and isinstance(args[0], OnDevice):
            return torch.tensor(args[1], dtype=args[0].dtype).to(DEVICE)
        if func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(args[0], OnDevice):
            args = (args[0], _as_tensors(args[1]), *(torch.as_tensor(one) for one in args[2:]))
        return func(*args, **kwargs)


def _from_the_device(tensor):
    if not isinstance(tensor, OnDevice):
        raise RuntimeError("got tensors on two devices")
    return tensor.cpu()


def _as_tensors(index):
    if isinstance(index, tuple):
        return tuple(map(_as_tensors, index))
    is_listed = isinstance(index, list | range) or (hasattr(index, "__array_interface__") and index.ndim)
    return torch.as_tensor(index, dtype=None if len(index) else torch.long) if is_listed else index


class Generator(torch.Generator):
    """Those for the device are the CPU's."""

    def __new__(cls, device=CPU):
        return super().__new__(cls, CPU)


def _choose_device(name="auto", real=runtime.choose_device):
    return DEVICE if str(name).startswith(DEVICE.type) else real(name)


runtime.choose_device = _choose_device


@pytest.fixture(autouse=True)
def pretending(monkeypatch):
    monkeypatch.setattr(torch, "Generator", Generator)
    with Factories(), Detours():
        yield
