"""One real exercise: its mentions, and what they agree on."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from perturblab.events.exercises.mentions import Mention
from perturblab.events.exercises.periods import DAY, MONTH, YEAR, Period
from perturblab.events.labelling.rules.labeller import JOINT, NATIONAL


@dataclass(frozen=True)
class Exercise:
    id: str
    mentions: tuple[Mention, ...]
    """The earliest report first."""

    def to_json(self) -> dict[str, Any]:
        mentions = self.mentions
        names = Counter(one.name.text for one in mentions if one.name)
        countries = _countries(mentions)
        start = _agreed((one.start for one in mentions), earliest=True)
        ends = (one.end for one in mentions if one.end and not (start and one.end.last < start.first))
        end = _agreed(ends, earliest=False)
        joint = len(countries) > 1 or 2 * sum(one.joint for one in mentions) >= len(mentions)
        return {
            "id": self.id,
            "name": max(names, key=lambda name: (names[name], len(name)), default=None),
            "type": JOINT if joint else NATIONAL,
            "start": start and start.iso,
            "end": end and end.iso,
            "countries": countries,
            "places": [place for place, _ in Counter(place for one in mentions for place in one.places).most_common()],
            "mentions": [one.to_json() for one in mentions],
        }


def _countries(mentions: tuple[Mention, ...]) -> list[str]:
    """Every country of any mention; but over many articles the rules' slips add up, so theirs need seconding.

    A long list of participants is no slip, and is often printed only once.
    """
    votes = Counter(code for one in mentions for code in one.countries)
    trusted = {code for one in mentions if not one.by_rules or len(one.countries) > 4 for code in one.countries}
    needed = min(2, max(votes.values(), default=0)) if len(mentions) > 3 else 1
    return sorted(code for code, count in votes.items() if code in trusted or count >= needed)


def _agreed(periods: Iterable[Period | None], earliest: bool) -> Period | None:
    """The date that most mentions give: the commonest year, its commonest month, and that month's commonest day.

    A report from the middle of an exercise gives its own day, so ties go to the earliest start and the latest end.
    """
    stated = sorted(filter(None, periods), key=lambda one: one.first, reverse=not earliest)
    if any(one.precision >= MONTH and not one.inferred for one in stated):
        stated = [one for one in stated if not one.inferred]
    for precision in (YEAR, MONTH, DAY):
        if votes := Counter(one.iso[:precision] for one in stated if one.precision >= precision):
            winner = votes.most_common(1)[0][0]
            stated = [one for one in stated if one.iso.startswith(winner)]
    return stated[0] if stated else None
