"""The tables of Zhao et al. 2023, by their own protocol: an image is flagged if an edit changes its label."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from perturblab.core.errors import InputError
from perturblab.core.results import Row
from perturblab.settings.detect import StudySettings
from perturblab.vision.cams.layers import resolution_layers
from perturblab.vision.detectors.base import options_of
from perturblab.vision.detectors.cam import CamDetector
from perturblab.vision.evaluation.samples import AttackSamples


def cam_row(detector: CamDetector, samples: AttackSamples, key: dict[str, str]) -> Row:
    """Table 2, with the strength tuned on the pairs as in the paper, and (`_apart`) as the detector was fitted."""
    assert detector.strength is not None
    values = outcome(detector, samples, detector.tune(samples.twins, samples.twins.labels, detector.strength))
    values |= {f"{figure}_apart": value for figure, value in outcome(detector, samples, detector.strength).items()}
    note = _note(detector, detector.cam.layer and f"layer {detector.cam.layer}")
    return Row("cam", key, values, samples.basis, note)


def study_rows(
    detector: CamDetector, samples: AttackSamples, key: dict[str, str], settings: StudySettings
) -> Iterator[Row]:
    """The detector by layer (Table 3), and by the share of clean labels kept (Table 4)."""
    first = slice(settings.pairs)
    samples = replace(samples, adversarial=samples.adversarial.select(first), twins=samples.twins.select(first))
    for layer in _layers(detector, settings):
        varied = _varied(detector, layer=layer)
        shape = varied.cam.tap(samples.twins.pixels(slice(1)))[1].shape[1:]
        values = outcome(varied, samples) | {"channels": shape[0], "height": shape[1]}
        yield Row("cam_layers", key | {"layer": layer}, values, samples.basis, _note(varied, "×".join(map(str, shape))))
    for ospa in sorted(set(settings.ospa)):
        values, note = outcome(_varied(detector, ospa=ospa), samples), _note(detector, f"layer {detector.cam.layer}")
        yield Row("ospa", key | {"target": f"{ospa:g}"}, values, samples.basis, note)


def outcome(detector: CamDetector, samples: AttackSamples, strength: float | None = None) -> dict[str, float]:
    """The shares of clean labels kept, true labels restored and adversarial labels changed, over all draws."""
    labels = samples.twins.labels
    strength = strength or detector.tune(samples.twins, labels)
    edited = detector.edited_labels(samples.adversarial, strength)
    return {
        "strength": strength,
        "ospa": float(np.mean(detector.edited_labels(samples.twins, strength) == labels[:, None])),
        "restored": float(np.mean(edited == labels[:, None])),
        "detected": float(np.mean(edited != samples.predicted[: len(labels), None])),
    }


def _layers(detector: CamDetector, settings: StudySettings) -> Iterator[str]:
    by_resolution = resolution_layers(detector.model)
    for layer in by_resolution if settings.layers is None else settings.layers:
        if isinstance(layer, int) and layer > len(by_resolution):
            raise InputError(f"detect.study.layers has {layer}; the model has {len(by_resolution)} resolutions")
        yield by_resolution[layer - 1] if isinstance(layer, int) else layer


def _varied(detector: CamDetector, **changes: Any) -> CamDetector:
    varied = CamDetector(detector.model, **options_of(detector) | changes)
    varied.image_cache = detector.image_cache
    return varied


def _note(detector: CamDetector, place: str) -> str:
    return "; ".join(filter(None, [place, detector.note]))
