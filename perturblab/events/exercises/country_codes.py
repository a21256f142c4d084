"""Country codes from the ways that news names a country: 美, 美军, 驻日美空军, 海上自卫队, 美国海军的“里根”号."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from perturblab.events.countries import ABBREVIATIONS, ALLIANCES, CODES
from perturblab.events.data.records import Argument
from perturblab.events.exercises.passages import EQUIPMENT, Article, offset

_CODES = CODES | ALLIANCES
_NAMES = "|".join(map(re.escape, sorted(_CODES, key=len, reverse=True)))
_SHORT = f"印尼|[{''.join(ABBREVIATIONS)}]"
_SURE = "中华美俄日韩朝英法德意澳菲越泰台印"  # these never stand for another country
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


def named_in(text: str) -> list[str]:
    return [_CODES[name] for name in _NAME.findall(text)]


def without_countries(text: str) -> str:
    return _NAME.sub(" ", text)


def read_country(text: str, article: Article) -> list[str]:
    text = text.strip()
    if text in _CODES:
        return [_CODES[text]]
    if len(text) == 1 or re.fullmatch(rf"(?:{_SHORT}|[-、])+", text):
        return [code for short in re.findall(r"印尼|\w", text) if (code := _expanded(short, article))]
    if short := re.fullmatch("(.)[国方军]", text):
        return [code] if (code := _expanded(short[1], article)) else []
    return list(_in_unit(text, article)) or list(by_own_forces(text))


def owners_of(span: Argument, article: Article) -> list[str]:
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


def by_own_forces(text: str) -> Iterator[str]:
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


def forces_in(text: str, article: Article) -> list[str]:
    """The countries whose forces the text speaks of, the most often named first."""
    counts = Counter(code for name in _FORCES.findall(text) if (code := _expanded(name, article)))
    counts.update(code for code, pattern in _OWN_FORCES.items() for _ in pattern.finditer(text))
    return [code for code, _ in counts.most_common()]
