"""What one article says of one exercise, with its dates and countries resolved."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

from perturblab.events.exercises.names import Name, read_name
from perturblab.events.exercises.participants import read_participants, unknown_countries
from perturblab.events.exercises.passages import EQUIPMENT, NAME, PLACE, UNIT, Article, Passage
from perturblab.events.exercises.periods import Period
from perturblab.events.exercises.timing import read_times
from perturblab.events.labelling.rules.labeller import JOINT, NATIONAL
from perturblab.events.labelling.rules.names import find_names
from perturblab.events.labelling.rules.sentences import Sentence


@dataclass(frozen=True, slots=True)
class Mention:
    article: str
    reported: date | None
    url: str | None
    trigger_start: int | None
    sentence: str
    joint: bool
    by_rules: bool
    name: Name | None
    start: Period | None
    end: Period | None
    countries: frozenset[str]
    places: tuple[str, ...]
    forces: tuple[str, ...]
    """The units and the equipment."""
    unknown_countries: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        fields = {
            "article": self.article,
            "trigger_start_index": self.trigger_start,
            "sentence": self.sentence,
            "start": self.start and self.start.iso,
            "end": self.end and self.end.iso,
            "countries": sorted(self.countries),
        }
        return fields | ({"url": self.url} if self.url else {})


def read_mentions(article: Article) -> Iterator[Mention]:
    """In the order of the text."""
    url, this_year = article.record.extra.get("url"), article.date.year if article.date else None
    for passage in article.passages():
        name = next(filter(None, (read_name(text, this_year) for text in _names(passage))), None)
        start, end = read_times(passage, name)
        countries, kind = read_participants(passage), passage.event.type
        yield Mention(
            article=article.record.id,
            reported=article.date,
            url=url if isinstance(url, str) else None,
            trigger_start=passage.event.trigger_start,
            sentence=passage.quotation,
            joint=kind == JOINT or (kind != NATIONAL and len(countries) > 1),
            by_rules=article.by_rules,
            name=name,
            start=start,
            end=end,
            countries=countries,
            places=tuple(span.text for span in passage.spans(PLACE)),
            forces=tuple(span.text for span in passage.spans(UNIT, EQUIPMENT)),
            unknown_countries=tuple(unknown_countries(passage)),
        )


def _names(passage: Passage) -> Iterator[str]:
    """Spans come from the text, but the only exercise of an article is often named in its title alone."""
    text = passage.article.text
    for span in passage.nearest_first(NAME):
        # The rules guess at bare names for the sake of sources that strip quotation marks.
        guessed = passage.article.by_rules and (span.confidence or 1) < 0.8 and "“" in text
        if not guessed:
            yield span.text
    if passage.alone:
        yield from (span.text for span in find_names(Sentence(0, passage.article.title[:200])) if span.fit > 0.9)
