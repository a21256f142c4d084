"""The peer: RoFormerFC as it is commonly written, from transformers' Trainer, pytorch-crf and the textbook FGM."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
import torchcrf
from torch import Tensor, nn
from transformers import RoFormerConfig, RoFormerModel, Trainer, TrainerCallback, TrainingArguments

from perturblab.core.runtime import has_bfloat16
from perturblab.events.data.records import Record
from perturblab.events.encoders.network import RoFormer
from perturblab.events.encoders.weights import as_transformers
from perturblab.events.models.model import EventModel
from perturblab.events.models.tag_head import TagHead
from perturblab.events.models.windows import Window, cut, join
from perturblab.settings.events import TrainingSettings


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

    def forward(self, input_ids: Tensor, attention_mask: Tensor, tags: Tensor) -> dict[str, Tensor]:
        emissions = self.emissions(input_ids, attention_mask)
        return {"loss": -self.crf(emissions, tags, attention_mask[:, 2:], reduction="mean")}

    def emissions(self, ids: Tensor, mask: Tensor) -> Tensor:
        """The peer gets bfloat16 wherever perturblab uses it."""
        is_halved = has_bfloat16(ids.device) and (self.training or ids.is_cuda)
        with torch.autocast(ids.device.type, torch.bfloat16, enabled=is_halved):
            hidden = self.encoder(ids, attention_mask=mask).last_hidden_state
        return self.emit(self.dropout(hidden[:, 1:-1].float()))

    def inputs(self, windows: Sequence[Window]) -> dict[str, Tensor]:
        _, ids, mask, *_ = self.batch(windows)
        return {"input_ids": ids, "attention_mask": mask, "tags": self.targets(windows).to(ids.device)}

    def learn(
        self, windows: Sequence[Window], settings: TrainingSettings, epsilon: float, after_step: Callable[[int], None]
    ) -> None:
        """With batches grouped by length, fused AdamW, and perturblab's rates and schedule."""
        rates = {
            self.encoder: settings.learning_rate,
            self.emit: settings.head_learning_rate,
            self.crf: settings.crf_learning_rate,
        }
        groups = [{"params": list(part.parameters()), "lr": rate} for part, rate in rates.items()]

        class AfterStep(TrainerCallback):
            def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
                after_step(state.global_step)

        with tempfile.TemporaryDirectory() as scratch:
            arguments = TrainingArguments(
                scratch,
                max_steps=settings.max_steps or -1,
                per_device_train_batch_size=settings.batch_size,
                train_sampling_strategy="group_by_length",
                warmup_steps=settings.warmup,
                use_cpu=self.emit.weight.is_cpu,
                **_QUIET,
            )
            trainer = FgmTrainer(
                self,
                arguments,
                data_collator=lambda rows: self.inputs([row["window"] for row in rows]),
                train_dataset=[{"input_ids": window.ids, "window": window} for window in windows],
                callbacks=[AfterStep()],
                optimizers=(torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True), None),
            )
            trainer.epsilon = epsilon
            trainer.train()

    @torch.no_grad()
    def extract(self, records: Sequence[Record], batch_size: int) -> Iterator[Record]:
        """Events without confidences, from batches of like length."""
        self.eval()
        tokenized = [self.tokenizer(record.text) for record in records]
        windows = [cut(tokens.ids, self.window) for tokens in tokenized]
        flat = [window for of_record in windows for window in of_record]
        order, paths = sorted(range(len(flat)), key=lambda index: len(flat[index].ids)), dict[int, list[int]]()
        for start in range(0, len(flat), batch_size):
            _, ids, mask, *_ = self.batch([flat[index] for index in order[start : start + batch_size]])
            paths |= zip(order[start:], self.crf.decode(self.emissions(ids, mask), mask[:, 2:]), strict=False)
        found = (self.events(path, [1.0] * len(path)) for _, path in sorted(paths.items()))
        for record, tokens, of_record in zip(records, tokenized, windows, strict=True):
            pieces = zip(of_record, islice(found, len(of_record)), strict=True)
            yield replace(record, events=join(record.text, tokens, pieces))


_QUIET: dict[str, Any] = {
    **{"save_strategy": "no", "logging_strategy": "no", "report_to": "none", "disable_tqdm": True},
    **{"remove_unused_columns": False, "dataloader_pin_memory": False},
}


class FgmTrainer(Trainer):
    epsilon: float

    def training_step(self, model: Any, *arguments: Any, **options: Any) -> Tensor:
        loss = super().training_step(model, *arguments, **options)
        table = model.encoder.embeddings.word_embeddings.weight
        backup = table.data.clone()
        table.data.add_(self.epsilon * table.grad / table.grad.norm())
        super().training_step(model, *arguments, **options)
        table.data = backup
        return loss
