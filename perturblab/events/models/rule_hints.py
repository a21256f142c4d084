"""What the rules for exercises find in a text, as bits for each token."""

from bisect import bisect_left, bisect_right
from operator import itemgetter

from perturblab.events.encoders.tokenizer import Tokens
from perturblab.events.labelling.rules import label_text
from perturblab.events.labelling.rules.labeller import JOINT, ROLES
from perturblab.events.labelling.rules.sentences import split_sentences

_KINDS = [*(role.name for role in ROLES), "演习名称"]


def rule_hints(text: str, tokens: Tokens) -> list[int]:
    hints = [0] * len(tokens.ids)

    def mark(kind: int, start: int, words: str) -> None:
        first = bisect_right(tokens.offsets, start, key=itemgetter(1))
        last = bisect_left(tokens.offsets, start + len(words), key=itemgetter(0)) - 1
        for place in range(first, last + 1):
            hints[place] |= (1 | 2 * (place == first) | 4 * (place == last)) << 3 * kind

    for event in label_text(text):
        mark(event.type == JOINT, event.trigger_start or 0, event.trigger)
        for argument in event.arguments:
            mark(2 + _KINDS.index(argument.role), argument.start or 0, argument.text)
    for sentence in split_sentences(text):
        for kind, role in enumerate(ROLES):
            for span in role.find(sentence):
                mark(10 + kind, span.start, span.text)
    return hints
