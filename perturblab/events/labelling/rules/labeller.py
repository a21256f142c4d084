"""Turn each exercise into an event: choose its type and, from the candidates of each role, its arguments."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from perturblab.events.data.records import Argument, Event
from perturblab.events.labelling.rules.countries import find_countries, is_country
from perturblab.events.labelling.rules.dates import find_ends, find_starts
from perturblab.events.labelling.rules.equipment import find_equipment
from perturblab.events.labelling.rules.exercises import Exercise, find_exercises
from perturblab.events.labelling.rules.places import find_places
from perturblab.events.labelling.rules.purposes import find_purposes
from perturblab.events.labelling.rules.sentences import Candidate, Sentence, split_sentences
from perturblab.events.labelling.rules.units import find_units

JOINT, NATIONAL = "军事-多国联合军演", "军事-军事演习"

_MANY_COUNTRIES = re.compile(
    r"多国|[两三四五六七八九十\d]个?国|[双多三]边|北约|东盟|欧盟|同盟|盟军|上合|成员国|国际.{0,4}演|中外|环太|联合军演|联演(?!联训)|"
    "(?:[与同和]|双方)[^，]{2,30}联合(?:军事)?演习|(?:两军|双方)[^，]{0,12}联[合训]"
)


@dataclass(frozen=True)
class Role:
    """`find` proposes spans; at most `limit` are kept, each with a confidence of at least `threshold`."""

    name: str
    find: Callable[[Sentence], Iterable[Candidate]]
    threshold: float
    limit: int


ROLES = (
    Role("开始时间", find_starts, 0.45, 1),
    Role("结束时间", find_ends, 0.55, 1),
    Role("目的", find_purposes, 0.45, 1),
    Role("部队", find_units, 0.5, 6),
    Role("国家", find_countries, 0.55, 30),
    Role("装备", find_equipment, 0.52, 15),
    Role("地点", find_places, 0.55, 3),
)


def label_text(text: str) -> list[Event]:
    """The exercises that the text reports, in order. Confidences rank the guesses; they are not probabilities."""
    return [_event(exercise) for exercise in find_exercises(list(split_sentences(text)))]


def _event(exercise: Exercise) -> Event:
    found = {role.name: list(_candidates(role, exercise)) for role in ROLES}
    event_type = JOINT if _is_joint(exercise, found["国家"]) else NATIONAL
    # A country counts only where it stands free of a unit.
    in_unit = {position for unit in found["部队"] for position in range(unit.start, unit.end)}
    found["国家"] = [country for country in found["国家"] if country.start not in in_unit]
    chosen = {role.name: _choose(found[role.name], role.limit) for role in ROLES}
    chosen["演习名称"] = [exercise.name] if exercise.name else []
    arguments = [
        Argument(role, span.text, span.start, confidence=round(span.fit, 2))
        for role, spans in chosen.items()
        for span in spans
    ]
    arguments.sort(key=lambda argument: argument.start or 0)
    trigger = exercise.trigger
    return Event(event_type, trigger.text, trigger.start, tuple(arguments), round(trigger.fit, 2))


def _candidates(role: Role, exercise: Exercise) -> Iterator[Candidate]:
    for sentence, relevance in exercise.relevance.items():
        if relevance >= role.threshold:
            for span in role.find(sentence):
                if span.fit * relevance >= role.threshold:
                    yield replace(span, fit=span.fit * relevance)


def _choose(candidates: list[Candidate], limit: int) -> list[Candidate]:
    """The surest candidates, one mention of each thing: the fullest."""
    chosen: list[Candidate] = []
    for span in sorted(candidates, key=lambda span: -span.fit):
        if not any(_abbreviates(span.text, other.text) for other in chosen):
            others = [other for other in chosen if not _abbreviates(other.text, span.text)]
            if len(others) < limit:
                chosen = [*others, span]
    return chosen


def _abbreviates(short: str, full: str) -> bool:
    """美海军 is 美国海军 with characters left out; 俄罗斯 is no short form of 白俄罗斯."""
    if short != full and is_country(short) and is_country(full):
        return False
    remaining = iter(full)
    return all(character in remaining for character in short)


def _is_joint(exercise: Exercise, countries: list[Candidate]) -> bool:
    core = [sentence.text for sentence, relevance in exercise.relevance.items() if relevance >= 0.9]
    return len(_choose(countries, 2)) == 2 or any(_MANY_COUNTRIES.search(text) for text in core)
