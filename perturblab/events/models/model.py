"""An encoder and a head as one module over batches of windows."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from pydantic import BaseModel, Field, PositiveInt
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from perturblab.core.runtime import has_bfloat16
from perturblab.events.data.records import Schema
from perturblab.events.encoders.network import Encoder
from perturblab.events.encoders.tokenizer import Tokenizer
from perturblab.events.models.head import Head
from perturblab.events.models.span_head import SpanHead
from perturblab.events.models.tag_head import TagHead
from perturblab.events.models.windows import TokenEvent, Window


class ModelConfig(BaseModel):
    head: Literal["crf", "span"]
    roles: Schema
    window: PositiveInt
    """Tokens read at once, [CLS] and [SEP] aside."""
    trigger_width: PositiveInt
    argument_width: PositiveInt
    """The longest spans of the training data, in tokens; the span head looks no further."""
    threshold: float = Field(gt=0, lt=1)
    mixed_precision: bool
    weights: str
    """What the weights started from, for result tables."""


class Batch(NamedTuple):
    ids: Tensor
    mask: Tensor
    targets: list[Tensor]


class EventModel(nn.Module):
    def __init__(self, encoder: Encoder, tokenizer: Tokenizer, config: ModelConfig) -> None:
        super().__init__()
        self.encoder, self.tokenizer, self.config = encoder, tokenizer, config
        size = encoder.config.hidden_size
        self.head: Head = (
            TagHead(size, config.roles)
            if config.head == "crf"
            else SpanHead(size, config.roles, config.trigger_width, config.argument_width, config.threshold)
        )

    @property
    def device(self) -> torch.device:
        return self.encoder.words.device

    def batch(self, windows: Sequence[Window]) -> Batch:
        return Batch(*self._inputs(windows), [target.to(self.device) for target in self.head.targets(windows)])

    def forward(self, batch: Batch, shift: Tensor | None = None) -> Tensor:
        """The loss, summed over the windows, with `shift` added to the word embeddings."""
        return self.head.loss(self._encode(batch.ids, batch.mask, shift), batch.mask, batch.targets)

    @torch.no_grad()
    def predict(self, windows: Sequence[Window]) -> list[list[TokenEvent]]:
        ids, mask = self._inputs(windows)
        return self.head.decode(self._encode(ids, mask), mask)

    def _inputs(self, windows: Sequence[Window]) -> tuple[Tensor, Tensor]:
        rows = [torch.tensor([self.tokenizer.first, *window.ids, self.tokenizer.last]) for window in windows]
        ids = pad_sequence(rows, batch_first=True, padding_value=-1).to(self.device)
        return ids.clamp(min=0), ids >= 0

    def _encode(self, ids: Tensor, mask: Tensor, shift: Tensor | None = None) -> Tensor:
        """Only the encoder runs in bfloat16, which needs no loss scaling; heads stay in float32.

        A CPU predicts in float32, so that a text's events do not depend on the texts that share its batch.
        """
        embedded = self.encoder.embed(ids)
        halved = self.config.mixed_precision and has_bfloat16(ids.device) and (self.training or ids.is_cuda)
        with torch.autocast(ids.device.type, torch.bfloat16, enabled=halved):
            return self.encoder(embedded if shift is None else embedded + shift, mask).float()
