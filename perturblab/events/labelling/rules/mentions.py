"""Triggers, and how surely each refers to one specific exercise rather than to exercises in general."""

import re
from collections.abc import Iterator

from perturblab.events.labelling.rules.dates import DATE
from perturblab.events.labelling.rules.sentences import Candidate, Sentence

HOLD = "举行|举办|进行|开展|展开|组织|实施|启动|开始|参加"

_LEAD = 120  # characters; news puts its subject first
_TRIGGER = re.compile(
    "(?:演习|军演(?![习练训])|演练|联演|联训|训练)(?!场|基地|中心|弹|模拟|设备|系统|舰|伤|大纲|计划|机制|成绩|水平)"
)
_HELD = re.compile(f"{HOLD}|参与|完成|拉开")
_UNDER_WAY = re.compile(f".{{0,20}}(?:{HOLD}|开幕|闭幕|结束|拉开|打响|落下)")
_THIS_ONE = re.compile("(?:(?:此次|这次|本次|这场|一场)[^的]{0,16}|该次?(?:联合|军事)?)$")
_DURING = re.compile("中|期间|过程中|时|的一部分")
_GENERAL = re.compile(
    "多次|多场|一系列|各[类种项]|常态|经常|定期|近年来|[要应]|坚持|持续|深化|不断|加强|大抓|日常|平时|无论|如果|可能"
)
_LISTED = re.compile("、|等|联训|演[训练]|[和与]")
_ANY_MENTION = re.compile(
    "演习|军演|演练|联演|联训|演训|操演|兵棋推演|(?:联合|协同|对抗|实战化|实弹|远海|[此这本]次|一场).{0,12}训练"
)


def mentions_exercise(text: str) -> bool:
    """Whether the text is worth labelling: a cheap test that misses few exercises and lets general talk through."""
    return bool(_ANY_MENTION.search(text))


def find_mentions(sentence: Sentence) -> Iterator[Candidate]:
    dated = bool(re.search(DATE, sentence.text))
    for match in _TRIGGER.finditer(sentence.text):
        before, after = sentence.clause_before(match.start()), sentence.clause_after(match.end())
        if match[0] == "训练" and after.startswith(("演习", "演练")):
            continue
        fit = {"训练": 0.1, "演练": 0.25}.get(match[0], 0.4)
        fit += 0.25 * bool(_HELD.search(before) or _UNDER_WAY.match(after))
        fit += 0.35 * bool(_THIS_ONE.search(before))
        fit += 0.1 * bool(_DURING.match(after))
        fit += 0.1 * dated
        fit += 0.2 * bool(re.search("联合.{0,4}$", before) or "”" in before[-10:])
        fit -= 0.3 * bool(_GENERAL.search(before))
        fit -= 0.2 * bool(_LISTED.match(after) or before.endswith(("、", "联演", "联战")))
        fit += 0.1 * (sentence.start < _LEAD)
        yield sentence.span(*match.span(), round(min(max(fit, 0.0), 1.0), 2))
