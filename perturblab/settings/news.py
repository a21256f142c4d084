"""Settings of the crawl and the corpus."""

from perturblab.settings.base import Section


class NewsSettings(Section):
    pass
