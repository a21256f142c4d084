"""Rewrite a frozen network as a faster graph of the same function."""

import copy
import logging
import math
import operator
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional as F

from perturblab.vision.models.frozen_layers import Affine, FrozenLinear, FusedConv

logger = logging.getLogger(__name__)

_CEILINGS = {nn.ReLU: math.inf, F.relu: math.inf, torch.relu: math.inf, nn.ReLU6: 6.0, F.relu6: 6.0}


def fold(network: nn.Module, probe: Tensor, expected: Tensor) -> nn.Module:
    """The network with batch norms, residual sums and ReLUs folded into its convolutions. It is left unchanged itself.

    One that cannot be traced, or whose graph does not give the expected logits, only gets faster linear layers.
    """
    for rewrite in (lambda: _traced(network, probe), lambda: _with_frozen_linears(network)):
        try:
            folded = rewrite()
            logits = unwrapped(folded(probe))
            torch.testing.assert_close(logits, expected, rtol=0, atol=1e-4 * expected.abs().max().item())
            return folded.eval()
        except Exception as error:  # tracing and copying run the model's own code
            logger.debug("a rewrite of the network failed: %s", error)
    return network


def unwrapped(output: Any) -> Any:
    """transformers' networks give their logits in a record."""
    return output if isinstance(output, Tensor) else getattr(output, "logits", output)


def _traced(network: nn.Module, probe: Tensor) -> nn.Module:
    root = nn.Sequential(network)  # hides optional arguments from the tracer
    folded = fx.GraphModule(root, _Tracer().trace(root))
    _Shapes(folded).run(probe.clone())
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


class _Shapes(fx.Interpreter):
    def run_node(self, n: fx.Node) -> Any:
        result = super().run_node(n)
        n.meta["shape"] = getattr(result, "shape", None)
        return result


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
                activation.args, activation.meta = (node,), node.meta


def _fuse(folded: fx.GraphModule) -> None:
    for node in list(folded.graph.nodes):
        conv = _layer(folded, node)
        while isinstance(conv, FusedConv) and conv.ceiling is None and len(node.users) == 1:
            (user,) = node.users
            follower = _layer(folded, user)
            ceiling = _CEILINGS.get(user.target if follower is None else type(follower))
            if isinstance(follower, Affine) and len(node.args) == 1:
                conv.absorb(follower)
            elif shortcut := _shortcut(node, user):
                user.prepend(node)
                node.args = (*node.args, shortcut)
            elif ceiling == math.inf or (ceiling and len(node.args) == 1):  # oneDNN has no ReLU6 after a sum
                conv.ceiling = ceiling
            else:
                break
            user.replace_all_uses_with(node)
            folded.graph.erase_node(user)


def _shortcut(conv: fx.Node, user: fx.Node) -> fx.Node | None:
    """What `user` adds to the convolution's output, if it has the same shape."""
    others = [node for node in user.all_input_nodes if node is not conv]
    is_sum = user.target in (operator.add, torch.add) and not user.kwargs and len(conv.args) == len(others) == 1
    return others[0] if is_sum and others[0].meta["shape"] == conv.meta["shape"] else None


def _is_timm_norm(layer: Any) -> bool:
    """timm's batch norm with an activation, known by name so that other models need not import timm."""
    return (type(layer).__module__, type(layer).__name__) == ("timm.layers.norm_act", "BatchNormAct2d")


def _layer(folded: fx.GraphModule, node: fx.Node) -> Any:
    return folded.get_submodule(str(node.target)) if node.op == "call_module" else None


def _bypass(node: fx.Node) -> None:
    node.replace_all_uses_with(node.all_input_nodes[0])
    node.graph.erase_node(node)
