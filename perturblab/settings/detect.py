"""Settings of the detectors and their evaluation."""

from perturblab.settings.base import Section


class DetectSettings(Section):
    pass
