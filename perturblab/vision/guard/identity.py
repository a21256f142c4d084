"""Rebuild a guard's model and detector, and refuse them if they are not the ones that it was fitted with."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic_core import to_jsonable_python

from perturblab.core.errors import InputError
from perturblab.settings.detect import DETECTORS, DetectorSettings
from perturblab.settings.models import is_description, model_spec
from perturblab.vision.detectors.base import Detector, measure, options_of, with_signals
from perturblab.vision.detectors.lookup import DetectorChoice, build_detector
from perturblab.vision.detectors.state import pack, unpack
from perturblab.vision.guard.stored import FIRST_FUSION, Calibration, damaged, detector_code
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.runtime import seeded

_PROBED_LOGITS = 32


def identity(detector: Detector) -> dict[str, Any]:
    """The fields of a Calibration by which its model and its detector are known again."""
    model, probe = detector.model, _probe(detector)
    return {
        "detector": DETECTORS.name_of(type(detector)),
        "model": model.description,
        "model_fingerprint": model.fingerprint,
        "detector_code": detector_code(type(detector)),
        "probe_logits": model.probe_logits[:_PROBED_LOGITS].tolist(),
        "probe_signals": probe if _agree(probe, _probe(detector)) else [],  # it may draw at random
    }


def storable(detector: Detector, calibration: Calibration, arrays: list[np.ndarray]) -> dict[str, Any]:
    """The detector's options and state, once a detector that is rebuilt from them has given the same answer."""
    kind, model = type(detector), detector.model
    try:
        options = to_jsonable_python(options_of(detector))
        state = pack(detector.state_dict(), arrays)
        with seeded(1, model.device):
            rebuilt = DETECTORS.build(kind, model, **options)
        vars(rebuilt).setdefault("model", model)
        rebuilt.load_state_dict(unpack(state, arrays, model.device))
        if not _agree(_probe(rebuilt), calibration.probe_signals):
            raise ValueError("it gives other scores when it is rebuilt")
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"{kind.__name__} cannot be stored ({error}). Keep its options in plain values and what it learns in "
            "tensors, arrays or modules made in __init__, or define state_dict and load_state_dict"
        ) from error
    return {"options": options, "state": state}


def stored_model(calibration: Calibration, folder: Path) -> str:
    for source in calibration.model_sources:
        if is_description(source) and not (folder / source).is_file():
            continue
        found = str(folder / source) if is_description(source) else source
        if (spec := model_spec(found)).is_import_path or spec.arguments:  # an argument can make a library run code
            problem = (
                f"this guard's model may run code. If you trust it, pass it with --model {os.path.normpath(found)}"
            )
            raise InputError(problem, folder)
        return found
    raise InputError(f"cannot find this guard's model ({calibration.model}); pass it with --model", folder)


def check_model(model: Classifier, calibration: Calibration) -> None:
    logits = model.probe_logits[:_PROBED_LOGITS].tolist()
    if not (model.matches(calibration.model_fingerprint) and _agree(logits, calibration.probe_logits)):
        raise InputError(
            f"this guard was fitted for another model ({calibration.model}): the weights, code or preprocessing "
            f"of {model.description} differ; fit a new guard"
        )


def detector_choice(calibration: Calibration, given: DetectorChoice | None, folder: Path) -> str | type | Detector:
    """Of a name that is given, only the class counts: the options are the guard's."""
    if given is not None:
        given = DetectorSettings.parse(given) if isinstance(given, str) else given
        return given.method if isinstance(given, DetectorSettings) else given
    name = "fusion" if calibration.detector == FIRST_FUSION else calibration.detector
    if name not in DETECTORS.builtins:
        raise InputError(f"this guard's detector is code. If you trust it, pass it with --detector {name}", folder)
    return name


def restored_detector(
    model: Classifier, choice: str | type | Detector, calibration: Calibration, arrays: list[np.ndarray], folder: Path
) -> Detector:
    kind = type(choice) if isinstance(choice, Detector) else DETECTORS.find(choice)
    name = DETECTORS.name_of(kind)
    stored = "fusion" if calibration.detector == FIRST_FUSION else calibration.detector
    if name.rpartition(":")[2] != stored.rpartition(":")[2]:
        raise InputError(f"this guard was fitted with the detector {stored}, not {name}", folder)
    changed = InputError(f"the code of the detector {name} has changed; fit the guard again", folder)
    is_built_in, is_same_code = name in DETECTORS.builtins, detector_code(kind) == calibration.detector_code
    if not (is_built_in or is_same_code):
        raise changed
    with seeded(0, model.device):
        made = choice if isinstance(choice, Detector) else DETECTORS.build(kind, model, **calibration.options)
    detector = build_detector(model, made)
    try:
        detector.load_state_dict(unpack(calibration.state, arrays, model.device) or {})
        count = len(with_signals(detector).signal_names)
        signals = np.reshape(calibration.clean_signals, (len(calibration.clean_scores), count))
        scale = with_signals(detector).fit_scale(torch.zeros(2, count))
        if torch.tensor(calibration.parameters).shape != scale.shape or signals.tolist() != calibration.clean_signals:
            raise damaged(folder)
    except (ValueError, TypeError, LookupError, RuntimeError, AttributeError):
        raise damaged(folder) from None
    # An upgrade that leaves a built-in detector's answers as they were keeps its guards.
    is_probed = calibration.probe_signals and not (is_built_in and is_same_code)
    if is_probed and not _agree(_probe(detector), calibration.probe_signals, 5 if is_built_in else 1):
        raise changed
    return detector


def _probe(detector: Detector) -> list[float]:
    """The signals of one fixed image: smooth, with a little noise."""
    model, rng = detector.model, np.random.default_rng(0)
    coarse, fine = (
        torch.from_numpy(rng.random((1, model.channels, *size), np.float32)) for size in ((5, 5), model.input_shape[1:])
    )
    image = 0.95 * torch.nn.functional.interpolate(coarse, fine.shape[2:], mode="bilinear") + 0.05 * fine
    with seeded(0, model.device):
        return measure(detector, model.pixels((image * 255).round().byte()))[0].tolist()


def _agree(found: list[float], stored: list[float], slack: float = 1) -> bool:
    """Within what another device's rounding explains. The built-in detectors need slack for bfloat16."""
    tolerance = 1e-3 * max(map(abs, stored), default=0) + 1e-6
    return not stored or (len(found) == len(stored) and np.allclose(found, stored, 1e-2 * slack, tolerance * slack))
