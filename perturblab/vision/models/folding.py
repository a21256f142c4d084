"""Rewrite a frozen network as a faster graph of the same function."""

import copy
import logging
import math
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional as F

from perturblab.vision.models.frozen_layers import Affine, FrozenLinear, FusedConv

logger = logging.getLogger(__name__)

_CEILINGS = {nn.ReLU: math.inf, F.relu: math.inf, torch.relu: math.inf, nn.ReLU6: 6.0, F.relu6: 6.0}


def fold(network: nn.Module, probe: Tensor, expected: Tensor) -> nn.Module:
    """The network with batch norms and ReLUs folded into its convolutions. The network itself is left unchanged.

    One that cannot be traced, or whose graph does not give the expected logits, only gets faster linear layers.
    """
    for rewrite in (_traced, _with_frozen_linears):
        try:
            folded = rewrite(network)
            logits = unwrapped(folded(probe))
            torch.testing.assert_close(logits, expected, rtol=0, atol=1e-4 * expected.abs().max().item())
            return folded.eval()
        except Exception as error:  # tracing and copying run the model's own code
            logger.debug("the network is not rewritten by %s: %s", rewrite.__name__, error)
    return network


def unwrapped(output: Any) -> Any:
    """transformers' networks give their logits in a record."""
    return output if isinstance(output, Tensor) else getattr(output, "logits", output)


def _traced(network: nn.Module) -> nn.Module:
    root = nn.Sequential(network)  # hides optional arguments from the tracer
    folded = fx.GraphModule(root, _Tracer().trace(root))
    _freeze_layers(folded)
    _fuse(folded)
    folded.delete_all_unused_submodules()
    folded.recompile()
    return folded


def _with_frozen_linears(network: nn.Module) -> nn.Module:
    """A copy that shares the network's weights."""
    linears = {id(layer): FrozenLinear(layer) for layer in network.modules() if type(layer) is nn.Linear}
    return copy.deepcopy(network, linears | {id(weight): weight for weight in network.parameters()})


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return _is_timm_norm(module) or super().is_leaf_module(module, name)


def _freeze_layers(folded: fx.GraphModule) -> None:
    """Give each convolution, linear layer and batch norm a frozen twin, and drop the layers that do nothing."""

    def add(node: fx.Node, layer: nn.Module) -> str:
        folded.add_module(name := f"frozen_{node.name}_{type(layer).__name__}", layer)
        return name

    for node in list(folded.graph.nodes):
        layer = _layer(folded, node)
        if node.op == "call_method" and node.target == "view":
            node.target = "reshape"  # channels-last tensors have no flat view
        elif type(layer) in (nn.Identity, nn.Dropout):
            _bypass(node)
        elif type(layer) is nn.Conv2d and layer.padding_mode == "zeros" and not isinstance(layer.padding, str):
            node.target = add(node, FusedConv(layer))
        elif type(layer) is nn.Linear:
            node.target = add(node, FrozenLinear(layer))
        elif (type(layer) is nn.BatchNorm2d or _is_timm_norm(layer)) and layer.track_running_stats:
            node.target = add(node, Affine(layer))
            if _is_timm_norm(layer) and type(layer.act) is not nn.Identity:
                with folded.graph.inserting_after(node):
                    activation = folded.graph.call_module(add(node, layer.act))
                node.replace_all_uses_with(activation)
                activation.args = (node,)


def _fuse(folded: fx.GraphModule) -> None:
    for node in list(folded.graph.nodes):
        conv = _layer(folded, node)
        while isinstance(conv, FusedConv) and conv.ceiling is None and len(node.users) == 1:
            (user,) = node.users
            follower = _layer(folded, user)
            if isinstance(follower, Affine):
                conv.absorb(follower)
            elif ceiling := _CEILINGS.get(user.target if follower is None else type(follower)):
                conv.ceiling = ceiling
            else:
                break
            _bypass(user)


def _is_timm_norm(layer: Any) -> bool:
    """timm's batch norm with an activation, known by name so that other models need not import timm."""
    return (type(layer).__module__, type(layer).__name__) == ("timm.layers.norm_act", "BatchNormAct2d")


def _layer(folded: fx.GraphModule, node: fx.Node) -> Any:
    return folded.get_submodule(str(node.target)) if node.op == "call_module" else None


def _bypass(node: fx.Node) -> None:
    node.replace_all_uses_with(node.all_input_nodes[0])
    node.graph.erase_node(node)
