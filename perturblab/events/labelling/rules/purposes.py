"""目的: the clause after a word that announces an aim."""

import re
from collections.abc import Iterator

from perturblab.events.labelling.rules.sentences import Candidate, Sentence

_AIM = "提高|提升|加强|增强|检验|验证|测试|评估|确保|保障|保持|应对|增进|促进|深化|强化|锤炼|展示|演示|维护|改善|完善"
_CUES = [
    (re.compile("(?:旨在|意在|(?<!设计)目的就?(?:是为了|是|在于|为)|是为了)[：:]?"), 1.0),
    (re.compile("(?:目标|重点)将?是"), 0.65),
    (re.compile(rf"(?<![可得予加难所])以便?(?=进一步|{_AIM})|为了"), 0.7),
    (re.compile("(?<=，)(?=(?:进一步|重点)?(?:主要)?(?:检验|测试|提升|锤炼)(?!了))"), 0.55),
]
# An aim runs on over a comma only into another aim.
_CLAUSE = re.compile(
    rf"[^，；,;”]{{4,60}}(?:，(?:并|同时|以|进一步|有效|共同|为|包括|{_AIM})[^，；,;”]{{2,40}}){{0,2}}"
)


def find_purposes(sentence: Sentence) -> Iterator[Candidate]:
    for cue, fit in _CUES:
        for match in cue.finditer(sentence.text):
            if clause := _CLAUSE.match(sentence.text, match.end()):
                yield sentence.span(*clause.span(), fit)
