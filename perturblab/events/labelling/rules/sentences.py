"""Sentences, and the spans that rules find in them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import rjieba

# Every rule reads one sentence at a time, so this cap is what keeps the time linear in the length of a text.
_SENTENCE = re.compile(r"[^。！？!?\n]{1,400}")
# Chinese has no spaces between words, so these separate paragraphs or captions in text that has lost its line breaks.
_LOST_BREAK = re.compile(r"(?<=[一-鿿”）])(?<![\d\s][年月日])\s{1,8}(?=[一-鿿“■])")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True)
class Candidate:
    """A piece of the whole text, and how well its form and its neighbours fit the role (0..1)."""

    start: int
    text: str
    fit: float

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass(frozen=True)
class Word:
    start: int
    text: str
    tag: str


@dataclass(frozen=True)
class Sentence:
    """`start` is an offset into the whole text; the methods take offsets into the sentence."""

    start: int
    text: str

    @cached_property
    def words(self) -> list[Word]:
        """The words, with jieba's part-of-speech tags."""
        words, start = [], 0
        for text, tag in rjieba.tag(_SURROGATE.sub(" ", self.text)):
            words.append(Word(start, text, tag))
            start += len(text)
        return words

    def span(self, start: int, end: int, fit: float) -> Candidate:
        """Trimmed of whitespace; a blank span fits no role."""
        text = self.text[start:end].lstrip()
        return Candidate(self.start + end - len(text), text.rstrip(), fit if text else 0.0)

    def clause_before(self, position: int) -> str:
        return re.split("[，；：,;]", self.text[max(0, position - 60) : position])[-1]

    def clause_after(self, position: int) -> str:
        return re.split("[，；：,;]", self.text[position : position + 60])[0]


def split_sentences(text: str) -> Iterator[Sentence]:
    for match in _SENTENCE.finditer(_LOST_BREAK.sub(lambda gap: "\n" * len(gap[0]), text)):
        if not match[0].isspace():
            yield Sentence(match.start(), match[0])
