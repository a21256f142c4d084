"""Who takes part in one mention's exercise, as codes: the countries named, and those inside units' and ships' names."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from perturblab.events.countries import ABBREVIATIONS, ALLIANCES, CODES
from perturblab.events.data.records import Argument
from perturblab.events.exercises.passages import COUNTRY, EQUIPMENT, NAME, PLACE, UNIT, Article, Passage, offset
from perturblab.events.labelling.rules.countries import find_countries
from perturblab.events.labelling.rules.labeller import JOINT

_CODES = CODES | ALLIANCES
_NAMES = "|".join(map(re.escape, sorted(_CODES, key=len, reverse=True)))
_SHORT = f"印尼|[{''.join(ABBREVIATIONS)}]"
_SURE = "中华美俄日韩朝英法德意澳菲越泰台"  # these never stand for another country
_FORCE = "军|方|国|海军|陆军|空军|空天军|海警|海岸警卫队|国防部|联军|两[国军]|三[国军]|双方|战机|航母|舰"

# 印度洋 and 日本海 are seas, 驻日美军 is American, “美国”号 is a ship, and 空中国民警卫队 is not China's.
_NAME = re.compile(
    rf"(?<![内驻])(?!(?<=空)中国民|海地[区域带])(?>{_NAMES})"
    r"(?!洋|[-—－]太|太平洋地区|湾|河|半岛|海(?![军上岸警空陆])|亚纳|兰州|[”’\"]?[号级])"
)
_HOST = re.compile(rf"驻(?:{_NAMES}|{_SHORT})|印太|印度[-—－]?太平洋(?=司令)|[中东西南北]部|中央|太平洋|澳门")
_LEADING = re.compile(rf"(?:{_SHORT})+(?={_FORCE})|[美俄英韩日澳印台]")
_OWNER = re.compile(
    rf"(?:{_NAMES}|(?<![本驻\d])[{_SURE}](?={_FORCE}))(?:皇家|{_FORCE}|海上自卫队){{0,3}}"
    r"的?(?:[\d一两三数多]+[艘架辆])?[“‘\"]?$"
)
_FORCES = re.compile(
    rf"({_NAMES}|(?<![\d赴驻])[美俄英法日韩印台菲澳])(?:皇家)?(?:军(?!事)|[海陆空]军|空天军|国防部|海上自卫队)"
)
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

# Forces and formations that only one country has.
_OWN_FORCES = {
    "CHN": re.compile(
        r"解放军|大陆|我[国军]|武警|(?<!战略)火箭军|[东南西北中]部战区|(?:西藏|新疆)军区|第[78]\d集团军|[东南]海舰队|"
        "驻(?:[港澳]|香港|澳门)部队"
    ),
    "JPN": re.compile("自卫队|[海陆空]自(?![由主动行])|水陆机动团"),
    "RUS": re.compile("(?:黑海|北方|波罗的海|里海区?)舰队|[东南西中][部央]军区|空天军"),
    "USA": re.compile(
        "第[五六七]舰队|印太司令部|中央司令部|五角大楼|(?:里根|尼米兹|罗斯福|林肯|杜鲁门|斯坦尼斯|文森|艾森豪威尔)”?号"
    ),
    "IRN": re.compile("革命卫队"),
    "TWN": re.compile("海巡署|汉光"),
}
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
        return _in_country(span.text, article)
    owners = [code for code in _owners(span, article) if span.role != EQUIPMENT or code not in ALLIANCES.values()]
    return owners or (list(_by_own_forces(span.text)) if by_kind else [])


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
            support[code] += 0.1
            continue
        support[code] += 1 + (sentence == passage.sentence)
        listed = (before + span.text + after).count("、") > 1 and _INVOLVED.search(sentence.text)
        if listed or _INVOLVED.search(after) or re.search("参[加演与训]|[有由]$", before):
            involved.add(code)
            support[code] += 2
    if passage.event.type == JOINT and (involved or any(_alliances(passage))):
        return involved
    return {code for code, _ in support.most_common(1)}


def unknown_countries(passage: Passage) -> list[str]:
    """The spans that are labelled as countries and have no code."""
    return [span.text for span in passage.spans(COUNTRY) if not _in_country(span.text, passage.article)]


def without_countries(text: str) -> str:
    return _NAME.sub(" ", text)


def _in_country(text: str, article: Article) -> list[str]:
    text = text.strip()
    if text in _CODES:
        return [_CODES[text]]
    if len(text) == 1 or re.fullmatch(rf"(?:{_SHORT}|[-、])+", text):
        return [code for short in re.findall(r"印尼|\w", text) if (code := _expanded(short, article))]
    if short := re.fullmatch("(.)[国方军]", text):
        return [code] if (code := _expanded(short[1], article)) else []
    return list(_in_unit(text, article)) or list(_by_own_forces(text))


def _owners(span: Argument, article: Article) -> list[str]:
    """The countries in a unit's or a ship's name, or else just before it: 美国海军的“里根”号."""
    if inside := list(_in_unit(span.text, article, span.role == EQUIPMENT)):
        return inside
    owner = _OWNER.search(article.text, max(0, offset(span) - 20), offset(span))
    return list(_in_unit(owner[0], article)) if owner else []


def _in_unit(text: str, article: Article, is_equipment: bool = False) -> Iterator[str]:
    if is_equipment and re.match(rf"(?:{_NAMES}|{_SHORT})国?[制产造]", text):
        return  # who made it
    text = _HOST.sub(" ", text).lstrip()
    names = list(_NAME.finditer(text))
    yield from (_CODES[name[0]] for name in names)
    if not (names and names[0].start() == 0) and not re.match(_NAMES, text):
        leading = _LEADING.match(text)
        if leading and not (is_equipment and not re.match(_FORCE, text[leading.end() :])):
            yield from (code for short in re.findall(_SHORT, leading[0]) if (code := _expanded(short, article)))
        elif (
            not is_equipment
            and re.match(f"[^东南西北](?:{_FORCE})", text)
            and (code := _named_in_full(text[0], article))
        ):
            yield code


def _by_own_forces(text: str) -> Iterator[str]:
    return (code for code, pattern in _OWN_FORCES.items() if pattern.search(text))


def _expanded(short: str, article: Article) -> str | None:
    """巴 is Pakistan, unless the article speaks of Brazil."""
    if short in _CODES:
        return _CODES[short]
    return (None if short in _SURE else _named_in_full(short, article)) or ABBREVIATIONS.get(short)


def _named_in_full(initial: str, article: Article) -> str | None:
    return next((_CODES[name] for name in _names_by_count(article.title + article.text) if name[0] == initial), None)


@lru_cache(maxsize=1)
def _names_by_count(text: str) -> list[str]:
    return [name for name, _ in Counter(_NAME.findall(text)).most_common() if name in CODES]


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
        yield from _by_own_forces(span.text)
    places = [(offset(one), offset(one) + len(one.text)) for one in passage.spans(PLACE)]
    for span in sorted(find_countries(passage.sentence), key=lambda one: -one.fit):
        if span.fit > 0.8 and not any(start <= span.start < end for start, end in places):
            yield from _in_country(span.text, article)
    yield from _forces_in(passage.sentence.text, article)
    if passage.event.type == JOINT:
        yield from _alliances_in(f"{article.title}，{article.text[:5000]}", taking_part=True)
        for span in passage.spans(PLACE):
            yield from (_CODES[name] for name in _NAME.findall(span.text))
        return
    if any(_HOME_FORCES.search(span.text) for span in passage.spans(UNIT)):
        yield "CHN"
    yield from _forces_in(article.text[max(0, passage.position - 300) : passage.position], article)
    yield from _forces_in(f"{article.title} {article.text[:5000]}", article)
    if _HOME_FORCES.search(article.text[:5000]):
        yield "CHN"


def _forces_in(text: str, article: Article) -> list[str]:
    counts = Counter(code for name in _FORCES.findall(text) if (code := _expanded(name, article)))
    counts.update(code for code, pattern in _OWN_FORCES.items() for _ in pattern.finditer(text))
    return [code for code, _ in counts.most_common()]
