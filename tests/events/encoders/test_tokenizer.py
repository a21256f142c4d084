from itertools import pairwise

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from perturblab.events.encoders.tokenizer import WordPieces
from tests.events.tiny import VOCABULARY

WORDS = [*VOCABULARY, "非常", "海军", "演习", "今天"]
TOKENIZERS = [WordPieces(VOCABULARY), WordPieces(WORDS)]


def pieces(tokenizer, text):
    ids, offsets = tokenizer(text)
    return [(tokenizer.vocabulary[index], text[start:end]) for index, (start, end) in zip(ids, offsets, strict=True)]


def test_offsets_survive_awkward_characters():
    assert pieces(TOKENIZERS[0], " 海\u3000军F-16\r\n😀ab𠮷Ａ\u200b\ud83dé") == [
        *[("海", "海"), ("军", "军"), ("f", "F"), ("-", "-"), ("1", "1"), ("##6", "6"), ("[UNK]", "😀")],
        *[("a", "a"), ("##b", "b"), ("[UNK]", "𠮷"), ("[UNK]", "Ａ\u200b\ud83dé")],
    ]


def test_a_text_cannot_spell_a_special_token():
    assert TOKENIZERS[0].last not in TOKENIZERS[0]("海[SEP]军").ids


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
@given(
    st.lists(st.sampled_from(["海军", "非常", " ", "İ", "ß", "👨‍👩‍👧", "한", "ab", "\0"]) | st.text(max_size=3)).map(
        "".join
    )
)
def test_offsets_are_ordered_and_cover_every_chinese_character(tokenizer, text):
    offsets = tokenizer(text).offsets
    assert all(0 <= start < end <= len(text) for start, end in offsets)
    assert all(one[0] <= other[0] and one[1] <= other[1] for one, other in pairwise(offsets))
    covered = {place for start, end in offsets for place in range(start, end)}
    assert all(place in covered for place, character in enumerate(text) if "一" <= character <= "龥")


def test_word_vocabularies_give_the_words_of_roformers_own_tokenizer():
    theirs = transformers.RoFormerTokenizer(vocab={token: index for index, token in enumerate(WORDS)})
    text = "今天 天气非常好。岚国海军在北港演习，F-16"
    assert [token for token, _ in pieces(TOKENIZERS[1], text)] == theirs.tokenize(text)
    assert ("非常", "非常") in pieces(TOKENIZERS[1], "😀 " + text)
