"""Weigh the evidence that a mention speaks of the same exercise as a group of earlier ones. From 1 up, it does."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date

from perturblab.events.countries import ALLIANCES
from perturblab.events.exercises.country_codes import without_countries
from perturblab.events.exercises.mentions import Mention
from perturblab.events.exercises.names import Name, likeness
from perturblab.events.exercises.periods import DAY, MONTH, Period

Days = tuple[int, int]
"""The first and the last day, as ordinals."""

_USUAL_LENGTH = 10  # days that an exercise with one known end may run
_NEWS_DELAY = 5  # days in which a report without a date is still news
_SAME_TIME = 20  # days between two reports of one exercise that give no date
_SAME_EDITION = 75  # days between the phases of one named exercise
_SAME_SEASON = 240  # days between a named exercise and talk of it that gives no date
_DESCRIBED_BY = 8  # mentions of a group whose words are kept
_ALLIANCES = frozenset(ALLIANCES.values())

_GENERIC_PLACE = re.compile(
    r"附近|周边|海空域|[海水空地]域|地区|上空|境内|[东西南北中]{1,2}部|训练|[演靶]习?场|基地|[海陆空]军|海峡|半岛|群岛|沿[海岸]|[某的场\W]"
)
_GENERIC_FORCE = re.compile(
    r"[海陆空]军|陆战队|部队|军队|武装力量|人民|解放军|自卫队|舰队|[战军]区|集团军|航空兵|[战斗轰炸直升运输]{2}机|[驱逐护卫]{2}舰|导弹|[某的号\W]"
)


@dataclass(frozen=True, slots=True)
class Traits:
    """A mention, prepared for many comparisons."""

    mention: Mention
    days: Days | None
    """When the text says that it runs, if that is known to the month."""
    year: int | None
    places: list[frozenset[str]]
    forces: frozenset[str]
    words: frozenset[str]

    @classmethod
    def of(cls, mention: Mention) -> "Traits":
        start, end = (_if_stated(one) for one in (mention.start, mention.end))
        days = None
        if start or end:
            first = start.first.toordinal() if start else end.first.toordinal() - _USUAL_LENGTH  # type: ignore[union-attr]
            days = first, (end or start).last.toordinal()  # type: ignore[union-attr]
        stated = mention.start or mention.end
        year = stated.first.year if stated else None
        places = [pairs for place in mention.places if (pairs := _pairs([_distinctive(place, _GENERIC_PLACE)]))]
        forces = _pairs(_distinctive(force, _GENERIC_FORCE) for force in mention.forces)
        return cls(mention, days, year, places, forces, _pairs([mention.sentence]))

    @property
    def around(self) -> Days | None:
        """The stated days, season or year; but for this year or no date at all, the days before the report."""
        reported, stated = self.mention.reported, self.mention.start or self.mention.end
        if self.days:
            return self.days
        if stated and not (reported and stated.first <= reported <= stated.last):
            return stated.first.toordinal(), stated.last.toordinal()
        return (reported.toordinal() - _NEWS_DELAY, reported.toordinal()) if reported else None

    def months(self) -> list[tuple[int, int]]:
        first, last = self.around or (0, -1)
        days = [first - _USUAL_LENGTH, first, last] if last >= first else []
        return list(dict.fromkeys((day.year, day.month) for day in (date.fromordinal(max(one, 1)) for one in days)))


@dataclass(eq=False, slots=True)
class Group:
    """The mentions of one exercise so far. Nothing that a comparison reads grows with their number."""

    mentions: list[Mention] = field(default_factory=list)
    names: list[Name] = field(default_factory=list)
    countries: frozenset[str] = frozenset()
    joint: bool = False
    year: int | None = None
    days: Days | None = None
    exact: bool = False
    """Whether `days` is known to the day."""
    around: Days | None = None
    """Stands in for `days`, from the first mention that gave no month."""
    starts: tuple[str, ...] = ()
    places: str = ""
    forces: str = ""
    words: str = ""

    def add(self, traits: Traits) -> None:
        mention = traits.mention
        self.mentions.append(mention)
        if mention.name and len(self.names) < _DESCRIBED_BY and all(mention.name.key != one.key for one in self.names):
            self.names.append(mention.name)
        self.countries |= mention.countries
        self.joint |= mention.joint
        self.year = self.year or traits.year
        exact = any(one and one.precision == DAY for one in (mention.start, mention.end))
        if traits.days and exact >= self.exact:
            self.days, self.exact = _cover(self.days if exact == self.exact else None, traits.days), exact
        if not traits.days:
            self.around = self.around or traits.around
        if len(self.mentions) <= _DESCRIBED_BY:
            self.starts += (mention.start.iso,) if mention.start and mention.start.precision == DAY else ()
            self.places += " ".join(("", *mention.places))
            self.forces += " ".join(("", *mention.forces))
            self.words += f" {mention.sentence}"


def evidence(traits: Traits, group: Group) -> float:
    mention = traits.mention
    name = _name_likeness(mention.name, group.names)
    if name is not None and name < 0:
        return 0
    if group.mentions[-1].article == mention.article and name != 1:
        return 0  # labels give one event for each exercise of an article
    if traits.year and group.year and traits.year != group.year and not (traits.days and group.days):
        return 0
    sides, gap = _sides(mention, group), _gap(traits.around, group.days or group.around)
    # Foreign names are translated freely (利剑, 锐剑), so between the same countries one common character will do.
    namesakes = name and name >= (0.3 if sides > 0.5 else 0.8 if sides >= 0 else 1)
    if name and namesakes and (weight := _as_namesakes(traits, group, gap, sides)):
        return weight + name + max(sides, 0)
    return _by_circumstances(traits, group, gap, sides, name) if sides >= 0 else 0


def _as_namesakes(traits: Traits, group: Group, gap: int | None, sides: float) -> float:
    """Most named exercises recur every year or two, so time tells their editions apart."""
    name = traits.mention.name
    numbered = bool(name and (name.year or name.edition) and any(name.key[1:] == one.key[1:] for one in group.names))
    dated = traits.days and group.days
    if sides < 0:
        # One name may serve with each of several partners; but of many, each article names the few that it cares for.
        elsewhere = traits.places and group.places and not _same_place(traits, group)
        related = traits.mention.countries & group.countries or (traits.mention.joint and group.joint)
        if (gap or 0) > _SAME_TIME if dated else elsewhere or not (related or numbered):
            return 0
    if numbered or (traits.year and traits.year == group.year and not dated):
        return 3 if numbered else 2
    if gap is None:
        return 1
    limit = _SAME_EDITION if dated else _SAME_SEASON
    return 2 - gap / limit if gap <= limit else 0


def _by_circumstances(traits: Traits, group: Group, gap: int | None, sides: float, name: float | None) -> float:
    """Without a common name: the same sides at the same time, and a common place, unit or wording."""
    mention = traits.mention
    dated = bool(traits.days and group.days)
    if gap is None:
        return float(len(traits.words) > 20 and _share(traits.words, group.words) > 0.9)  # a reprint
    if gap > (4 if dated else _SAME_TIME):
        return 0
    weight = sides - gap * (0.1 if dated else 0.02)
    if mention.start and mention.start.iso in group.starts:
        weight += 0.5
    elif dated and gap == 0:
        recalled = mention.reported and traits.days and mention.reported.toordinal() - traits.days[1] > _SAME_SEASON
        weight += 0.6 if recalled else 0.15  # few exercises of a month are still spoken of a year later
    elif dated and group.exact and mention.start and mention.start.precision == DAY:
        weight -= 0.2
    if name is not None:
        weight += 0.3 if name > 0.3 else -0.7
    if traits.places and group.places:
        place = _same_place(traits, group)
        weight += 0.25 + 0.35 * place if place > 0.3 else -0.3
    if weight < -0.3:
        return 0
    return weight + 0.5 * _share(traits.forces, group.forces) + 0.8 * _share(traits.words, group.words)


def _same_place(traits: Traits, group: Group) -> float:
    return max((_share(pairs, group.places) for pairs in traits.places), default=0)


def _name_likeness(name: Name | None, names: list[Name]) -> float | None:
    """None if either side has no name, and negative for another edition."""
    if name is None or not names:
        return None
    for other in names:
        if name.year and other.year and name.year != other.year:
            return -1
        if name.edition and other.edition and name.edition != other.edition and name.stem == other.stem:
            return -1
    return max(likeness(name.stem, other.stem) for other in names)


def _sides(mention: Mention, group: Group) -> float:
    """Negative if each names a partner that the other does not, and they have no two countries in common."""
    ours, theirs = mention.countries, group.countries
    if not (ours and theirs):
        return 0
    shared = ours & theirs
    if len(shared) > 1:
        return 0.3 + 0.5 * len(shared) / len(ours | theirs)
    if shared & _ALLIANCES:
        return 0.6
    if not shared and (ours <= _ALLIANCES or theirs <= _ALLIANCES):
        return 0
    if ours - shared and theirs - shared:
        return -1
    return 0.25 if mention.joint == group.joint else 0


def _if_stated(period: Period | None) -> Period | None:
    return period if period and period.precision >= MONTH and not period.inferred else None


def _gap(one: Days | None, other: Days | None) -> int | None:
    return max(0, one[0] - other[1], other[0] - one[1]) if one and other else None


def _cover(one: Days | None, other: Days) -> Days:
    return (min(one[0], other[0]), max(one[1], other[1])) if one else other


def _distinctive(text: str, generic: re.Pattern[str]) -> str:
    return generic.sub(" ", without_countries(text))


def _pairs(texts: Iterable[str]) -> frozenset[str]:
    """Chinese words are mostly two characters long, so pairs of characters stand in for them."""
    return frozenset(pair for text in texts for pair in re.findall(r"(?=(\w\w))", text))


def _share(pairs: frozenset[str], text: str) -> float:
    return sum(pair in text for pair in pairs) / len(pairs) if pairs else 0
