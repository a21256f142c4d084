"""A start in any schema: words that pick the texts of a topic, and trigger words that draft its events."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator

from perturblab.core.errors import InputError, suggestion
from perturblab.core.json_records import read_json_records
from perturblab.events.data.records import Event
from perturblab.events.data.schema import Label, validated

_EVEN_ODDS = 0.5


def split_words(words: str | Iterable[str] | None) -> list[str]:
    """One string may hold several words, between commas."""
    parts = [words] if isinstance(words, str) else words or ()
    return [word.strip() for part in parts for word in re.split("[,，、]", str(part)) if word.strip()]


class _Entry(BaseModel):
    event_type: Label
    keywords: Annotated[list[str], BeforeValidator(split_words)] = []
    triggers: Annotated[list[str], BeforeValidator(split_words)] = []


@dataclass(frozen=True)
class Keywords:
    topic: tuple[str, ...] = ()
    triggers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The trigger words of each event type."""

    @classmethod
    def read(cls, schema_file: Path | None, topic: Iterable[str] = (), triggers: Iterable[str] = ()) -> Self:
        """A schema file's `keywords` and `triggers`, with more words for the topic and more TYPE=WORD,WORD."""
        lines = read_json_records(schema_file) if schema_file else ()
        entries = [validated(_Entry, raw, str(schema_file), line) for line, raw in lines]
        by_type = {entry.event_type: entry.triggers for entry in entries}
        for option in triggers:
            name, _, words = option.rpartition("=")
            if not (name and split_words(words)):
                raise InputError(f"the trigger {option!r} must be written TYPE=WORD")
            if name.strip() not in by_type:
                raise InputError(f"no schema file lists the event type {name!r}{suggestion(name, by_type)}")
            by_type[name.strip()] += split_words(words)
        topic = [*split_words(topic), *(word for entry in entries for word in entry.keywords)]
        return cls(tuple(topic), {name: tuple(words) for name, words in by_type.items() if words})

    def is_on_topic(self, text: str) -> bool:
        """Without words for the topic, every text is."""
        return not self.topic or bool(self._topic_pattern.search(text))

    def find_triggers(self, text: str) -> list[Event]:
        """An event without arguments for every mention of a trigger word, in the text's order."""
        matches = ((match, name) for name, words in self._trigger_patterns.items() for match in words.finditer(text))
        events = (Event(name, match[0], match.start(), confidence=_EVEN_ODDS) for match, name in matches)
        return sorted(events, key=lambda event: event.trigger_start or 0)

    def find_topic(self, text: str) -> list[int]:
        """Where the topic's words stand."""
        return [match.start() for match in self._topic_pattern.finditer(text)] if self.topic else []

    @cached_property
    def _topic_pattern(self) -> re.Pattern[str]:
        return _any_of(self.topic)

    @cached_property
    def _trigger_patterns(self) -> dict[str, re.Pattern[str]]:
        return {name: _any_of(words) for name, words in self.triggers.items()}


def _any_of(words: Iterable[str]) -> re.Pattern[str]:
    """The longest word wins, case aside. A Latin word matches only where a word starts, and takes its ending along."""

    def pattern(word: str) -> str:
        is_latin = word.isascii() and word.isalpha()
        return f"(?<![a-z]){word}[a-z]*" if is_latin else re.escape(word)

    return re.compile("|".join(map(pattern, sorted(words, key=len, reverse=True))), re.IGNORECASE)
