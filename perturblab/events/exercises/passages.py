"""An event in its article: the spans of each role, and the sentences that they stand in."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from perturblab.events.data.records import Argument, Event, Record, with_offsets
from perturblab.events.data.sources import RULES
from perturblab.events.exercises.names import read_name
from perturblab.events.labelling.rules.labeller import JOINT, NATIONAL
from perturblab.events.labelling.rules.sentences import Sentence, split_sentences

NAME, START, END, COUNTRY, UNIT, EQUIPMENT, PLACE = "演习名称", "开始时间", "结束时间", "国家", "部队", "装备", "地点"

EXERCISE_TYPES = (JOINT, NATIONAL, "Manoeuvre")
_FROM_CMNEE = {"Subject": UNIT, "Date": START, "Area": PLACE}


@dataclass(frozen=True)
class Article:
    record: Record
    date: date | None

    @property
    def text(self) -> str:
        return self.record.text

    @property
    def by_rules(self) -> bool:
        return self.record.label_source == RULES

    @cached_property
    def title(self) -> str:
        return str(self.record.extra.get("title") or "")

    @cached_property
    def sentences(self) -> list[Sentence]:
        return list(split_sentences(self.text)) or [Sentence(0, self.text)]

    def sentence_at(self, position: int) -> Sentence:
        return self.sentences[max(0, bisect_right(self.sentences, position, key=lambda one: one.start) - 1)]

    def passages(self) -> list["Passage"]:
        events = [event for event in with_offsets(self.record).events if event.type in EXERCISE_TYPES]
        events = [part for event in events if event.trigger or event.arguments for part in _one_per_name(event)]
        return sorted((Passage(self, event, len(events) == 1) for event in events), key=lambda one: one.position)


@dataclass(frozen=True)
class Passage:
    article: Article
    event: Event
    alone: bool
    """Whether the article reports no other exercise, so that all of it may bear on this one."""

    @cached_property
    def position(self) -> int:
        """The trigger's offset or, without one, that of the name or of an argument in the sentence with the most."""
        if self.event.trigger_start is not None:
            return self.event.trigger_start
        starts = [offset(one) for one in self.event.arguments if one.role == NAME]
        starts = sorted(starts or map(offset, self.event.arguments))
        sentences = [self.article.sentence_at(start) for start in starts]
        return starts[sentences.index(Counter(sentences).most_common(1)[0][0])]

    @cached_property
    def sentence(self) -> Sentence:
        return self.article.sentence_at(self.position)

    @cached_property
    def sentences(self) -> list[Sentence]:
        """The main sentence, then the others that hold an argument."""
        others = (self.article.sentence_at(offset(one)) for one in self.event.arguments)
        return list(dict.fromkeys([self.sentence, *others]))

    @property
    def quotation(self) -> str:
        """The main sentence without a byline such as 【环球网军事报道】."""
        byline = self.sentence.text.rfind("】", 0, max(0, self.position - self.sentence.start))
        return self.sentence.text[byline + 1 :].strip()

    @property
    def clause(self) -> str:
        at = self.position - self.sentence.start
        return self.sentence.clause_before(at) + self.sentence.clause_after(at)

    def spans(self, *roles: str) -> list[Argument]:
        return [one for one in self.event.arguments if _FROM_CMNEE.get(one.role, one.role) in roles]

    def nearest_first(self, role: str) -> list[Argument]:
        """For a role that takes one value, where a model has marked several."""
        return sorted(self.spans(role), key=lambda one: abs(offset(one) - self.position))


def offset(argument: Argument) -> int:
    return argument.start or 0


def _one_per_name(event: Event) -> Iterator[Event]:
    """A tagging head finds no triggers, and pools a text's exercises: give each span to the name nearest to it."""
    names = [(offset(one), name.key) for one in event.arguments if one.role == NAME and (name := read_name(one.text))]
    if event.trigger or len({key for _, key in names}) < 2:
        yield event
        return
    parts: dict[object, list[Argument]] = {}
    for argument in event.arguments:
        distances = [abs(start - offset(argument)) for start, _ in names]
        parts.setdefault(names[distances.index(min(distances))][1], []).append(argument)
    yield from (replace(event, arguments=tuple(arguments)) for arguments in parts.values())
