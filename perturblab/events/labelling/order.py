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
from scipy.sparse import csr_array, vstack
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
_EXAMPLES, _BATCH = 2000, 500  # texts; these bound the memory that sentences take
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
    known = [(record.text, _labels(record)) for record in labelled]
    pool = list(zip(texts, marks, strict=True))
    examples = known if any(labels for _, labels in known) else pool
    words, _, weights = _sentences(examples[:: 1 + len(examples) // _EXAMPLES])
    promise = Ridge(solver="lsqr").fit(normalize(words), weights)
    offers = vstack([_offers(pool[start : start + _BATCH], promise) for start in range(0, len(pool), _BATCH)], "csr")
    covered = _offers(known).sum(axis=0) if known else np.zeros(offers.shape[1])
    costs = 1 + np.array([len(text) for text in texts]) / _COST_DOUBLES_AT
    order = _pick(offers, np.log1p(offers.sum(axis=0) + covered), covered, costs)
    twins = list(earlier_duplicates([*(record.text for record in labelled), *(texts[index] for index in order)]))
    reprints = {index for index, earlier in zip(order, twins[len(labelled) :], strict=True) if earlier}
    return sorted(order, key=reprints.__contains__)


def _labels(record: Record) -> Marks:
    events = with_offsets(record).events
    starts = [*(event.trigger_start for event in events), *(one.start for event in events for one in event.arguments)]
    return [(start, 1.0) for start in starts if start is not None]


def _sentences(texts: Sequence[tuple[str, Marks]]) -> tuple[csr_array, list[int], NDArray[np.float64]]:
    """Every sentence's words, the index of its text, and the sum of its marks."""
    sentences, owners, weights = [], [], []
    for owner, (text, marks) in enumerate(texts):
        starts = [0, *(match.end() for match in _SENTENCE_END.finditer(text.rstrip()[:-1]))]
        sums = [0.0] * len(starts)
        for offset, weight in marks:
            sums[bisect_right(starts, offset) - 1] += weight
        sentences += [text[start:end] for start, end in zip(starts, [*starts[1:], len(text)], strict=True)]
        owners += [owner] * len(starts)
        weights += sums
    return csr_array(_WORDS.transform(sentences)), owners, np.array(weights)


def _offers(texts: Sequence[tuple[str, Marks]], promise: Ridge | None = None) -> csr_array:
    """The weight of each word in each text.

    `promise` adds the labels that a sentence's wording leads one to expect. That finds the texts in which the drafts
    miss everything, and tells them from those on another subject.
    """
    words, owners, weights = _sentences(texts)
    if promise is not None:
        weights += np.maximum(promise.predict(normalize(words)), 0)
    weights = (weights + _BACKGROUND) * _FEW_WORDS / (words.sum(axis=1) + _FEW_WORDS)
    places = np.array([owners, range(len(owners))], np.int32)
    return csr_array((weights, tuple(places)), shape=(len(texts), len(owners))) @ words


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
