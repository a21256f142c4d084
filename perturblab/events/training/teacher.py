"""A trained model labels more texts for another, usually a smaller one, to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from perturblab.core.console import progress
from perturblab.events.data.formats import Source, read_records
from perturblab.events.data.records import Record
from perturblab.events.models.extractor import Extractor
from perturblab.events.training.seen import Seen
from perturblab.settings.events import Plugins


@dataclass(frozen=True)
class Teacher:
    model: Path
    unlabelled: Source
    limit: int | None = None
    test: Sequence[Record] = ()
    """Records that the student will be tested on, and so must not meet."""

    def label(self, labelled: Sequence[Record], device: str, plugins: Plugins) -> list[Record]:
        """The first `limit` texts that the teacher does not skip, and that repeat no labelled or test text."""
        extractor = Extractor.load(self.model, device, plugins=plugins)
        skipping = extractor.model.config.skipping
        known = Seen().continued(record.text for record in [*labelled, *self.test]).continued([])
        texts = (one for one in read_records(self.unlabelled) if not skipping or skipping.applied(one.text))
        chosen = list(islice((one for one in texts if not known.inherits(one.text)), self.limit))
        return list(progress(extractor.extract_records(iter(chosen)), "the teacher is labelling", len(chosen)))
