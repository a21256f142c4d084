"""The exercise head: the event head, told what the rules for exercises find and how many countries take part."""

import re
from itertools import combinations

from perturblab.events.countries import ABBREVIATIONS, ALLIANCES, CODES
from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.encoders.tokenizer import Tokens
from perturblab.events.labelling.rules import label_text
from perturblab.events.labelling.rules.labeller import JOINT, ROLES
from perturblab.events.labelling.rules.sentences import split_sentences
from perturblab.events.models.event_head import LAYOUT_BITS, EventHead
from perturblab.events.models.type_choice import Clues, sentence_of
from perturblab.events.models.windows import locate

_ROLES = [*(role.name for role in ROLES), "演习名称"]
_SIDES = CODES | ALLIANCES | {"解放军": "CHN", "战区": "CHN", "自卫队": "JPN"}
_SIDE = re.compile(f'(?<!驻)(?:{"|".join(map(re.escape, sorted(_SIDES, key=len, reverse=True)))})(?![”"]?号|洋)')
_SHORT = "[中美俄日韩英法印巴澳菲越泰台]"
_SHORT_SIDES = re.compile(rf"(?<![\d本今昨次当习])(?:{_SHORT}{{2,4}}|{_SHORT}(?=[海陆空]?军|方))")
_TOGETHER = re.compile(r"多国|[两三四五\d]个?国|[双多三]边|双方|两军|盟军|联演|联合军演|[与同和][^，]{2,30}联合")
_CROWD = 6
_WEIGHTS = {"国家": 1.0, "部队": 1.0, "装备": 0.6}


class ExerciseHead(EventHead):
    def hints(self, text: str, tokens: Tokens) -> list[int]:
        """Three bits for each kind of match: whether the token is in one, begins it, and ends it."""
        hints = super().hints(text, tokens)

        def mark(kind: int, start: int | None, words: str) -> None:
            if span := locate(tokens, start or 0, len(words)):
                for place in range(span.first, span.last + 1):
                    hints[place] |= (1 | 2 * (place == span.first) | 4 * (place == span.last)) << LAYOUT_BITS + 3 * kind

        for event in label_text(text):
            mark(event.type == JOINT, event.trigger_start, event.trigger)
            for argument in event.arguments:
                mark(2 + _ROLES.index(argument.role), argument.start, argument.text)
        for sentence in split_sentences(text):
            for kind, role in enumerate(ROLES, 2 + len(_ROLES)):
                for candidate in role.find(sentence):
                    mark(kind, candidate.start, candidate.text)
        return hints

    def strays(self, record: Record) -> list[Argument]:
        return [*super().strays(record), *(one for event in label_text(record.text) for one in event.arguments)]

    def clues(self, text: str, event: Event) -> Clues:
        """Arguments in the trigger's sentence count most: those further off may belong to another exercise."""
        clues, sentence = super().clues(text, event), sentence_of(text, event)
        near = [argument for argument in event.arguments if argument.start in sentence]
        for reach, arguments, scale in (("near", near, 2.0), ("any", event.arguments, 0.7)):
            sides: dict[str, float] = {}
            for argument in sorted(arguments, key=lambda argument: _WEIGHTS.get(argument.role, 0)):
                sides |= dict.fromkeys(_sides(argument), _WEIGHTS.get(argument.role, 0))
            surest = sorted(sides.values(), reverse=True)[:3]
            clues |= {f"{reach} side {rank}": scale * weight for rank, weight in enumerate(surest)}
            clues[f"{reach} alliance"] = 2.0 * any(sides.get(code) for code in ALLIANCES.values())
        named = {side for one in event.arguments if _WEIGHTS.get(one.role) == 1 for side in _sides(one)}
        return clues | _pairs("argument", named, 1.0) | _text_clues(text, event.trigger_start or 0, sentence)


def _text_clues(text: str, place: int, sentence: range) -> Clues:
    """The countries that the text names at each distance from the trigger, whatever the model took for arguments."""
    clause = max(sentence.start, *(text.rfind(mark, sentence.start, place) + 1 for mark in "，；"))
    reaches = {
        "text": (0, 1500, 0.5),
        "after": (sentence.start, place + 150, 0.7),
        "sentence": (sentence.start, sentence.stop, 1.0),
        "before": (sentence.start, place + 2, 1.0),
        "clause": (clause, place + 2, 1.0),
    }
    clues: Clues = {}
    for reach, (start, end, weight) in reaches.items():
        words = text[start:end]
        sides = {_SIDES[name] for name in _SIDE.findall(words)}
        sides |= {ABBREVIATIONS[short] for run in _SHORT_SIDES.findall(words) for short in run}
        signs = {f"{min(len(sides), 4)} sides": True, "allied": not sides.isdisjoint(ALLIANCES.values())}
        signs |= {"together": bool(_TOGETHER.search(words)), "joint": "联合" in words}
        clues |= {f"{reach} is {sign}": weight for sign, holds in signs.items() if holds}
        clues |= {f"{reach} names {side}": 0.4 * weight for side in sorted(sides)} | _pairs("text", sides, weight)
    return clues


def _pairs(kind: str, sides: set[str], weight: float) -> Clues:
    """Some countries exercise together, and others only watch each other."""
    return {f"{kind} pair {pair}": weight for pair in combinations(sorted(sides), 2) if len(sides) < _CROWD}


def _sides(argument: Argument) -> list[str]:
    if named := [_SIDES[name] for name in _SIDE.findall(argument.text)]:
        return named
    is_short = len(argument.text) == 1 or re.match(".(?:[海陆空]?军|方)", argument.text)
    return [ABBREVIATIONS[argument.text[0]]] if is_short and argument.text[0] in ABBREVIATIONS else []
