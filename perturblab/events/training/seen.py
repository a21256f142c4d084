"""Which texts a model has learnt from, as hashes of their clauses, so that a test can leave them out."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from perturblab.core.errors import InputError
from perturblab.events.models.storage import SEEN

SHARED = 0.3
"""A text counts as seen when this share of its clauses was, weighed by length."""

_CLAUSE = re.compile(r"\w{8,}")


@dataclass(frozen=True)
class Seen:
    """The clauses of the model's `own` data set, and those `inherited` from the models that it started from."""

    own: frozenset[int] = frozenset()
    inherited: frozenset[int] = frozenset()

    @classmethod
    def read(cls, folder: Path) -> "Seen":
        try:
            return cls(**{name: frozenset(hashes.tolist()) for name, hashes in load_file(folder / SEEN).items()})
        except (OSError, SafetensorError):
            raise InputError(
                "cannot be read, so the texts that the model has seen are unknown", folder / SEEN
            ) from None

    @classmethod
    def of_models(cls, *folders: Path | None) -> "Seen":
        """All that these models have seen."""
        models = [cls.read(folder) for folder in folders if folder]
        return cls(frozenset().union(*(model.own | model.inherited for model in models)))

    def write(self, folder: Path) -> None:
        save_file({name: np.array(sorted(hashes), np.int64) for name, hashes in vars(self).items()}, folder / SEEN)

    def continued(self, texts: Iterable[str]) -> "Seen":
        """What a model will have seen that starts from this one and learns from the texts."""
        return Seen(frozenset(key for text in texts for key in _clauses(text)), self.own | self.inherited)

    def inherits(self, text: str) -> bool:
        clauses = _clauses(text)
        return sum(size for key, size in clauses.items() if key in self.inherited) > SHARED * sum(clauses.values())


def _clauses(text: str) -> dict[int, int]:
    """The length of each clause, by hash. Case, width and spaces make no difference."""
    plain = "".join(unicodedata.normalize("NFKC", text).lower().split())
    return {
        int.from_bytes(hashlib.blake2b(clause.encode(), digest_size=8).digest(), signed=True): len(clause)
        for clause in _CLAUSE.findall(plain) or [plain]
    }
