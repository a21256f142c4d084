"""One encoder for BERT, NEZHA and RoFormer, which differ only in how they treat position."""

import os
from typing import Literal

import torch
from pydantic import BaseModel, PositiveInt
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from perturblab.events.encoders.attention import PlainAttention, RelativeAttention, RotaryAttention
from perturblab.events.encoders.dropout import Dropout
from perturblab.settings.events import Architecture

# cuDNN's kernel is left out: it compiles anew for every length.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_HAS_ONEDNN = torch.backends.mkldnn.is_available()
_ACTIVATIONS = {"gelu": nn.GELU(), "gelu_new": nn.GELU("tanh"), "relu": nn.ReLU()}

# oneDNN keeps a kernel for each shape, and nearly every batch has a new one: its default of 1,024 costs gigabytes.
_KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64", "LRU_CACHE_CAPACITY": "64"}


class EncoderConfig(BaseModel):
    """The fields are named as in a checkpoint's config.json."""

    architecture: Architecture
    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    embedding_size: PositiveInt | None = None
    hidden_act: Literal["gelu", "gelu_new", "relu"] = "gelu"
    hidden_dropout_prob: float = 0.1
    attention_probs_dropout_prob: float = 0.1
    layer_norm_eps: float = 1e-12
    type_vocab_size: PositiveInt = 2
    max_position_embeddings: PositiveInt = 512
    max_relative_position: PositiveInt = 64
    rotary_value: bool = False


class Linear(nn.Linear):
    """Predicts on a CPU through oneDNN, whose float32 product is up to twice as fast as the default's."""

    def forward(self, features: Tensor) -> Tensor:
        if _HAS_ONEDNN and features.is_cpu and not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")):
            return torch.ops.mkldnn._linear_pointwise(features, self.weight, self.bias, "none", [], "")
        return super().forward(features)


class Layer(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        size = config.hidden_size
        self.config = config
        self.qkv = Linear(size, 3 * size)
        self.mix = Linear(size, size)
        self.mix_norm = nn.LayerNorm(size, config.layer_norm_eps)
        self.widen = Linear(size, config.intermediate_size)
        self.activation = _ACTIVATIONS[config.hidden_act]
        self.narrow = Linear(config.intermediate_size, size)
        self.norm = nn.LayerNorm(size, config.layer_norm_eps)
        self.dropout = Dropout(config.hidden_dropout_prob)

    def forward(self, hidden: Tensor, attend: PlainAttention) -> Tensor:
        qkv = self.qkv(hidden).unflatten(-1, (3, self.config.num_attention_heads, -1)).permute(2, 0, 3, 1, 4)
        attended = attend(qkv, self.config.attention_probs_dropout_prob if self.training else 0.0)
        hidden = self.mix_norm(hidden + self.dropout(self.mix(attended.transpose(1, 2).flatten(2))))
        return self.norm(hidden + self.dropout(self.narrow(self.activation(self.widen(hidden)))))


class Encoder(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        for name, capacity in _KERNEL_CACHES.items():
            os.environ.setdefault(name, capacity)
        self.config = config
        size = config.embedding_size or config.hidden_size
        self.words = nn.Parameter(torch.empty(config.vocab_size, size))
        self.segments = nn.Parameter(torch.empty(config.type_vocab_size, size))
        absolute = config.architecture == "bert"
        self.positions = nn.Parameter(torch.empty(config.max_position_embeddings, size)) if absolute else None
        self.norm = nn.LayerNorm(size, config.layer_norm_eps)
        self.dropout = Dropout(config.hidden_dropout_prob)
        self.project = nn.Identity() if size == config.hidden_size else nn.Linear(size, config.hidden_size)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.num_hidden_layers))

    @classmethod
    def with_weights(cls, config: EncoderConfig, weights: dict[str, Tensor]) -> "Encoder":
        """Build around the given tensors, skipping random initialisation."""
        with torch.device("meta"):
            encoder = cls(config)
        encoder.load_state_dict({name: weight.float() for name, weight in weights.items()}, assign=True)
        return encoder

    def window_size(self, wanted: int) -> int:
        """Only a position table limits the length."""
        return wanted if self.positions is None else min(wanted, len(self.positions))

    def embed(self, ids: Tensor) -> Tensor:
        return functional.embedding(ids, self.words)

    def forward(self, embedded: Tensor, mask: Tensor) -> Tensor:
        """From word embeddings, which FGM may have moved, to (batch, length, hidden size)."""
        hidden = embedded + self.segments[0]
        if self.positions is not None:
            hidden = hidden + self.positions[: mask.shape[1]]
        hidden = self.project(self.dropout(self.norm(hidden)))
        attend = self._attention(mask)
        with sdpa_kernel(_KERNELS):
            for layer in self.layers:
                hidden = layer(hidden, attend)
        return hidden

    def _attention(self, mask: Tensor) -> PlainAttention:
        config = self.config
        size = config.hidden_size // config.num_attention_heads
        match config.architecture:
            case "bert":
                return PlainAttention(mask)
            case "nezha":
                return RelativeAttention(mask, size, config.max_relative_position)
            case "roformer":
                return RotaryAttention(mask, size, config.rotary_value)
