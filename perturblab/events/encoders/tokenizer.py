"""Tokens with offsets into the untouched text."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import tokenizers
from tokenizers import models, normalizers, pre_tokenizers

_CHINESE_WORD = re.compile(r"[\u4e00-\u9fff]{2,}")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class Tokens(NamedTuple):
    ids: list[int]
    offsets: list[tuple[int, int]]
    """Each token's start and end in the text, as Python string indices."""


class Tokenizer(ABC):
    first: int
    last: int
    """The ids of the special tokens that enclose an input, such as [CLS] and [SEP]."""

    def __call__(self, text: str) -> Tokens:
        """Offsets are in order and never empty. No text can spell a special token."""
        return self._encode(_SURROGATE.sub("\ufffd", text))

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _encode(self, text: str) -> Tokens: ...


class FastTokenizer(Tokenizer):
    """A checkpoint's own, except that each Chinese character is a token, so that a span can end at any."""

    def __init__(self, definition: str, first: int, last: int) -> None:
        self.definition, self.first, self.last = definition, first, last
        try:
            self._pieces = tokenizers.Tokenizer.from_str(definition)
        except Exception as error:  # the library raises nothing narrower
            raise ValueError(error) from None
        self._pieces.no_truncation()
        self._pieces.no_padding()
        self._pieces.encode_special_tokens = True
        apart = pre_tokenizers.Split(tokenizers.Regex(r"[\p{Han}\x{3001}-\x{303f}]"), "isolated")
        own = self._pieces.pre_tokenizer
        # Bytes no longer show their script; any other pre-tokenizer would mark each character as a new word.
        steps = [apart, own] if "ByteLevel" in repr(own) else [own, apart]
        self._pieces.pre_tokenizer = pre_tokenizers.Sequence([step for step in steps if step is not None])

    def __len__(self) -> int:
        return self._pieces.get_vocab_size()

    def _encode(self, text: str) -> Tokens:
        encoding = self._pieces.encode(text, add_special_tokens=False)
        tokens = Tokens([], [])
        for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            if word := text[start:end].strip():
                start = text.index(word, start)
                tokens.ids.append(self._unknown if token in (self.first, self.last) else token)
                tokens.offsets.append((start, start + len(word)))
        return tokens

    @cached_property
    def _unknown(self) -> int:
        """SentencePiece holds its special tokens as ordinary pieces, which a text can spell."""
        return self._pieces.encode("\ue000", add_special_tokens=False).ids[-1]


class WordPieces(Tokenizer):
    """A vocabulary without capitals reads lower case; one with Chinese words reads words, as RoFormer's does."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        self.vocabulary = list(vocabulary)
        self._ids = {token: index for index, token in enumerate(vocabulary)}
        if not self._ids.keys() >= {"[UNK]", "[CLS]", "[SEP]"}:
            raise ValueError("the vocabulary lacks [UNK], [CLS] or [SEP]")
        self.first, self.last = self._ids["[CLS]"], self._ids["[SEP]"]
        self._reads_words = any(map(_CHINESE_WORD.fullmatch, vocabulary))
        self._pieces = tokenizers.Tokenizer(models.WordPiece(self._ids, unk_token="[UNK]"))
        self._pieces.normalizer = normalizers.BertNormalizer(lowercase="A" not in self._ids)
        # Symbols stand alone, or an unknown emoji would turn the word that it touches into one unknown token.
        symbols = pre_tokenizers.Split(tokenizers.Regex(r"\p{So}"), "isolated")
        self._pieces.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), symbols])

    def __len__(self) -> int:
        return len(self.vocabulary)

    def _encode(self, text: str) -> Tokens:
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
