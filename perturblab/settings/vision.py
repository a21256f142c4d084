"""Settings of images, classifiers and attacks."""

from perturblab.settings.base import Section


class VisionSettings(Section):
    pass
