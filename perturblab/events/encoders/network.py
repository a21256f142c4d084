"""One network for BERT, NEZHA and RoFormer, which differ only in how they treat position.

transformers has dropped NEZHA, and has no fused attention for RoFormer.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Literal

import torch
from pydantic import BaseModel, PositiveInt
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from perturblab.core.errors import InputError
from perturblab.core.runtime import attention_kernels, has_bfloat16, prefers_onednn
from perturblab.events.encoders.attention import Dropout, PlainAttention, RelativeAttention, RotaryAttention
from perturblab.events.encoders.base import Checkpoint, Encoder
from perturblab.events.encoders.weights import read_weights

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "gelu": nn.GELU,
    "gelu_new": partial(nn.GELU, "tanh"),
    "relu": nn.ReLU,
}
_REMEMBERED_VALUES = 2**30


class NetworkConfig(BaseModel):
    """The fields are named as in a checkpoint's config.json."""

    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    embedding_size: PositiveInt | None = None
    """Only RoFormer reads it. NEZHA's published config has 128 here, beside embeddings of 768."""
    hidden_act: Literal["gelu", "gelu_new", "relu"] = "gelu"
    hidden_dropout_prob: float = 0.1
    attention_probs_dropout_prob: float = 0.1
    layer_norm_eps: float = 1e-12
    type_vocab_size: PositiveInt = 2
    max_position_embeddings: PositiveInt = 512
    max_relative_position: PositiveInt = 64
    rotary_value: bool = False


class Linear(nn.Linear):
    """Predicts on a CPU through oneDNN, where that is faster."""

    def forward(self, features: Tensor) -> Tensor:
        if features.is_cpu and prefers_onednn() and not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")):
            return torch.ops.mkldnn._linear_pointwise(features, self.weight, self.bias, "none", [], "")
        return super().forward(features)


