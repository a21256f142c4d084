"""From one detector and a benchmark's images to its scores, thresholds and figures."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from perturblab.core.errors import InputError
from perturblab.core.fingerprints import fingerprint
from perturblab.core.results import Row
from perturblab.settings.detect import DETECTORS
from perturblab.vision.detectors.base import Detector, measure, options_of, with_signals
from perturblab.vision.detectors.cache import LOGITS, ImageCache, library_code, pixel_digests
from perturblab.vision.detectors.calibration import FOLDS, calibrate, photos_needed, threshold
from perturblab.vision.detectors.state import pack
from perturblab.vision.evaluation.curves import Bootstrap, Scores, roc_points
from perturblab.vision.evaluation.samples import AttackSamples, BenchmarkImages, Sample

RATES = {"1": 0.01, "5": 0.05, "10": 0.1}
"""The false-alarm rates that are reported, by their name in a table."""
SCORE_COLUMNS = (
    *("detector", "kind", "attack", "file", "photo", "label", "predicted", "score", "clean_score"),
    *(f"flagged_{rate}" for rate in RATES),
)


class Evaluation:
    """One detector, fitted on the images kept apart and then run on the others."""

    def __init__(self, detector: Detector, images: BenchmarkImages, cache: ImageCache | None = None) -> None:
        self.detector, self.images = detector, images
        self.cache = cache or ImageCache()
        is_built_in = DETECTORS.name_of(type(detector)) in DETECTORS.builtins
        # Nobody can tell what else a user's code reads, so its results are never taken from an earlier run.
        self._own_cache = detector.image_cache = self.cache if is_built_in else ImageCache()
        if detector.needs_fit:
            if not len(images.fitting):
                raise InputError(f"no image is kept apart to fit {type(detector).__name__} on; raise tuning_share")
            detector.fit(images.fitting.pixels(), torch.tensor(images.fitting.labels, device=images.model.device))
        self._key = f"signals {_identity(detector) if is_built_in else ''}"
        self.thresholds = FoldThresholds(self)
        self.thresholds_among_all = FoldThresholds(self, misclassified=True)

    def signals(self, sample: Sample) -> Tensor:
        compute = partial(measure, self.detector)
        return torch.cat([self._own_cache.recall(self._key, batch, compute).cpu() for batch in sample])

    def predictions(self, sample: Sample) -> np.ndarray:
        def label(images: Tensor) -> Tensor:
            return self.cache.recall(LOGITS, images, sample.model.logits).argmax(1)

        labels = [self.cache.recall("label", batch, label) for batch in sample]
        return torch.cat(labels).cpu().numpy()

    def rows(self, key: dict[str, str], name: str) -> Iterator[Row]:
        """The tables `detectors`, `roc` and `edits`. `key` names the model, and `name` the detector."""
        for attack, samples in self.images.attacks.items():
            if len(samples.adversarial):
                yield from self._attack_rows(key | {"attack": attack, "detector": name}, samples)
        for edit, sample in self.images.edits.items():
            harmless = sample.select(self.predictions(sample) == sample.labels)
            values = {"kept_label": len(harmless) / len(sample)} | self._flagged(harmless, "flagged")
            yield Row("edits", key | {"edit": edit, "detector": name}, values, self.images.clean.basis(len(harmless)))

    def image_scores(self, name: str) -> Iterator[dict[str, Any]]:
        """A row of SCORE_COLUMNS for each image. An adversarial image has its twin's score as `clean_score`."""
        images = self.images
        yield from self._image_scores(name, images.test, images.clean.predictions[images.test_rows])
        for one in images.attacks.values():
            yield from self._image_scores(name, one.adversarial, one.predicted, one.twins)
            yield from self._image_scores(name, one.noise)
        for sample in images.edits.values():
            yield from self._image_scores(name, sample)

    def _attack_rows(self, key: dict[str, str], samples: AttackSamples) -> Iterator[Row]:
        thresholds, signals, photos = self.thresholds, self.signals(samples.adversarial), samples.adversarial.photos
        values = thresholds.figures(signals, photos)
        values |= {"passes": self.detector.passes} if self.detector.passes else {}
        values |= {f"all_{name}": value for name, value in self.thresholds_among_all.figures(signals, photos).items()}
        values |= self._flagged(samples.noise, "noise_flagged")
        lacking = ", ".join(f"{rate}%" for rate in RATES if rate not in thresholds.rates)
        note = lacking and f"{thresholds.calibration_photos} calibration photos are too few for {lacking} false alarms"
        yield Row("detectors", key, values, samples.basis, "; ".join(filter(None, [self.detector.note, note])))
        for point, (fpr, tpr) in enumerate(roc_points(thresholds.clean.values, thresholds.scores(signals, photos))):
            yield Row("roc", key | {"point": f"{point:02}"}, {"fpr": fpr, "tpr": tpr}, samples.basis)

    def _flagged(self, sample: Sample, figure: str) -> dict[str, float]:
        flags = self.thresholds.flags(self.signals(sample), sample.photos) if len(sample) else {}
        return {f"{figure}_{rate}": float(flagged.mean()) for rate, flagged in flags.items()}

    def _image_scores(
        self, name: str, sample: Sample, predicted: np.ndarray | None = None, twins: Sample | None = None
    ) -> Iterator[dict[str, Any]]:
        if not len(sample):
            return
        signals, photos = self.signals(sample), sample.photos
        columns = {
            "file": sample.files,
            "photo": photos,
            "label": sample.labels,
            "predicted": self.predictions(sample) if predicted is None else predicted,
            "score": self.thresholds.scores(signals, photos),
        }
        columns |= {"clean_score": self.thresholds.scores(self.signals(twins), photos)} if twins else {}
        columns |= {f"flagged_{rate}": 1 * flags for rate, flags in self.thresholds.flags(signals, photos).items()}
        for cells in zip(*(column.tolist() for column in columns.values()), strict=True):
            names = {"detector": name, "kind": sample.kind, "attack": sample.name}
            yield names | dict(zip(columns, cells, strict=True))


