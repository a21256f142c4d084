"""Group a text's mentions into exercises, and say how closely each sentence bears on each."""

import re
from dataclasses import dataclass, field

from perturblab.events.labelling.rules.mentions import find_mentions
from perturblab.events.labelling.rules.names import find_names
from perturblab.events.labelling.rules.sentences import Candidate, Sentence

_SPECIFIC = 0.5  # the fit from which a mention is evidence of a specific exercise
_SURE_NAME = 0.8  # the fit from which a new name starts a new exercise
_FADE = 0.68  # per sentence
_REACH = 2
_TAKES_PART = re.compile("参演|参训|假想敌|课目|科目|参加")


@dataclass
class Exercise:
    trigger: Candidate
    name: Candidate | None = None
    relevance: dict[Sentence, float] = field(default_factory=dict)
    """1 for a sentence that surely speaks of this exercise, fading with the distance from one."""


def find_exercises(sentences: list[Sentence]) -> list[Exercise]:
    """One exercise per code name. A mention with no name continues the exercise before it."""
    exercises: list[Exercise] = []
    by_name: dict[str, Exercise] = {}
    anchors: dict[int, tuple[Exercise | None, float]] = {}
    current = None
    for index, sentence in enumerate(sentences):
        trigger = max(find_mentions(sentence), key=lambda span: span.fit, default=None)
        if trigger is None:
            if current and _TAKES_PART.search(sentence.text):
                anchors[index] = current, 0.9
            continue
        name = max((span for span in find_names(sentence) if span.text), key=lambda span: span.fit, default=None)
        if name and name.fit >= _SURE_NAME:
            trigger = Candidate(trigger.start, trigger.text, max(trigger.fit, name.fit))
            if _stem(name) not in by_name and current and current.name and current.name.fit >= _SURE_NAME:
                current = None
            current = by_name.get(_stem(name), current)
        if current is None and trigger.fit >= _SPECIFIC:
            current = Exercise(trigger)
            exercises.append(current)
        if current and name and (current.name is None or current.name.fit < min(name.fit, _SURE_NAME)):
            current.name = name
            by_name[_stem(name)] = current
        anchors[index] = current, min(1.0, 0.55 + 0.7 * trigger.fit)
    if exercises:
        _spread(sentences, {index: (owner or exercises[0], weight) for index, (owner, weight) in anchors.items()})
    return exercises


def _stem(name: Candidate) -> str:
    """海上联合-2026 and 海上联合 are one exercise."""
    return re.sub(r"[\W\d]", "", name.text).casefold()


def _spread(sentences: list[Sentence], anchors: dict[int, tuple[Exercise, float]]) -> None:
    for index, sentence in enumerate(sentences):
        claims = [
            (anchors[at][1] * _FADE ** abs(index - at), anchors[at][0])
            for at in range(index - _REACH, index + _REACH + 1)
            if at in anchors
        ]
        if claims:
            weight, exercise = max(claims, key=lambda claim: claim[0])
            exercise.relevance[sentence] = weight
