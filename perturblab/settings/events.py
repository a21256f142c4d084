"""Settings of the event extractors and their training."""

from perturblab.settings.base import Section


class EventSettings(Section):
    pass
