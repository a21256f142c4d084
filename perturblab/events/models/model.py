"""An encoder and a head as one module over batches of windows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from pydantic import BaseModel, Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from perturblab.core.runtime import has_bfloat16
from perturblab.events.data.records import Schema
from perturblab.events.encoders.base import Encoder
from perturblab.events.encoders.tokenizer import Tokens
from perturblab.events.models.head import Head, Task
from perturblab.events.models.skipping import Skipping
from perturblab.events.models.windows import TokenEvent, Window, cut
from perturblab.settings.events import HEADS, Plugins, named_class

_CACHED_TOKENS = 1024
_IMITATION = 0.4
"""The weight of a token's mean squared difference from a teacher's features, beside the head's loss."""
_PIECE_OVERLAP = 1 / 16
"""Less than that of windows, since the head reads across pieces."""


class ModelConfig(BaseModel):
    encoder: str
    encoder_options: dict[str, Any] = {}
    head: str
    head_options: dict[str, Any] = {}
    plugin_digests: list[str] = []
    """Of the user's code, so that an edit to it changes the model's folder even where the weights stay."""
    roles: Schema
    rivals: tuple[tuple[str, ...], ...] = ()
    window: PositiveInt
    """Tokens that the head reads at once, the two special ones aside."""
    piece: PositiveInt | None = None
    """Tokens that the encoder reads at once, where that is fewer."""
    trigger_width: PositiveInt
    argument_width: PositiveInt
    threshold: float = Field(ge=0, lt=1)
    skipping: Skipping | None = None
    mixed_precision: bool
    weights: str
    """What the weights started from, for result tables."""


class WindowBatch(NamedTuple):
    windows: Sequence[Window]
    ids: Tensor
    mask: Tensor
    """A row for each piece."""
    places: Tensor
    """A row for each window: where its tokens lie in the flattened pieces, and -1 for padding."""
    imitated: Tensor | None = None
    """A teacher's features of the pieces."""


class EventModel(nn.Module):
    def __init__(self, encoder: Encoder, config: ModelConfig, plugins: Plugins = ()) -> None:
        super().__init__()
        self.encoder, self.tokenizer, self.config = encoder, encoder.checkpoint.tokenizer, config
        task = Task(encoder.size, config.roles, config.trigger_width, config.argument_width, config.rivals)
        self.head: Head = HEADS.build(named_class(HEADS, config.head, plugins), task, **config.head_options)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def windows(self, text: str) -> tuple[Tokens, list[Window]]:
        tokens = self.tokenizer(self.config.skipping.applied(text) if self.config.skipping else text)
        return tokens, cut(tokens.ids, self.config.window, self.head.hints(text, tokens) if tokens.ids else ())

    def batch(self, windows: Sequence[Window]) -> WindowBatch:
        pieces = [cut(window.ids, self.config.piece or self.config.window, (), _PIECE_OVERLAP) for window in windows]
        rows = [[self.tokenizer.first, *piece.ids, self.tokenizer.last] for of_window in pieces for piece in of_window]
        ids = _padded(rows).to(self.device)
        places, start = [], 0
        for of_window in pieces:
            own = [start]
            for piece in of_window:
                own += range(start + 1 + piece.core.start, start + 1 + piece.core.stop)
                start += ids.shape[1]
            places.append([*own, own[-1] + 1])
        return WindowBatch(windows, ids.clamp(min=0), ids >= 0, _padded(places).to(self.device))

    def forward(self, batch: WindowBatch, shift: Tensor | None = None) -> Tensor:
        """The loss, summed over the windows, with `shift` added to the word embeddings."""
        hidden = self._encode(batch, shift)
        loss = self.head.loss(*_by_window(batch, hidden), batch.windows)
        if batch.imitated is not None:
            loss = loss + _IMITATION * ((hidden - batch.imitated).square().mean(2) * batch.mask).sum()
        return loss

    @torch.no_grad()
    def predict(self, windows: Sequence[Window]) -> list[list[TokenEvent]]:
        batch = self.batch(windows)
        hidden = torch.cat([*self._encode_in_parts(batch)]) if batch.ids.is_cpu else self._encode(batch)
        return self.head.decode(*_by_window(batch, hidden), windows)

    def _encode_in_parts(self, batch: WindowBatch) -> Iterator[Tensor]:
        """On a CPU an encoder is fastest on what fits the caches, while a head's loop over tokens wants many rows."""
        width = batch.ids.shape[1]
        rows = max(1, _CACHED_TOKENS // width)
        for ids, mask in zip(batch.ids.split(rows), batch.mask.split(rows), strict=True):
            length = int(mask.sum(1).max())
            hidden = self._encode(batch._replace(ids=ids[:, :length], mask=mask[:, :length]))
            yield functional.pad(hidden, (0, 0, 0, width - length))

    def _encode(self, batch: WindowBatch, shift: Tensor | None = None) -> Tensor:
        """Only the encoder runs in bfloat16, which needs no loss scaling; heads stay in float32.

        A CPU predicts in float32, so that a text's events do not depend on the texts that share its batch.
        """
        device = batch.ids.device
        halved = self.config.mixed_precision and has_bfloat16(device) and (self.training or device.type == "cuda")
        with torch.autocast(device.type, torch.bfloat16, enabled=halved):
            return self.encoder.read(batch.ids, batch.mask, shift).float()


def _padded(rows: list[list[int]]) -> Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=-1)


def _by_window(batch: WindowBatch, hidden: Tensor) -> tuple[Tensor, Tensor]:
    """The pieces' features joined into their windows, and the windows' mask."""
    if len(hidden) == len(batch.windows):
        return hidden, batch.mask
    joined = hidden.flatten(0, 1).index_select(0, batch.places.clamp(min=0).flatten())
    return joined.unflatten(0, batch.places.shape), batch.places >= 0
