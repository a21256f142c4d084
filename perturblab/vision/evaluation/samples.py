"""The images of a benchmark: which clean ones fit a detector and which test it, and what is made from those."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
from torch import Tensor

from perturblab.core.console import progress
from perturblab.core.results import Basis
from perturblab.settings.detect import SampleSizes
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.data.pair_set import PairSet
from perturblab.vision.detectors.cache import pixel_digests
from perturblab.vision.detectors.calibration import FOLDS, folds_of
from perturblab.vision.evaluation.edits import EDITS, edit_images
from perturblab.vision.models.classifier import Classifier

logger = logging.getLogger(__name__)

_USUAL_SUCCESS = 0.9


@dataclass(frozen=True)
class Sample:
    """Images with their source files, photos and true labels. Iterating reads their pixels, a batch at a time."""

    model: Classifier
    kind: Literal["clean", "adversarial", "noise", "edit"]
    name: str
    files: np.ndarray
    photos: np.ndarray
    labels: np.ndarray
    read: Callable[[np.ndarray], np.ndarray]

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Tensor]:
        size = self.model.batch_size
        for start in progress(range(0, len(self), size), f"{self.kind} {self.name}".strip()):
            yield self.pixels(np.arange(start, min(start + size, len(self))))

    def pixels(self, rows: np.ndarray | slice = slice(None)) -> Tensor:
        return self.model.pixels(self.read(np.arange(len(self))[rows]))

    def select(self, chosen: np.ndarray | slice) -> "Sample":
        rows = np.arange(len(self))[chosen]
        columns = self.files[rows], self.photos[rows], self.labels[rows]
        return Sample(self.model, self.kind, self.name, *columns, lambda part: self.read(rows[part]))


@dataclass(frozen=True)
class AttackSamples:
    """One attack's examples, their clean twins, and the control: the first twins with random noise of that size."""

    clean: CleanSet
    adversarial: Sample
    twins: Sample
    noise: Sample
    predicted: np.ndarray
    linf: np.ndarray
    """Each example's class, and the largest change of a pixel in it."""

    @property
    def basis(self) -> Basis:
        return self.clean.basis(len(self.adversarial))


