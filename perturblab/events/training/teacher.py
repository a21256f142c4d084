"""A trained model teaches another, usually a smaller one: it labels more texts, and shows its own features of each."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from perturblab.core.console import progress
from perturblab.events.data.formats import Source, read_records
from perturblab.events.data.records import Record
from perturblab.events.encoders.network import Transformer
from perturblab.events.models.extractor import Extractor
from perturblab.events.models.model import EventModel
from perturblab.events.models.skipping import Skipping
from perturblab.events.training.seen import Seen
from perturblab.settings.events import Plugins


class Lesson(NamedTuple):
    records: list[Record]
    """The texts as the teacher read and labelled them."""
    model: EventModel

    def model_to_imitate(self, student: EventModel) -> EventModel | None:
        """The teacher, if it reads the student's tokens in the student's pieces and gives as many features."""
        own, theirs = student.encoder, self.model.encoder
        if not (isinstance(own, Transformer) and isinstance(theirs, Transformer)) or own.size != theirs.size:
            return None
        fits = (student.config.piece or student.config.window) + 2 <= (theirs.max_tokens or student.config.window + 2)
        vocabularies = [getattr(one.tokenizer, "vocabulary", one) for one in (student, self.model)]
        return self.model if fits and vocabularies[0] == vocabularies[1] else None


@dataclass(frozen=True)
class Teacher:
    model: Path
    unlabelled: Source
    limit: int | None = None
    test: Sequence[Record] = ()
    """Records that the student will be tested on, and so must not meet."""

    @contextmanager
    def lesson(
        self, labelled: Sequence[Record], device: str, plugins: Plugins, skipping: Skipping | None = None
    ) -> Iterator[Lesson]:
        """On the first `limit` texts that the teacher does not skip, and that repeat no labelled or test text.

        `skipping` replaces its own. Within the block, it remembers its features of each text, as frozen layers do.
        """
        extractor = Extractor.load(self.model, device, plugins=plugins)
        encoder, config = extractor.model.eval().encoder, extractor.model.config
        skipping = config.skipping = skipping or config.skipping
        known = Seen().continued(record.text for record in [*labelled, *self.test]).continued([])
        texts = (one for one in read_records(self.unlabelled) if not skipping or skipping.applied(one.text))
        chosen = list(islice((one for one in texts if not known.inherits(one.text)), self.limit))
        with encoder.frozen(len(encoder.layers) if isinstance(encoder, Transformer) else 0):
            found = progress(extractor.extract_records(iter(chosen)), "the teacher is labelling", len(chosen))
            records = [replace(one, text=skipping.applied(one.text)) if skipping else one for one in found]
            yield Lesson(records, extractor.model)
