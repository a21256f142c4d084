"""Near-duplicate texts, found in linear time by MinHash with banding (Broder 1997; Indyk and Motwani 1998).

Similarity is the Jaccard index of two texts' sets of 4-character shingles, ignoring spaces, punctuation, letter case
and character width. Hashing only proposes pairs, and each is then measured, so no pair below the threshold is returned.
What is found for a text depends only on the texts before it.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

THRESHOLD = 0.7

Hashes = NDArray[np.uint32]

_SHINGLE = 4
_BANDS = 48
_ESTIMATE_MARGIN = 0.25  # a pair whose signatures agree this much less than the threshold is not worth measuring
_MIX = np.uint64(0x9E3779B97F4A7C15)
_RINGS = np.array([[1], [0x85EBCA6B], [0xC2B2AE35], [0x27D4EB2F]], np.uint32)  # odd multipliers permute the hashes
_PROBES = np.linspace(0, 2**32, _BANDS, endpoint=False).astype(np.uint32)
_NOT_WORDS = re.compile(r"[\W_]+")


def similarity(first: str, second: str) -> float:
    return _jaccard(_shingles(first), _shingles(second))


def duplicate_groups(texts: Sequence[str], threshold: float = THRESHOLD) -> list[int]:
    """For each text, the index of the earliest text of its group. Appending texts changes no earlier answer."""
    groups: list[int] = []
    for index, earlier in enumerate(earlier_duplicates(texts, threshold)):
        groups.append(min((groups[other] for other in earlier), default=index))
    return groups


def earlier_duplicates(texts: Sequence[str], threshold: float = THRESHOLD) -> Iterator[list[int]]:
    """For each text, earlier texts that are at least `threshold` similar to it; of many copies, only some."""
    signatures = np.empty((len(texts), len(_RINGS), _BANDS), np.uint32)
    for index, text in enumerate(texts):
        signatures[index] = _signature(_shingles(text))
    shingles = lru_cache(maxsize=1024)(lambda index: _shingles(texts[index]))
    for index, mates in enumerate(_bucket_mates(signatures)):
        candidates = np.unique(mates[mates < index])
        agreement = (signatures[candidates] == signatures[index]).sum(axis=(1, 2)) / signatures[index].size
        likely = candidates[agreement >= threshold - _ESTIMATE_MARGIN].tolist()
        yield [other for other in likely if _jaccard(shingles(index), shingles(other)) >= threshold]


def _shingles(text: str) -> Hashes:
    """The sorted, distinct hashes of a text's shingles."""
    letters = unicodedata.normalize("NFKC", _NOT_WORDS.sub("", text) or text).lower().ljust(_SHINGLE)
    codes = np.frombuffer(letters.encode("utf-32-le", "surrogatepass"), np.uint32)
    hashes = np.sort(_hash_columns([codes[i : len(codes) - _SHINGLE + 1 + i] for i in range(_SHINGLE)]) >> 32)
    return hashes[np.append(True, hashes[1:] != hashes[:-1])].astype(np.uint32)


def _hash_columns(columns: Sequence[Hashes]) -> NDArray[np.uint64]:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes += column
        hashes *= _MIX
    hashes ^= hashes >> 32
    return hashes * _MIX


def _signature(shingles: Hashes) -> list[Hashes]:
    """On each ring of hashes, the first after each band's probe: one sort stands in for a permutation per band."""
    return [ring.take(ring.searchsorted(_PROBES), mode="wrap") for ring in np.sort(shingles * _RINGS)]


def _bucket_mates(signatures: Hashes) -> NDArray[np.int32]:
    """For each text and band, the first and the latest text before it in its bucket, or the text itself.

    Two a bucket keep the work linear even when thousands of texts share their boilerplate.
    """
    positions = np.arange(len(signatures))
    mates = np.empty((len(signatures), 2 * _BANDS), np.int32)
    for band in range(_BANDS):
        keys = _hash_columns(list(signatures[:, :, band].T))
        order = keys.argsort(kind="stable")
        first = keys[order].searchsorted(keys[order])
        mates[order, band] = order[first]
        mates[order, _BANDS + band] = order[np.maximum(first, positions - 1)]
    return mates


def _jaccard(first: Hashes, second: Hashes) -> float:
    shared = len(np.intersect1d(first, second, assume_unique=True))
    return shared / (len(first) + len(second) - shared)
