"""演习名称: a code name in quotation marks, after 代号, or bare before the trigger."""

import re
from collections.abc import Iterator

from perturblab.events.labelling.rules.countries import COUNTRY
from perturblab.events.labelling.rules.sentences import Candidate, Sentence

# Words that describe an exercise, and so stand between its name and the trigger.
_KIND = (
    "联合|军事|多国|国际|双边|多边|三边|年度|系列|例行|大规模|大型|首次|海上|空中|水下|陆上|[海陆空]{1,3}军|海空|两栖|空降兵?|"
    "实兵|实弹|实战化?|战略|战役|战术|战备|指挥所?|首长|司令部|反[恐潜导舰]|防空|防御|防卫|导弹|登陆|搜救|救援|扫雷|护航|"
    "射击|打击|对抗|作战|训练|综合|合成|协同|机动|野外|模拟|网络|安全|维和|特种|部队|核力量|空基|后勤|卫勤|[春夏秋冬]季|行动"
)
_TRIGGER = "演习|军演|演练|联演|联训|训练"
_QUOTED = re.compile(
    rf'[“「"‘](?P<name>[^“”「」"‘’，。]{{2,24}}?)'
    rf'(?:[”」"’](?P<kind>[^“”，、；：在中为和与等的]{{0,12}}?)(?P<trigger>{_TRIGGER})'
    r'|(?:演习|军演)[”」"’])'
)
_CALLED = re.compile(
    r'(?:代号[为是叫]?|名为|名曰)[：:]?(?:[“「"‘](?P<quoted>[^”」"’]{2,24})|'
    r'(?P<name>[^“「"‘，；,的]{2,20}?)(?=的|[，；,]|$|联合|军事|演习))'
)
_BARE = re.compile(
    r"(?:^|[在的，：、]|参加了?|参与了?|举行了?|开展了?|进行了?|[届次度]|是|为期.{2,3}|[美韩日俄菲]-?[美韩日俄菲])"
    rf"(?P<name>(?:(?![在的了与和及是将对为]|[美韩日俄菲]-|参加|举行|参与|进行)[\w \-－—/.·]){{2,22}}?)"
    rf"(?:{_KIND}){{0,5}}(?:演习|军演)"
)
_NAMED_DRILL = re.compile(r"\d|联合|多国")
_CODE = re.compile(r"[A-Za-z]{3}|[^\W\d][-－— ]?\d{2,4}[A-Z]?$")
_ORDINARY = re.compile(
    rf"{COUNTRY}|{_KIND}|[此这本该每各一两多某其]|[年月日军队舰群他她我们]|国$|全$|演|[中美俄日韩]{{2}}|利用|驻训|"
    "第.{1,3}[次届]|山地|参[加与演]|举[行办]|进行|开[展始]|展开|组织|完成|结束|通过|表示|计划|准备|包括|整个|类似|相关|上述|重大|主要|正式|秘密|公开"
)


def find_names(sentence: Sentence) -> Iterator[Candidate]:
    text = sentence.text
    for match in _QUOTED.finditer(text):
        # Before 训练 and 演练, quotation marks more often hold a slogan or a figure of speech.
        if match["trigger"] not in ("训练", "演练") or _NAMED_DRILL.search(f"{match['name']}{match['kind']}"):
            yield sentence.span(*match.span("name"), 0.95)
    if re.search(_TRIGGER, text):
        for match in _CALLED.finditer(text):
            yield sentence.span(*match.span("quoted" if match["quoted"] else "name"), 0.95)
    # Some sources strip quotation marks: then a name is whatever is neither grammar nor military vocabulary.
    for match in _BARE.finditer(text):
        name = match["name"]
        if name != name.strip():
            continue
        if _CODE.search(name) and not re.search(r"[年月日]", name):
            yield sentence.span(*match.span("name"), 0.85)
        elif len(name) <= 6 and not _ORDINARY.search(name):
            yield sentence.span(*match.span("name"), 0.6)