class Layer(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        size = config.hidden_size
        self.config = config
        self.qkv = Linear(size, 3 * size)
        self.mix = Linear(size, size)
        self.mix_norm = nn.LayerNorm(size, config.layer_norm_eps)
        self.widen = Linear(size, config.intermediate_size)
        self.activation = _ACTIVATIONS[config.hidden_act]()
        self.narrow = Linear(config.intermediate_size, size)
        self.norm = nn.LayerNorm(size, config.layer_norm_eps)
        self.dropout = Dropout(config.hidden_dropout_prob)

    def forward(self, hidden: Tensor, attend: PlainAttention) -> Tensor:
        qkv = self.qkv(hidden).view(*hidden.shape[:2], 3, self.config.num_attention_heads, -1).permute(2, 0, 3, 1, 4)
        attended = attend(qkv, self.config.attention_probs_dropout_prob if self.training else 0.0)
        hidden = self.mix_norm(hidden + self.dropout(self.mix(attended.transpose(1, 2).flatten(2))))
        return self.norm(hidden + self.dropout(self.narrow(self.activation(self.widen(hidden)))))


class Transformer(Encoder):
    """A subclass says how attention treats position."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config = NetworkConfig(**checkpoint.config)
        depth, layers = config.num_hidden_layers, checkpoint.layers or config.num_hidden_layers
        if layers > depth:
            raise InputError(f"the checkpoint has {depth} layers, but layers is {layers}")
        self.config, self.size = config, config.hidden_size
        self.head_size = self.size // config.num_attention_heads
        size = (checkpoint.config.get("model_type") == "roformer" and config.embedding_size) or self.size
        with torch.device("meta"):  # every weight is about to be replaced
            self.words = nn.Parameter(torch.empty(config.vocab_size, size))
            self.segments = nn.Parameter(torch.empty(config.type_vocab_size, size))
            self.max_tokens = config.max_position_embeddings if isinstance(self, Bert) else None
            self.positions = nn.Parameter(torch.empty(self.max_tokens, size)) if self.max_tokens else None
            self.norm = nn.LayerNorm(size, config.layer_norm_eps)
            self.dropout = Dropout(config.hidden_dropout_prob)
            self.project = nn.Identity() if size == self.size else nn.Linear(size, self.size)
            self.layers = nn.ModuleList(Layer(config) for _ in range(layers))
        self._frozen = 0
        self._remembered: dict[tuple[int, ...], Tensor] = {}
        self._room = 0
        if checkpoint.folder:
            self.load_state_dict(read_weights(checkpoint.folder, self.state_dict(), range(layers, depth)), assign=True)

    def attention(self, mask: Tensor) -> PlainAttention:
        return PlainAttention(mask)

    def embed(self, ids: Tensor) -> Tensor:
        return functional.embedding(ids, self.words)

    def word_table(self) -> Tensor:
        return self.words

    def forward(self, embedded: Tensor, mask: Tensor) -> Tensor:
        return self.through(slice(None), self.enter(embedded), mask)

    def enter(self, embedded: Tensor) -> Tensor:
        """The first layer's input."""
        hidden = embedded + self.segments[0]
        if self.positions is not None:
            hidden = hidden + self.positions[: embedded.shape[1]]
        return self.project(self.dropout(self.norm(hidden)))

    def through(self, layers: slice, hidden: Tensor, mask: Tensor) -> Tensor:
        attend = self.attention(mask)
        with attention_kernels(hidden.device):
            for layer in list(self.layers)[layers]:
                hidden = layer(hidden, attend)
        return hidden

    def read(self, ids: Tensor, mask: Tensor, shift: Tensor | None = None) -> Tensor:
        if not self._frozen:
            return super().read(ids, mask, shift)
        rows = [self._frozen_output(row[real]) for row, real in zip(ids, mask, strict=True)]
        hidden = pad_sequence(rows, batch_first=True).to(ids.device).float()
        return self.through(slice(self._frozen, None), self.dropout(hidden), mask)

    @contextmanager
    def frozen(self, layers: int) -> Iterator[None]:
        """The frozen layers read each text once, and their output is kept in bfloat16, up to 2 GB."""
        if layers > len(self.layers):
            raise InputError(f"frozen_layers is {layers}, but the encoder has {len(self.layers)}")
        layers = len(self.layers[:layers])
        learning = set(self.layers[layers:].parameters())
        frozen = [one for one in self.parameters() if layers and one.requires_grad and one not in learning]
        self._frozen, self._room = layers, _REMEMBERED_VALUES
        for parameter in frozen:
            parameter.requires_grad_(False)
        try:
            yield
        finally:
            self._frozen, self._remembered = 0, {}
            for parameter in frozen:
                parameter.requires_grad_(True)

    @torch.no_grad()
    def _frozen_output(self, ids: Tensor) -> Tensor:
        """Of one row alone, without dropout and in one precision, so that remembering it changes no result."""
        if (hidden := self._remembered.get(key := tuple(ids.tolist()))) is not None:
            return hidden
        mask, training = torch.ones_like(ids, dtype=torch.bool)[None], self.training
        with torch.autocast(ids.device.type, torch.bfloat16, enabled=has_bfloat16(ids.device)):
            hidden = self.eval().through(slice(self._frozen), self.enter(self.embed(ids[None])), mask)
        self.train(training)
        hidden = hidden[0].to("cpu", torch.bfloat16)
        if hidden.numel() <= self._room:
            self._remembered[key], self._room = hidden, self._room - hidden.numel()
        return hidden


class Bert(Transformer):
    """Devlin et al. (2019): a table of positions, which limits the length."""


class Nezha(Transformer):
    def attention(self, mask: Tensor) -> PlainAttention:
        return RelativeAttention(mask, self.head_size, self.config.max_relative_position)


class RoFormer(Transformer):
    def attention(self, mask: Tensor) -> PlainAttention:
        return RotaryAttention(mask, self.head_size, self.config.rotary_value)
