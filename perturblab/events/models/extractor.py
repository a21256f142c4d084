"""Find the events in texts with a trained model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from perturblab.core.errors import InputError
from perturblab.core.runtime import choose_device
from perturblab.events.data.records import Event, Record, Schema
from perturblab.events.data.sources import MODEL
from perturblab.events.models.model import EventModel
from perturblab.events.models.storage import read_model
from perturblab.events.models.windows import TokenEvent, Window, cut, join

MAX_CHARACTERS = 10_000_000
"""Of one text."""

_BATCH_TOKENS = {"cpu": 1024, "mps": 4096, "cuda": 32768}
_POOLED_BATCHES = 32
_POOLED_RECORDS = 8192


class Extractor:
    def __init__(self, model: EventModel) -> None:
        self.model = model.eval()
        self._batch_tokens = _BATCH_TOKENS[model.device.type]

    @classmethod
    def load(cls, folder: Path | str, device: str = "auto") -> "Extractor":
        return cls(read_model(Path(folder)).to(choose_device(device)))

    @property
    def schema(self) -> Schema:
        return self.model.config.roles

    def extract(self, text: str) -> tuple[Event, ...]:
        """The text's events, with offsets and confidences."""
        return next(self.extract_records([Record("text", text)])).events

    def extract_records(self, records: Iterable[Record]) -> Iterator[Record]:
        """Each record with the model's events in place of its own, in order. Only a bounded pool is in memory."""
        pool: list[Record] = []
        characters = 0
        for record in records:
            if len(record.text) > MAX_CHARACTERS:
                raise InputError(f"record {record.id!r} has more than {MAX_CHARACTERS:,} characters; split it")
            pool.append(record)
            characters += len(record.text)
            if characters >= _POOLED_BATCHES * self._batch_tokens or len(pool) >= _POOLED_RECORDS:
                yield from self._extract_pool(pool)
                pool, characters = [], 0
        yield from self._extract_pool(pool)

    def _extract_pool(self, records: list[Record]) -> Iterator[Record]:
        tokenized = [self.model.tokenizer(record.text) for record in records]
        windows = [cut(tokens, self.model.config.window) for tokens in tokenized]
        found = iter(self._predict([window for of_record in windows for window in of_record]))
        for record, tokens, of_record in zip(records, tokenized, windows, strict=True):
            events = join(record.text, tokens, zip(of_record, islice(found, len(of_record)), strict=True))
            yield replace(record, events=self.model.head.select(events), label_source=MODEL)

    def _predict(self, windows: Sequence[Window]) -> list[list[TokenEvent]]:
        """Batch windows of like length, so that little is padding."""
        order = sorted(range(len(windows)), key=lambda index: -len(windows[index].ids))
        found: dict[int, list[TokenEvent]] = {}
        while (done := len(found)) < len(order):
            batch = order[done : done + max(1, self._batch_tokens // (len(windows[order[done]].ids) + 2))]
            found.update(zip(batch, self.model.predict([windows[index] for index in batch]), strict=True))
        return [found[index] for index in range(len(windows))]
