"""Who takes part in one mention's exercise, as codes: the countries named, and those inside units' and ships' names."""

import re
from collections import Counter
from collections.abc import Iterator

from perturblab.events.countries import ALLIANCES
from perturblab.events.data.records import Argument
from perturblab.events.exercises.country_codes import by_own_forces, forces_in, named_in, owners_of, read_country
from perturblab.events.exercises.passages import COUNTRY, EQUIPMENT, NAME, PLACE, UNIT, Article, Passage, offset
from perturblab.events.labelling.rules.countries import find_countries
from perturblab.events.labelling.rules.labeller import JOINT

_ALLIANCE = re.compile("|".join(ALLIANCES))
_OPPOSED = re.compile("(?:针对|应对|对抗|回应|监视|威慑|警告|靠近|逼近|反制|抗衡|加入|非|在)[^，]{0,2}$")
_ASIDE = re.compile(
    "(?:国家|成员国)?的?(?:边[境界]|东扩|标准|秘书长|总部|峰会|代号|称|官员|发言人|侦察机|防长|“和平伙伴)"
)
_TAKES_PART = re.compile("[^，；]{0,20}(?:演习|军演|联演|参加|参演|参与)")
_INVOLVED = re.compile(
    "参[加演与训]|主[办导]|派[出遣]|出动|(?:联合|共同|举[行办]|进行|开展|展开).{0,24}[演训]|联[演训]|联合.{0,6}演"
)
_LOOKS_ON = re.compile(".{0,12}(?:监[视控]|跟踪|回应|抗议|警告|指责|谴责|反对|担[忧心]|关注|批评|表示|认为|报道|称$)")

# The Chinese press leaves its own country unsaid.
_HOME_FORCES = re.compile("某[旅团部师营]|某.{1,6}[旅团师队]|通讯员")


def read_participants(passage: Passage) -> frozenset[str]:
    """A joint exercise has at least two sides, and any other has one: those that no span names are looked for."""
    joint = passage.event.type == JOINT
    claims: list[tuple[str, Argument]] = []
    # Where one country exercises alone, its name outranks a kind of unit, and that a weapon, which may be an import.
    for roles, by_kind in (((COUNTRY, UNIT), joint), ((UNIT, EQUIPMENT), True)):
        spans = passage.spans(*roles) if joint or not claims else []
        claims += [(code, span) for span in spans for code in _countries_of(span, passage.article, by_kind)]
    claims = list(dict.fromkeys(claims))
    codes = _credible(claims, passage) if passage.article.by_rules else {code for code, _ in claims}
    codes.update(_alliances(passage) if joint else ())

    wanted = 1 + (joint and not passage.article.by_rules) - len(unknown_countries(passage))
    if len(codes) < wanted and not codes & set(ALLIANCES.values()):
        for code in _likely(passage):
            codes.add(code)
            if len(codes) >= wanted:
                break
    return frozenset(codes)


def _countries_of(span: Argument, article: Article, by_kind: bool) -> list[str]:
    if span.role == COUNTRY:
        return read_country(span.text, article)
    owners = [code for code in owners_of(span, article) if span.role != EQUIPMENT or code not in ALLIANCES.values()]
    return owners or (list(by_own_forces(span.text)) if by_kind else [])


def _credible(claims: list[tuple[str, Argument]], passage: Passage) -> set[str]:
    """The rules mark every country near an exercise, and so would pair each with the rival that watches it.

    Keep those whose clause shows them taking part, or else the one that the passage speaks of most.
    """
    support: Counter[str] = Counter()
    involved = set()
    for code, span in claims:
        sentence = passage.article.sentence_at(offset(span))
        at = offset(span) - sentence.start
        before, after = sentence.clause_before(at), sentence.clause_after(at + len(span.text))
        if _OPPOSED.search(before) or _LOOKS_ON.match(after):
            support[code] += 1
            continue
        support[code] += 20 if sentence == passage.sentence else 10
        listed = (before + span.text + after).count("、") > 1 and _INVOLVED.search(sentence.text)
        if listed or _INVOLVED.search(after) or re.search("参[加演与训]|[有由]$", before):
            involved.add(code)
            support[code] += 20
    if passage.event.type == JOINT and (involved or any(_alliances(passage))):
        return involved
    return {code for code, _ in support.most_common(1)}


def unknown_countries(passage: Passage) -> list[str]:
    """The spans that are labelled as countries and have no code."""
    return [span.text for span in passage.spans(COUNTRY) if not read_country(span.text, passage.article)]


def _alliances(passage: Passage) -> Iterator[str]:
    """Labels seldom mark the alliance whose exercise it is."""
    if not passage.article.by_rules:  # their triggers often stand in a rival's complaint
        yield from _alliances_in(passage.sentence.text if passage.alone else passage.clause)
    for sentence in passage.sentences if passage.alone else [passage.sentence]:
        yield from _alliances_in(sentence.text, taking_part=True)


def _alliances_in(text: str, taking_part: bool = False) -> Iterator[str]:
    for match in _ALLIANCE.finditer(text):
        aside = _OPPOSED.search(text, max(0, match.start() - 5), match.start()) or _ASIDE.match(text, match.end())
        if not aside and (not taking_part or _TAKES_PART.match(text, match.end())):
            yield ALLIANCES[match[0]]


def _likely(passage: Passage) -> Iterator[str]:
    """The countries whose forces the text speaks of, from the main sentence outwards."""
    article = passage.article
    for span in passage.spans(NAME):
        yield from by_own_forces(span.text)
    places = [(offset(one), offset(one) + len(one.text)) for one in passage.spans(PLACE)]
    for found in sorted(find_countries(passage.sentence), key=lambda one: -one.fit):
        if found.fit > 0.8 and not any(start <= found.start < end for start, end in places):
            yield from read_country(found.text, article)
    yield from forces_in(passage.sentence.text, article)
    if passage.event.type == JOINT:
        yield from _alliances_in(f"{article.title}，{article.text[:5000]}", taking_part=True)
        for span in passage.spans(PLACE):
            yield from named_in(span.text)
        return
    if any(_HOME_FORCES.search(span.text) for span in passage.spans(UNIT)):
        yield "CHN"
    yield from forces_in(article.text[max(0, passage.position - 300) : passage.position], article)
    yield from forces_in(f"{article.title} {article.text[:5000]}", article)
    if _HOME_FORCES.search(article.text[:5000]):
        yield "CHN"
