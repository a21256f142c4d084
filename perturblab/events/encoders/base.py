"""What an encoder is built from, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from perturblab.core.errors import InputError
from perturblab.events.encoders.tokenizer import Tokenizer


@dataclass(frozen=True)
class Checkpoint:
    config: dict[str, Any]
    """The fields of its config.json."""
    tokenizer: Tokenizer
    layers: int | None = None
    """How many layers to keep; None keeps all."""
    folder: Path | None = None
    """Where its weights lie. None when a trained model is opened, whose own weights then fill the encoder."""


class Encoder(nn.Module, ABC):
    """Turns tokens into features. A subclass's options are the parameters of its `__init__` after `checkpoint`."""

    size: int
    """The features of one token."""
    max_tokens: int | None = None
    """The longest input, its first and last special tokens included; None for no limit."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.checkpoint = checkpoint

    @abstractmethod
    def embed(self, ids: Tensor) -> Tensor:
        """The word embeddings of (batch, length) ids, which FGM moves."""

    @abstractmethod
    def forward(self, embedded: Tensor, mask: Tensor) -> Tensor:
        """From word embeddings to (batch, length, size). `mask` is true at real tokens."""

    def read(self, ids: Tensor, mask: Tensor, shift: Tensor | None = None) -> Tensor:
        embedded = self.embed(ids)
        return self(embedded if shift is None else embedded + shift, mask)

    def word_table(self) -> Tensor | None:
        """The weight that `freeze_embeddings` freezes."""
        return next((module.weight for module in self.modules() if isinstance(module, nn.Embedding)), None)

    @contextmanager
    def frozen(self, layers: int) -> Iterator[None]:
        """For the length of a block, the first layers do not learn."""
        if layers:
            raise InputError("frozen_layers needs the encoder bert, nezha or roformer, on a checkpoint of theirs")
        yield
