"""Rules that label military exercises in JsEE's schema, for a cold start with no labelled text."""

from perturblab.events.labelling.rules.labeller import label_text
from perturblab.events.labelling.rules.mentions import mentions_exercise

__all__ = ["label_text", "mentions_exercise"]
