"""The peer: RoFormerFC as it is commonly written, from transformers, pytorch-crf and the textbook FGM."""

from collections.abc import Iterator, Sequence
from itertools import islice

import torch
import torchcrf
from torch import Tensor, nn
from transformers import RoFormerConfig, RoFormerModel

from perturblab.core.runtime import has_bfloat16
from perturblab.events.data.records import Event, Record
from perturblab.events.encoders.network import RoFormer
from perturblab.events.encoders.weights import as_transformers
from perturblab.events.models.model import EventModel, WindowBatch
from perturblab.events.models.tag_head import TagHead
from perturblab.events.models.windows import Window, cut, join


class PlainRoFormer(nn.Module):
    """A copy of `model`'s weights. Tokens, windows and tags come from `model` too, so that the work is the same."""

    def __init__(self, model: EventModel) -> None:
        super().__init__()
        assert isinstance(model.head, TagHead)
        assert isinstance(model.encoder, RoFormer)
        self.batch, self.tokenizer, self.window = model.batch, model.tokenizer, model.config.window
        self.events, self.targets = model.head.events, model.head.targets
        sizes = {"max_position_embeddings": self.window + 2, "num_hidden_layers": len(model.encoder.layers)}
        fields = model.encoder.config.model_dump(exclude_none=True) | sizes
        self.encoder = RoFormerModel(RoFormerConfig.from_dict(fields))
        self.encoder.load_state_dict(self.encoder.state_dict() | as_transformers(model.encoder.state_dict()))
        self.dropout = nn.Dropout(0.1)
        self.emit = nn.Linear(model.head.emit.in_features, model.head.emit.out_features)
        self.emit.load_state_dict(model.head.emit.state_dict())
        self.crf = torchcrf.CRF(model.head.crf.num_tags, batch_first=True)
        self.crf.load_state_dict(model.head.crf.state_dict())
        self.to(model.device)
        self.optimizer = torch.optim.AdamW([weight for weight in self.parameters() if weight.requires_grad], lr=2e-5)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        with torch.autocast(ids.device.type, torch.bfloat16, enabled=self.halved(ids.device)):
            hidden = self.encoder(ids, attention_mask=mask).last_hidden_state
        return self.emit(self.dropout(hidden[:, 1:-1].float()))

    def halved(self, device: torch.device) -> bool:
        """The peer gets mixed precision wherever perturblab uses it."""
        return has_bfloat16(device) and (self.training or device.type == "cuda")

    def loss(self, batch: WindowBatch) -> Tensor:
        tags = self.targets(batch.windows).to(batch.ids.device)
        return -self.crf(self(batch.ids, batch.mask), tags, batch.mask[:, 2:], reduction="mean")

    def learn(self, windows: Sequence[Window], batch_size: int, epsilon: float) -> None:
        """One epoch in the given order."""
        self.train()
        table = self.encoder.embeddings.word_embeddings.weight
        for start in range(0, len(windows), batch_size):
            batch = self.batch(windows[start : start + batch_size])
            self.loss(batch).backward()
            backup = table.data.clone()
            assert table.grad is not None
            table.data.add_(epsilon * table.grad / table.grad.norm())
            self.loss(batch).backward()
            table.data = backup
            nn.utils.clip_grad_norm_(self.parameters(), 1.0)
            self.optimizer.step()
            self.optimizer.zero_grad()

    @torch.no_grad()
    def extract(self, records: Sequence[Record], batch_size: int) -> Iterator[tuple[Event, ...]]:
        """Events without confidences, from batches in file order."""
        self.eval()
        tokenized = [self.tokenizer(record.text) for record in records]
        windows = [cut(tokens.ids, self.window) for tokens in tokenized]
        flat = [window for of_record in windows for window in of_record]
        paths = []
        for start in range(0, len(flat), batch_size):
            _, ids, mask, *_ = self.batch(flat[start : start + batch_size])
            paths += self.crf.decode(self(ids, mask), mask[:, 2:])
        found = (self.events(path, [1.0] * len(path)) for path in paths)
        for record, tokens, of_record in zip(records, tokenized, windows, strict=True):
            yield join(record.text, tokens, zip(of_record, islice(found, len(of_record)), strict=True))
