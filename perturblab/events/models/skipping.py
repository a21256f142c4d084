"""Skip text that cannot hold an event: all but the sentences around the words that were triggers in training."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from pydantic import BaseModel, NonNegativeInt

from perturblab.events.data.records import Record

_SENTENCE = re.compile(r"(?:[^。！？!?\n.]|\.(?!\s))*(?:[。！？!?\n.][\s”’」\"]*|$)")
_REACHES = ((1, 2), (2, 4), (4, 8))
_KEPT_ARGUMENTS = 0.985


class Skipping(BaseModel):
    triggers: list[str]
    reach: tuple[NonNegativeInt, NonNegativeInt] | None
    """The sentences that are read before and after one with a trigger; None reads all of a text that has one."""

    @cached_property
    def _trigger(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self.triggers)), re.IGNORECASE)

    def applied(self, text: str) -> str:
        """The text with spaces in place of what is skipped, so that offsets stay."""
        if not self._trigger.search(text):
            return ""
        if self.reach is None:
            return text
        (before, after), sentences = self.reach, _SENTENCE.findall(text)
        found = [index for index, sentence in enumerate(sentences) if self._trigger.search(sentence)]
        read = {near for index in found for near in range(index - before, index + after + 1)}
        return "".join(one if index in read else " " * len(one) for index, one in enumerate(sentences))


def skippings(records: Sequence[Record]) -> Iterator[Skipping]:
    """The ways worth a try on the dev split, boldest first: those that hide almost none of the records' arguments."""
    events = [event for record in records for event in record.events]
    if not all(event.trigger for event in events):
        return
    triggers = sorted({event.trigger for event in events})
    for reach in _REACHES:
        skipping = Skipping(triggers=triggers, reach=reach)
        texts = ((skipping.applied(record.text), record) for record in records)
        kept = [one.text in text for text, record in texts for event in record.events for one in event.arguments]
        if sum(kept) >= _KEPT_ARGUMENTS * len(kept):
            yield skipping
            break
    yield Skipping(triggers=triggers, reach=None)
