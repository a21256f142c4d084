"""Put first the texts that teach most: those with many doubtful labels, in wording that is common but not yet labelled.

Each sentence is weighed by the labels to be had from it. Its words and word pairs share that weight, and texts
are picked greedily for the most of Σ commonness(word) · log(1 + the word's weight in the texts labelled so far).
Repeats gain less and less, so the commonest kind of event does not crowd out the rest.
"""

import heapq
import re
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from perturblab.core.duplicates import earlier_duplicates
from perturblab.events.data.records import Event, Record, with_offsets

Marks = list[tuple[int, float]]
"""Offsets into a text, each with how much of a label is to be had there."""

_SENTENCE_END = re.compile(r"[。！？!?；;\n]+|\.\s+")
_WORDS = HashingVectorizer(
    token_pattern=r"[a-z0-9]+|\w", ngram_range=(1, 2), n_features=2**18, binary=True, norm=None, alternate_sign=False
)
_BACKGROUND = 0.01  # the weight of a sentence in which nothing is expected
_FEW_WORDS = 10  # a sentence of many more shares its weight out among them
_COST_DOUBLES_AT = 2000  # characters: long texts offer more, but take longer to label
_PICKED_GREEDILY = 2000  # the rest follow by their gain at that point


def doubts(events: Sequence[Event]) -> Marks:
    """A span at even odds counts as a whole label, and one that is sure either way as none."""
    spans = [(event.trigger_start, event.confidence) for event in events]
    spans += [(one.start, one.confidence) for event in events for one in event.arguments]
    return [(start, 4 * sure * (1 - sure)) for start, sure in spans if start is not None and sure is not None]


def teaching_order(texts: Sequence[str], marks: Sequence[Marks], labelled: Sequence[Record] = ()) -> list[int]:
    """Indices into `texts`, the one that teaches most first, and reprints last."""
    if not texts:
        return []
    everything = [*texts, *(record.text for record in labelled)]
    sentences, owners, weights = _sentences(everything, [*marks, *map(_labels, labelled)])
    words = csr_array(_WORDS.transform(sentences))
    is_open = owners < len(texts)
    weights[is_open] += _expected(words, weights, is_open)
    weights = (weights + _BACKGROUND) * _FEW_WORDS / (words.sum(axis=1) + _FEW_WORDS)
    by_text = csr_array((weights, (owners, np.arange(len(owners)))), shape=(len(everything), len(owners))) @ words
    offers = by_text[: len(texts)]
    costs = 1 + np.array([len(text) for text in texts]) / _COST_DOUBLES_AT
    order = _pick(offers, np.log1p(by_text.sum(axis=0)), by_text[len(texts) :].sum(axis=0), costs)
    twins = list(earlier_duplicates([*everything[len(texts) :], *(texts[index] for index in order)]))
    reprints = {index for index, earlier in zip(order, twins[len(labelled) :], strict=True) if earlier}
    return sorted(order, key=reprints.__contains__)


def _labels(record: Record) -> Marks:
    events = with_offsets(record).events
    starts = [*(event.trigger_start for event in events), *(one.start for event in events for one in event.arguments)]
    return [(start, 1.0) for start in starts if start is not None]


def _sentences(texts: Sequence[str], marks: Sequence[Marks]) -> tuple[list[str], NDArray[np.intp], NDArray[np.float64]]:
    """Every sentence, the index of its text, and the sum of its marks."""
    sentences, owners, weights = [], [], []
    for owner, (text, of_text) in enumerate(zip(texts, marks, strict=True)):
        starts = [0, *(match.end() for match in _SENTENCE_END.finditer(text.rstrip()[:-1]))]
        sums = [0.0] * len(starts)
        for offset, weight in of_text:
            sums[bisect_right(starts, offset) - 1] += weight
        sentences += [text[start:end] for start, end in zip(starts, [*starts[1:], len(text)], strict=True)]
        owners += [owner] * len(starts)
        weights += sums
    return sentences, np.array(owners), np.array(weights)


def _expected(words: csr_array, weights: NDArray[np.float64], is_open: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The labels that each open sentence's wording promises, going by the labelled ones or else by the drafts.

    This finds the texts in which the drafts miss everything, and tells them from those on another subject.
    """
    known = ~is_open if weights[~is_open].any() else is_open
    unit = normalize(words)
    return np.maximum(Ridge(solver="lsqr").fit(unit[known], weights[known]).predict(unit[is_open]), 0)


def _pick(
    offers: csr_array, commonness: NDArray[np.float64], covered: NDArray[np.float64], costs: NDArray[np.float64]
) -> list[int]:
    """Gains only fall, so a text that still leads once its gain is brought up to date is the best."""

    def row(index: int) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        part = slice(offers.indptr[index], offers.indptr[index + 1])
        return offers.indices[part], offers.data[part]

    def rank(index: int) -> tuple[float, int]:
        columns, offered = row(index)
        return -float(commonness[columns] @ np.log1p(offered / (1 + covered[columns])) / costs[index]), index

    waiting = sorted(map(rank, range(len(costs))))
    order: list[int] = []
    while waiting and len(order) < _PICKED_GREEDILY:
        current = rank(heapq.heappop(waiting)[1])
        if waiting and current > waiting[0]:
            heapq.heappush(waiting, current)
        else:
            order.append(current[1])
            columns, offered = row(current[1])
            covered[columns] += offered
    return order + sorted((index for _, index in waiting), key=rank)
