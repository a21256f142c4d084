"""Find the events in texts with a trained model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby, islice
from os import PathLike
from pathlib import Path
from typing import Any, cast, overload

from torch import nn

from perturblab.core.batches import BatchLimit
from perturblab.core.errors import InputError
from perturblab.core.runtime import choose_device
from perturblab.events.data.formats import Source, read_records
from perturblab.events.data.records import Event, Record, Schema
from perturblab.events.data.sources import MODEL
from perturblab.events.encoders.int8 import Int8Encoder
from perturblab.events.models.model import EventModel
from perturblab.events.models.storage import read_model
from perturblab.events.models.windows import TokenEvent, Window, join
from perturblab.settings.events import Plugins

MAX_CHARACTERS = 10_000_000
"""Of one text."""

_BATCH_TOKENS = {"cpu": 8192, "mps": 4096, "cuda": 32768}
_CPU_ROWS = 24
"""With more, Viterbi's scores for hundreds of tags leave the caches."""
_POOLED_BATCHES = 8
_POOLED_RECORDS = 8192


class Extractor:
    """A trained model, ready for texts. It reports no event or argument with a confidence below `threshold`."""

    def __init__(self, model: EventModel, threshold: float | None = None) -> None:
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"the threshold is {threshold}, but confidences lie between 0 and 1")
        self.model = model
        self.threshold = model.config.threshold if threshold is None else threshold
        self._tokens = BatchLimit(_BATCH_TOKENS.get(model.device.type, _BATCH_TOKENS["mps"]))

    @classmethod
    def load(
        cls,
        folder: str | PathLike[str],
        device: str = "auto",
        *,
        threshold: float | None = None,
        int8: bool = False,
        plugins: Plugins | str | type = (),
    ) -> "Extractor":
        """A model with a head or an encoder that is not built in opens only if `plugins` names it.

        `int8` runs the encoder in 8-bit integers on the CPU, which is faster and moves the confidences a little.
        """
        named = [plugins] if isinstance(plugins, str | type) else plugins
        if int8 and device not in ("auto", "cpu"):
            raise InputError(f"int8 runs on the CPU, but the device is {device}")
        model = read_model(Path(folder), named).to(choose_device("cpu" if int8 else device))
        if int8:
            model.encoder = Int8Encoder(model.encoder).eval()
        return cls(model, threshold)

    @property
    def schema(self) -> Schema:
        return self.model.config.roles

    def extract(self, text: str) -> tuple[Event, ...]:
        """The text's events, with offsets and confidences."""
        return self.extract_records([Record("text", text)])[0].events

    @overload
    def extract_records(self, records: Iterator[Any]) -> Iterator[Record]: ...
    @overload
    def extract_records(self, records: Source) -> list[Record]: ...
    def extract_records(self, records: Source) -> Iterable[Record]:
        """Each record, dict or text as a Record with the model's events in place of its own, in order.

        An iterator gives an iterator, with only a bounded pool in memory. Anything else, such as a path, gives a list.
        """
        found = (self.selected(*pair) for pair in self.candidates(_as_records(records)))
        return found if isinstance(records, Iterator) else list(found)

    def candidates(self, records: Iterable[Record]) -> Iterator[tuple[Record, tuple[Event, ...]]]:
        """Each record, with all that the head finds in it before any threshold."""
        pool: list[Record] = []
        characters = 0
        for record in records:
            if len(record.text) > MAX_CHARACTERS:
                raise InputError(f"record {record.id!r} has more than {MAX_CHARACTERS:,} characters; split it")
            pool.append(record)
            characters += len(record.text)
            if characters >= _POOLED_BATCHES * self._tokens.size or len(pool) >= _POOLED_RECORDS:
                yield from self._read_pool(pool)
                pool, characters = [], 0
        yield from self._read_pool(pool)

    def selected(self, record: Record, candidates: Sequence[Event]) -> Record:
        events = self.model.head.select(record.text, candidates, self.threshold)
        return replace(record, events=events, label_source=MODEL)

    def _read_pool(self, records: list[Record]) -> Iterator[tuple[Record, tuple[Event, ...]]]:
        cuts = [self.model.windows(record.text) for record in records]
        found = iter(self._predict([window for _, windows in cuts for window in windows]))
        for record, (tokens, windows) in zip(records, cuts, strict=True):
            yield record, join(record.text, tokens, zip(windows, islice(found, len(windows)), strict=True))

    def _predict(self, windows: Sequence[Window]) -> list[list[TokenEvent]]:
        """Batch windows of like length, so that little is padding."""
        order = sorted(range(len(windows)), key=lambda index: -len(windows[index].ids))
        found: dict[int, list[TokenEvent]] = {}

        def read_next(tokens: int) -> None:
            done = len(found)
            rows = max(1, tokens // (len(windows[order[done]].ids) + 2))
            batch = order[done : done + (min(rows, _CPU_ROWS) if self.model.device.type == "cpu" else rows)]
            found.update(zip(batch, self.model.predict([windows[index] for index in batch]), strict=True))

        with _evaluating(self.model):
            while len(found) < len(order):
                self._tokens.run(read_next)
        return [found[index] for index in range(len(windows))]


def _as_records(source: Source) -> Iterator[Record]:
    """Records pass as they are: their events are about to be replaced, so need no check."""
    if isinstance(source, str | PathLike | Mapping):
        yield from read_records(source)
        return
    for is_record, run in groupby(source, lambda item: isinstance(item, Record)):
        yield from (cast("Any", iter) if is_record else read_records)(run)


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    training = [module for module in model.modules() if module.training]
    model.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True
