"""Turn users' labels into a model's class indices, and catch labels that are not that model's."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

_WORDNET_ID = re.compile(r"n\d{8}(?![0-9a-z])")
_INDEX = re.compile(r"(\d{1,9})(\.0+)?")
_NEAR_ZERO = 0.05


class ClassNames:
    """Looks a label up among a model's class names, then as a WordNet id, then as an index."""

    def __init__(self, classes: Sequence[Sequence[str]], count: int) -> None:
        self._count = count
        ranks: dict[str, dict[int, int]] = defaultdict(dict)
        for index, names in enumerate(classes):
            for rank, name in enumerate(names):
                ranks[_plain(name)].setdefault(index, rank)
        # A name belongs to the class that lists it first: "cock" is its own class before it is anyone's synonym.
        self._indices = {
            name: [index for index, rank in found.items() if rank == min(found.values())]
            for name, found in ranks.items()
        }

    def index(self, label: str) -> int:
        """Raises ValueError, naming the likely cause, for a label that is not one class of the model."""
        name = _plain(label)
        wordnet_id = _WORDNET_ID.match(name)
        found = self._indices.get(name) or self._indices.get(wordnet_id[0] if wordnet_id else "", [])
        if len(found) == 1:
            return found[0]
        if found:
            raise ValueError(f"{label!r} names classes {found[0]} and {found[1]}; use the index or the WordNet id")
        if not (number := _INDEX.fullmatch(name)):
            hint = "" if self._indices else ", which has no class names: list them as its `classes`"
            raise ValueError(f"{label!r} is not a class of the model{hint}")
        if (index := int(number[1])) >= self._count:
            hint = "; the labels seem to count from 1, so subtract 1" if index == self._count else ""
            raise ValueError(f"label {index} is outside the model's classes, 0 to {self._count - 1}{hint}")
        return index


def mismatch(labels: np.ndarray, predictions: np.ndarray) -> str | None:
    """Why the labels cannot be this model's, or None if they can."""
    accuracy = np.mean(labels == predictions)
    finding = f"the model gets only {np.sum(labels == predictions)} of {len(labels)} images right"
    for shift, cause in ((1, "count from 1: subtract 1"), (-1, "are one too low, as if a background class came first")):
        if (shifted := np.mean(labels - shift == predictions)) > max(0.3, 3 * accuracy):
            return f"{finding}, but {shifted:.0%} with every label moved by one. The labels {cause}"
    if (renumbered := _renumbered_accuracy(labels, predictions)) > max(0.7, 2 * accuracy):
        return f"{finding}, but {renumbered:.0%} with the classes renumbered. The labels follow another class order"
    if accuracy < _NEAR_ZERO:
        return (
            f"{finding}. The labels probably follow another class order (such as alphabetical, or ILSVRC2012_ID): "
            "use names or WordNet ids. Otherwise check the model's weights, mean and std"
        )
    return None


def _renumbered_accuracy(labels: np.ndarray, predictions: np.ndarray) -> float:
    """The accuracy under the best one-to-one renumbering; 0 where classes have too few images to tell."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = (np.unique(values, return_inverse=True)[1] for values in (labels, predictions))
    if not rows.max() or len(labels) < 4 * (rows.max() + 1):
        return 0.0
    confusion = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(confusion, (rows, columns), 1)
    return confusion[linear_sum_assignment(confusion, maximize=True)].sum() / len(labels)


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
