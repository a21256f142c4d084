"""Layers for networks whose weights never change: they give gradients for their input alone."""

from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from perturblab.core.runtime import prefers_onednn

_HAS_ONEDNN = torch.backends.mkldnn.is_available()
_ONEDNN_ACTIVATIONS = {None: ("none", []), float("inf"): ("relu", []), 6.0: ("hardtanh", [0.0, 6.0])}


class Affine(nn.Module):
    """A batch norm in evaluation mode, without the statistics that its backward pass would compute."""

    scale: Tensor
    shift: Tensor

    def __init__(self, norm: Any) -> None:
        super().__init__()
        scale = (norm.running_var + norm.eps).rsqrt() * (norm.weight if norm.affine else 1)
        shift = (norm.bias if norm.affine else 0) - norm.running_mean * scale
        self.register_buffer("scale", scale.view(-1, 1, 1))
        self.register_buffer("shift", shift.view(-1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.shift.to(x.dtype), x, self.scale.to(x.dtype))


class FusedConv(nn.Module):
    """A convolution, with the batch norm, residual sum and ReLU or ReLU6 that follow it, in one pass over memory."""

    weight: Tensor
    bias: Tensor

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.register_buffer("weight", conv.weight.detach())
        self.register_buffer(
            "bias", self.weight.new_zeros(conv.out_channels) if conv.bias is None else conv.bias.detach()
        )
        self.padding: Any = conv.padding
        self.stride, self.dilation, self.groups = conv.stride, conv.dilation, conv.groups
        self.ceiling: float | None = None
        """Outputs are clamped to [0, ceiling]; None means no activation."""

    def absorb(self, norm: Affine) -> None:
        self.weight = self.weight * norm.scale[:, None]
        self.bias = self.bias * norm.scale.flatten() + norm.shift.flatten()

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if _HAS_ONEDNN and x.is_cpu and len(x):
            dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
            if not (x.requires_grad or (shortcut is not None and shortcut.requires_grad)) and dtype != torch.float64:
                return _convolve(x.to(dtype), shortcut, self)
            if dtype == torch.float32:
                return _OneDnnConv.apply(x, shortcut, self)
        y = F.conv2d(x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)
        y = y if shortcut is None else y + shortcut
        return y if self.ceiling is None else F.relu6(y, inplace=True) if self.ceiling == 6 else y.relu_()


class FrozenLinear(nn.Linear):
    """Multiplies through oneDNN on a CPU, whose float32 product is up to twice as fast as the default's."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__(linear.in_features, linear.out_features, device="meta")
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, x: Tensor) -> Tensor:
        is_plain = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if is_plain and prefers_onednn() and x.ndim > 2 and x.numel():  # a classifier's last layer gains nothing
            return _OneDnnLinear.apply(x, self.weight, self.bias)
        return super().forward(x)


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return torch.ops.mkldnn._linear_pointwise(grad, ctx.weight.T, None, "none", [], ""), None, None


# Packed weights cannot be copied or moved to a device, so they live outside their modules.
_packed: WeakKeyDictionary[FusedConv, dict[tuple[Any, ...], Tensor]] = WeakKeyDictionary()


def _packed_weight(conv: FusedConv, x: Tensor, geometry: tuple[Any, ...], mirrored: bool = False) -> Tensor:
    """In the layout that oneDNN wants for this shape: it would reorder any other at each call, and slowly."""
    packed = _packed.setdefault(conv, {})
    if (key := (mirrored, x.dtype, x.shape, torch.get_num_threads())) not in packed:
        weight = conv.weight.to(x.dtype)
        if mirrored:
            weight = weight.unflatten(0, (conv.groups, -1)).transpose(1, 2).flatten(0, 1).flip(2, 3).contiguous()
        weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, x.shape)
        layout = torch.ops.mkldnn._get_mkldnn_serialized_md(weight).numpy().tobytes()
        packed[key] = packed.setdefault((mirrored, layout), weight)  # most shapes share one copy
    return packed[key]


def _convolve(x: Tensor, shortcut: Tensor | None, conv: FusedConv) -> Tensor:
    """Calls the fused channels-last kernel that torch.compile would, without its compiler and its minutes of start."""
    x = x.contiguous(memory_format=torch.channels_last)
    geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
    layer = (_packed_weight(conv, x, geometry), conv.bias.to(x.dtype), *geometry)
    name, bounds = _ONEDNN_ACTIVATIONS[conv.ceiling]
    if shortcut is None:
        return torch.ops.mkldnn._convolution_pointwise(x, *layer, name, bounds, "")
    shortcut = shortcut.to(x.dtype, memory_format=torch.channels_last)
    return torch.ops.mkldnn._convolution_pointwise.binary(
        x, shortcut, *layer, "add", None, conv.ceiling and name, bounds, ""
    )


class _OneDnnConv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, shortcut: Tensor | None, conv: FusedConv) -> Tensor:
        y = _convolve(x, shortcut, conv)
        ctx.conv, ctx.shape = conv, x.shape
        if conv.ceiling is not None:
            ctx.save_for_backward(y)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        grad = grad.contiguous(memory_format=torch.channels_last)
        if ctx.conv.ceiling is not None:
            grad = torch.ops.aten.hardtanh_backward(grad, *ctx.saved_tensors, 0, ctx.conv.ceiling)
        return _input_gradient(grad, ctx.shape, ctx.conv), grad if ctx.needs_input_grad[1] else None, None


def _input_gradient(grad: Tensor, shape: torch.Size, conv: FusedConv) -> Tensor:
    reach = [dilation * (side - 1) for dilation, side in zip(conv.dilation, conv.weight.shape[2:], strict=True)]
    padding = [far - near for far, near in zip(reach, conv.padding, strict=True)]
    if conv.stride != (1, 1) or min(padding) < 0:
        like = torch.empty(shape, memory_format=torch.channels_last)
        arguments = (conv.stride, conv.padding, conv.dilation, False, [0, 0], conv.groups, [True, False, False])
        return torch.ops.aten.convolution_backward(grad, like, conv.weight, None, *arguments)[0]
    # At stride 1, the gradient is a convolution with the kernel mirrored, and its inputs and outputs swapped.
    geometry = (padding, conv.stride, conv.dilation, conv.groups)
    mirrored = _packed_weight(conv, grad, geometry, mirrored=True)
    return torch.ops.mkldnn._convolution_pointwise(grad, mirrored, None, *geometry, "none", [], "")