class FoldThresholds:
    """A scale and thresholds for each fold of the test photos, set on all other photos: none judges itself.

    The clean images are those that the model classifies correctly, or with `misclassified` all of them.
    """

    def __init__(self, evaluation: Evaluation, misclassified: bool = False) -> None:
        images, detector = evaluation.images, evaluation.detector
        self._images, self._detector = images, with_signals(detector)
        unseen = images.fitting_rows[:0] if detector.needs_fit and detector.overfits else images.fitting_rows
        rows = np.concatenate([images.test_rows, unseen])
        pool = images.sample(rows if misclassified else images.correct(rows))
        folds = images.folds(pool.photos)
        others = [folds != fold for fold in range(FOLDS)]
        self.calibration_photos = min(len(np.unique(pool.photos[chosen])) for chosen in others)
        if self.calibration_photos < 2 or folds.max() < 0:
            raise InputError("a benchmark needs at least 3 correctly classified test photos; give more images")
        self.rates = {rate: fpr for rate, fpr in RATES.items() if photos_needed(fpr) <= self.calibration_photos}
        signals = evaluation.signals(pool)
        self._calibrations = [calibrate(self._detector, signals[chosen], pool.photos[chosen]) for chosen in others]
        self._clean_signals, photos = signals[torch.from_numpy(folds >= 0)], pool.photos[folds >= 0]
        self.clean = Scores(self.scores(self._clean_signals, photos), photos)

    def scores(self, signals: Tensor, photos: np.ndarray) -> np.ndarray:
        """Of images that were made from these photos."""
        return self.score_tensor(signals, photos).numpy()

    def score_tensor(self, signals: Tensor, photos: np.ndarray) -> Tensor:
        by_fold = [self._detector.combine(signals, scale.to(signals.device)) for scale, _ in self._calibrations]
        return torch.stack(by_fold)[torch.from_numpy(self._images.folds(photos)), torch.arange(len(photos))]

    def bars(self, photos: np.ndarray) -> dict[str, np.ndarray]:
        """Each photo's threshold, at each rate that there are enough photos for."""
        folds = self._images.folds(photos)
        return {
            rate: np.array([threshold(clean_scores, fpr) for _, clean_scores in self._calibrations])[folds]
            for rate, fpr in self.rates.items()
        }

    def flags(self, signals: Tensor, photos: np.ndarray) -> dict[str, np.ndarray]:
        scores = self.scores(signals, photos)
        return {rate: scores > bar for rate, bar in self.bars(photos).items()}

    def figures(self, signals: Tensor, photos: np.ndarray) -> dict[str, float]:
        """AUROC, and detection and false alarms at each rate, with their intervals."""
        bootstrap = Bootstrap(self.clean, Scores(self.scores(signals, photos), photos), self._images.seed)
        figures = dict(zip(("auroc", "auroc_low", "auroc_high"), bootstrap.auroc(), strict=True))
        false_alarms = self.flags(self._clean_signals, self.clean.photos)
        for rate, flags in self.flags(signals, photos).items():
            name = f"detected_{rate}"
            figures[name] = float(flags.mean())
            figures[f"{name}_low"], figures[f"{name}_high"] = bootstrap.detection_interval(figures[name], RATES[rate])
            figures[f"false_alarms_{rate}"] = float(false_alarms[rate].mean())
        return figures | {"clean_images": len(self._clean_signals)}


def _identity(detector: Detector) -> str:
    """All that a built-in detector's signals depend on, beside the model."""
    arrays: list[np.ndarray] = []
    state = pack(detector.state_dict(), arrays)
    digests = [pixel_digests(array[None])[0].hex() for array in arrays]
    return fingerprint(library_code(type(detector)), repr(options_of(detector)), state, digests)[:16]
