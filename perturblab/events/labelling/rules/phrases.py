"""Chinese noun phrases end in their head: given a head such as 驱逐舰, find where the phrase begins."""

import re
from bisect import bisect_left

from perturblab.events.labelling.rules.sentences import Sentence, Word

_MAX_LENGTH = 28
NUMBER = r"[\d一二两三四五六七八九十百千万几数多余]"

_STOP_TAGS = {"p", "c", "u", "uj", "ul", "uz", "ug", "ud", "uv", "r", "d", "t", "y", "e", "v", "ad", "i"}
# Tagged as verbs or adverbs, but modifiers in a military name.
_MODIFIERS = re.compile(
    "联合|合成|攻击|打击|突击|登陆|巡逻|巡航|补给|运输|侦察|预警|指挥|支援|保障|作战|战斗|远征|特遣|防御|防空|扫雷|搜救|救援|"
    "救生|加油|武装|机动|快速|自行|装甲|空降|飞行|训练|试验|制导|隐身|隐形|监视|反|潜射|空射|拦截|护卫|警卫|守备|"
    "应急|防卫|驻|某|无人|综合|装填|输送|干扰|救护|抢修|破冰|布雷|远洋|前哨|航行|防化|边防|补|岸|游|诸|步|射|战|舰|机|炮|弹"
)
# Tagged as nouns, but never inside a name.
_STOP_WORDS = re.compile(
    "包括|参演|参训|部署|装备|组织|利用|使用|出动|派遣|报道|记者|消息|官兵|士兵|人员|官员|发言人|期间|时间|届时|代号|此次|这次|本次|"
    "演习|军演|演练|联演|联训|计划|协同|配合|模拟|假想|敌|目标|各型|各类|各种|多种|大量|部分|其他|所有|双方|[中美俄日韩英法印]方|"
    "测试|探测|引导|位于|来自|现场|过程|方面|能力|任务|系列|年度|大规模|一起|一同|共同|分别|正式|成功|主要|首次|相关|例行|表示|随着|"
    "之[前后]|检验|研制|设计|参观|领导|调整|对付|对抗|升级|上述|典型|国家|盟国|多国|多型|新一轮|问题|境外|敌方|搭载|携带|驾驶"
)
_COUNT = re.compile(
    rf"(?:{NUMBER}+ ?|[该这那此每各首])[多余]?[艘架辆枚门套台具名支个种批次场项座条位家][多余]?|\d+[年月日]"
)
_JOINER = re.compile(r"[-－/.·•・“”\w]+")


def phrase_start(sentence: Sentence, head: int) -> int:
    """Walk left from `head` over modifiers, up to a function word, a verb, a count or punctuation."""
    text, words = sentence.text, sentence.words
    floor = max(0, head - _MAX_LENGTH)
    floor = max([floor, *(count.end() for count in _COUNT.finditer(text, floor, head))])
    start, quoted = head, False
    for index in reversed(range(bisect_left(words, head, key=lambda word: word.start))):
        word = words[index]
        if word.start + len(word.text) <= floor:
            break
        quoted = word.text == "”" or quoted
        if word.text == "“" and not quoted:
            break
        if not (quoted or word.start + len(word.text) > head or _is_modifier(word, text)):
            break
        quoted = quoted and word.text != "“"
        start = max(word.start, floor)
    return head - len(text[start:head].lstrip(" -－/.·•・"))


def _is_modifier(word: Word, text: str) -> bool:
    end = word.start + len(word.text)
    if word.text == " ":
        return bool(re.fullmatch(r"[A-Za-z\d] \w|\w [A-Za-z\d]", text[word.start - 1 : end + 1]))
    if not _JOINER.fullmatch(word.text) or _STOP_WORDS.fullmatch(word.text):
        return False
    if word.text in ("中", "上", "内", "后", "前", "时", "下", "等"):
        return False
    if word.tag not in _STOP_TAGS or _MODIFIERS.match(word.text):
        return True
    # Any word can be a ship's or a weapon's name: 挑战号, 捕食-2.
    return len(word.text) > 1 and bool(re.match(r"[号级型]|[-－][\dA-Z]", text[end : end + 2]))
