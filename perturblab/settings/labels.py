"""Settings of labelling, data sets and splits."""

from perturblab.settings.base import Section


class LabelSettings(Section):
    pass
