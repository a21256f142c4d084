"""部队: phrases that end in a service or a formation."""

import re
from collections.abc import Iterator

from perturblab.events.labelling.rules.countries import COUNTRY
from perturblab.events.labelling.rules.phrases import phrase_start
from perturblab.events.labelling.rules.sentences import Candidate, Sentence

_HEAD = (
    "海军陆战队|陆战队|[海陆空]军(?![事械演])|火箭军|空天军|国防军|解放军|人民军|集团军|[美俄英法日韩印台菲澳以]军(?![事演方舰])|自卫队|警卫队|"
    "舰队|部队|军区|战区|司令部|打击群|战斗群|戒备群|[编支总联中大分]队|远征队|特遣队|航空兵|空降兵|兵团|军队|某部|军方|"
    r"(?:(?<=[兵某甲成击空弹战步地航降化\d一二三四五六七八九十])[旅师团营](?![长地区游行结体]))"
)
_UNIT = re.compile(rf"(?:{_HEAD})+")
# In 中蒙“草原伙伴-2026”陆军联训 the quotation names the exercise, not the unit.
_CODE_NAME = re.compile(r".*\d”")
_SPECIFIC = re.compile(
    rf"{COUNTRY}|第|..某|^[中美俄英法日韩印台菲澳以]|解放军|.军区|.战区|.舰队|(?<!^)(?<!两国|联合)(?<!^.)[海陆空]军|武警"
)
# What follows shows that the phrase only qualifies something else, or is the source of the news.
_NOT_A_PARTICIPANT = re.compile(
    "基地|机场|司令(?!部)|官员|发言人|新闻|[上中少][将校]|参谋|指挥官|副|研究|学院|报|部长|表示|称|宣布|人士|消息|辖区|责任区|某?训练"
)


def find_units(sentence: Sentence) -> Iterator[Candidate]:
    text = sentence.text
    for head in _UNIT.finditer(text):
        start = phrase_start(sentence, head.start())
        if code_name := _CODE_NAME.match(text, start, head.start()):
            start = code_name.end()
        if not _SPECIFIC.search(text[start : head.end()]):
            fit = 0.5 if head.start() - start > 3 else 0.25
        else:
            fit = 0.4 if _NOT_A_PARTICIPANT.match(text, head.end()) else 0.85
        yield sentence.span(start, head.end(), fit)
