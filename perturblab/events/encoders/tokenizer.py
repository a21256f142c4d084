"""WordPiece with offsets into the untouched text. The vocabulary alone decides its behaviour, so saving is exact."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import tokenizers
from tokenizers import models, normalizers, pre_tokenizers

SPECIAL_TOKENS = ("[UNK]", "[CLS]", "[SEP]")

_CHINESE_WORD = re.compile(r"[\u4e00-\u9fff]{2,}")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class Tokens(NamedTuple):
    ids: list[int]
    offsets: list[tuple[int, int]]
    """Each token's start and end in the text, as Python string indices."""


class Tokenizer:
    """A vocabulary without capitals reads lower case; one with Chinese words reads words, as RoFormer's does."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        self.vocabulary = list(vocabulary)
        self._ids = {token: index for index, token in enumerate(vocabulary)}
        self.first, self.last = self._ids["[CLS]"], self._ids["[SEP]"]
        self._reads_words = any(map(_CHINESE_WORD.fullmatch, vocabulary))
        self._pieces = tokenizers.Tokenizer(models.WordPiece(self._ids, unk_token="[UNK]"))
        self._pieces.normalizer = normalizers.BertNormalizer(lowercase="A" not in self._ids)
        # Symbols stand alone, or an unknown emoji would turn the word that it touches into one unknown token.
        symbols = pre_tokenizers.Split(tokenizers.Regex(r"\p{So}"), "isolated")
        self._pieces.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), symbols])

    def __call__(self, text: str) -> Tokens:
        text = _SURROGATE.sub("\ufffd", text)
        encoding = self._pieces.encode(text)
        tokens = Tokens(encoding.ids, encoding.offsets)
        return self._join_words(text, tokens) if self._reads_words else tokens

    def _join_words(self, text: str, pieces: Tokens) -> Tokens:
        import rjieba  # loads a dictionary, which character vocabularies do not need

        firsts = {start: index for index, (start, _) in enumerate(pieces.offsets)}
        lasts = {end: index for index, (_, end) in enumerate(pieces.offsets)}
        ids, offsets, done = [], [], 0
        for word, start, end in rjieba.tokenize(text, hmm=False):
            word = word.lower()
            if not word.isascii() and word in self._ids and start in firsts and end in lasts:
                ids += [*pieces.ids[done : firsts[start]], self._ids[word]]
                offsets += [*pieces.offsets[done : firsts[start]], (start, end)]
                done = lasts[end] + 1
        return Tokens(ids + pieces.ids[done:], offsets + pieces.offsets[done:])