class BenchmarkImages:
    """`fitting` and `test` share no photo. Both hold misclassified images too, which `correct` leaves out."""

    def __init__(
        self,
        model: Classifier,
        clean: CleanSet,
        pair_sets: Mapping[str, PairSet],
        sizes: SampleSizes,
        pairs: int,
        seed: int = 0,
        for_fitting: bool = False,
    ) -> None:
        """`pairs` is how many were asked for; there are at least as many clean test images.

        Pairs that were made elsewhere may stand on photos kept apart. Those photos then join the test, unless the
        images are `for_fitting` and too few would be left: then those pairs go.
        """
        self.model, self.clean, self.sizes, self.seed = model, clean, sizes, seed
        for one in (clean, *(pair_set.clean for pair_set in pair_sets.values())):
            one.check_model(model)
        photos = {name: self._photos_of(pair_set) for name, pair_set in pair_sets.items()}
        apart = self._kept_apart(np.concatenate([[], *photos.values()]), for_fitting)
        self._folds = dict(zip(clean.photos[~apart].tolist(), folds_of(clean.photos[~apart]).tolist(), strict=True))
        self._folds |= dict.fromkeys(clean.photos[apart].tolist(), -1)
        self.test_rows = self._first(~apart, max(sizes.clean_images, math.ceil(pairs / _USUAL_SUCCESS)))
        self.fitting_rows = self._first(apart, sizes.tuning_images)
        self.test, self.fitting = self.sample(self.test_rows), self.sample(self.fitting_rows)
        self.attacks = {name: self._attack_samples(name, one, photos[name]) for name, one in pair_sets.items()}

    def sample(self, rows: np.ndarray) -> Sample:
        return _clean_sample(self.model, self.clean, rows, self.clean.photos[rows])

    def correct(self, rows: np.ndarray) -> np.ndarray:
        return rows[self.clean.correct[rows]]

    def folds(self, photos: np.ndarray) -> np.ndarray:
        """Each photo's fold of the test; -1 for the photos kept apart."""
        return np.array([self._folds.get(photo, photo % FOLDS) for photo in photos.tolist()], dtype=int)

    @cached_property
    def edits(self) -> dict[str, Sample]:
        return self.edited(self.correct(self.test_rows)[: self.sizes.edit_images])

    def edited(self, rows: np.ndarray) -> dict[str, Sample]:
        """These clean images after each harmless edit."""
        source = self.sample(rows)

        def read(name: str, rows: np.ndarray) -> np.ndarray:
            return edit_images(name, source.read(rows), self.seed)

        columns = source.files, source.photos, source.labels
        return {name: Sample(self.model, "edit", name, *columns, partial(read, name)) for name in EDITS if len(source)}

    def everything(self) -> Iterable[Sample]:
        made = [sample for one in self.attacks.values() for sample in (one.adversarial, one.twins, one.noise)]
        return [self.fitting, self.test, *made, *self.edits.values()]

    def _kept_apart(self, paired_photos: np.ndarray, for_fitting: bool) -> np.ndarray:
        clean = self.clean
        wanted = clean.tuning if clean.tuning.any() or not for_fitting else folds_of(clean.photos) % 5 == 4
        unpaired = wanted & ~np.isin(clean.photos, paired_photos)
        enough = min(self.sizes.tuning_images, np.sum(wanted & clean.correct)) / 2
        return wanted if for_fitting and np.sum(unpaired & clean.correct) < enough else unpaired

    def _first(self, eligible: np.ndarray, correct_count: int) -> np.ndarray:
        rows = np.flatnonzero(eligible)
        return rows[: np.searchsorted(np.cumsum(self.clean.correct[rows]), correct_count) + 1]

    def _photos_of(self, pairs: PairSet) -> np.ndarray:
        """Pairs from another clean set are matched to ours by their pixels, so that no photo is on two sides."""
        theirs = pairs.clean.photos[pairs.clean_indices]
        if pairs.clean.fingerprint == self.clean.fingerprint:
            return theirs
        ours = dict(zip(pixel_digests(self.clean.images), self.clean.photos, strict=True))
        digests = (pixel_digests(pairs.clean.images[[row]])[0] for row in pairs.clean_indices)
        return np.array(list(map(ours.get, digests, self.clean.photos.max() + 1 + theirs)), dtype=int)

    def _attack_samples(self, name: str, pairs: PairSet, photos: np.ndarray) -> AttackSamples:
        twins = _clean_sample(self.model, pairs.clean, pairs.clean_indices, photos)
        columns = twins.files, twins.photos, twins.labels
        noise = Sample(self.model, "noise", name, *columns, partial(random_twins, pairs, self.seed))
        adversarial = Sample(self.model, "adversarial", name, *columns, pairs.adversarial)
        if not (kept := self.folds(photos) >= 0).all():
            logger.warning("%s: left out %d pairs, whose photos are needed to fit a detector", name, np.sum(~kept))
        samples = (
            adversarial.select(kept),
            twins.select(kept),
            noise.select(kept).select(slice(self.sizes.control_pairs)),
        )
        return AttackSamples(pairs.clean, *samples, pairs.adversarial_labels[kept], pairs.norms["linf"][kept])


def random_twins(pairs: PairSet, seed: int, rows: np.ndarray) -> np.ndarray:
    """Each perturbation with its signs drawn at random: as large in every norm, and aimed at nothing."""
    originals = pairs.originals(rows)
    noise = pairs.adversarial(rows) - originals
    for row, values in zip(rows, noise, strict=True):
        values *= np.random.default_rng([seed, row]).choice(np.array([-1, 1], np.int8), values.shape)
    return (originals + noise).clip(0, 1)


def _clean_sample(model: Classifier, clean: CleanSet, rows: np.ndarray, photos: np.ndarray) -> Sample:
    files = np.array(clean.names, dtype=object)[rows]
    return Sample(model, "clean", "", files, photos, clean.labels[rows], lambda part: clean.images[rows[part]])
