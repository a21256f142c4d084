"""From what a user calls a detector to the detector."""

from collections.abc import Iterable, Mapping

from perturblab.core.errors import InputError
from perturblab.settings.detect import DETECTORS, NAMED_DETECTORS, DetectorSettings
from perturblab.vision.detectors.base import Detector
from perturblab.vision.models.classifier import Classifier

DetectorChoice = str | DetectorSettings | type[Detector] | Detector
"""A built-in name or `module:Class`, with options as in `mine:Rough,size=3`; a subclass of Detector; or an instance."""


def build_detector(model: Classifier, choice: DetectorChoice) -> Detector:
    if isinstance(choice, str):
        choice = DetectorSettings.parse(choice)
    if isinstance(choice, DetectorSettings):
        detector = DETECTORS.build(choice.method, model, **choice.options)
    else:
        detector = choice if isinstance(choice, Detector) else DETECTORS.build(choice, model)
    own = vars(detector).setdefault("model", model)
    if not isinstance(own, Classifier) or (own is not model and own.fingerprint != model.fingerprint):
        raise InputError(f"the detector {type(detector).__name__} must have {model.description} as its `model`")
    return detector


def named_detectors(
    choices: DetectorChoice | Iterable[DetectorChoice] | Mapping[str, DetectorChoice],
) -> dict[str, DetectorChoice]:
    """Each under the name that its rows get. `all` stands for every built-in detector."""
    if isinstance(choices, Mapping):
        return dict(choices)
    named: dict[str, DetectorChoice] = {}
    for choice in [choices] if isinstance(choices, str | DetectorSettings | type | Detector) else choices:
        if isinstance(choice, str):
            named |= {name: name for name in (NAMED_DETECTORS if choice == "all" else [choice])}
            continue
        kind = choice if isinstance(choice, type) else type(choice)
        stem = choice.method if isinstance(choice, DetectorSettings) else kind.__name__
        named[f"{stem}_{len(named) + 1}" if stem in named else stem] = choice
    return named
