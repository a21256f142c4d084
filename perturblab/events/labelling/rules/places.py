"""地点: what stands between 在 and a verb of holding, and phrases that end in a kind of place."""

import re
from collections.abc import Iterator

from perturblab.events.labelling.rules.countries import COUNTRY
from perturblab.events.labelling.rules.dates import DATE
from perturblab.events.labelling.rules.mentions import HOLD
from perturblab.events.labelling.rules.phrases import phrase_start
from perturblab.events.labelling.rules.sentences import Candidate, Sentence

_HEAD = (
    "海空域|[海水空地]域|地区|海峡|半岛|群岛|海岸|沿海|沿岸|外海|近海|公海|基地|靶场|[训演][练习训]场|试验场|发射场|训练中心|"
    "机场|沙漠|高原|草原|戈壁|山区|边境|境内|上空|附近|周边|一带|[东西南北中]部(?![军战])|[州省市县岛港湾湖河洋]|海(?![上陆空岸外里拔]|军[^事])"
)
_PLACE = re.compile(rf"(?:{_HEAD})+")
_ENDS_AS_PLACE = re.compile(rf"(?:{_HEAD}|{COUNTRY}|[山岭谷区堡场心地口角滩岸站])$")
_VENUE = re.compile(
    rf"(?<![旨意正现存所])在(?:位于)?(?P<place>[^，；：,;在]{{2,36}}?)[上内]?(?:按计划|成功|正式|联合|共同|同时)?"
    rf"(?:{HOLD}|开幕|闭幕|结束|完成|拉开|打响|[与同](?=[^，]{{2,20}}(?:{HOLD})))"
)
_NOT_A_PLACE = re.compile(rf"{DATE}|演习|军演|演练|之[前后]|[中下后前时间军队]$")
_LEADS_TO_PLACE = re.compile("(?:(?<![旨意正现存])在|位于|赴|利用|抵达|到达|进入|前往|部署到|地点为)$")
# 黑海和里海 are two places, but 韩国和新加坡附近海域 is one.
_LIST_ITEM = re.compile("(?![、和及]|以及).+?(?:(?=、|以及)|(?<=[海域区洋湾岛场地省州市])(?=[和及])|$)")
_TRAINING_AREAS = ("海域", "空域", "水域", "靶场")
_VAGUE = re.compile(
    "(?:该|这|此|指定|预定|陌生|目标|任务|相关|其他)?(?:海空域|[海水空地]域|地区|基地|附近|周边|上空|.部|.)"
)


def find_places(sentence: Sentence) -> Iterator[Candidate]:
    text = sentence.text
    for venue in _VENUE.finditer(text):
        place = venue["place"]
        if _NOT_A_PLACE.search(place) or _VAGUE.fullmatch(place):
            continue
        if _ENDS_AS_PLACE.search(place) or _holds_name(sentence, venue):
            for part in _LIST_ITEM.finditer(text, *venue.span("place")):
                yield sentence.span(*part.span(), 1.0)
    for head in _PLACE.finditer(text):
        start = phrase_start(sentence, head.start())
        if text.endswith("的", 0, start) and _ENDS_AS_PLACE.search(sentence.clause_before(start - 1)):
            start = phrase_start(sentence, start - 2)  # 犹他州的希尔空军基地
        if _ends_word(sentence, head.end()) and not _VAGUE.fullmatch(text, start, head.end()):
            led = _LEADS_TO_PLACE.search(sentence.clause_before(start))
            yield sentence.span(
                start, head.end(), 0.7 if led else 0.6 if text[head.end() - 2 : head.end()] in _TRAINING_AREAS else 0.35
            )


def _holds_name(sentence: Sentence, venue: re.Match[str]) -> bool:
    start, end = venue.span("place")
    return end - start < 12 and any(
        w.tag in ("ns", "nr", "nrt", "nz") for w in sentence.words if start <= w.start < end
    )


def _ends_word(sentence: Sentence, end: int) -> bool:
    return end == len(sentence.text) or any(word.start == end for word in sentence.words)
