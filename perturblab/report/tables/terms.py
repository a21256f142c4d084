"""What each column is called in print, how its numbers are written, and what it means."""

import re
from dataclasses import dataclass, replace
from typing import Literal

Kind = Literal["rate", "score", "area", "count", "number"]
"""93.1%, 93.1, 0.931, 931, and three significant digits."""


@dataclass(frozen=True)
class Term:
    label: str
    kind: Kind = "number"
    meaning: str = ""

    def write(self, value: float) -> str:
        if self.kind in ("rate", "score"):
            return f"{100 * value:.1f}{'%' * (self.kind == 'rate')}"
        if self.kind == "area":
            return f"{value:.3f}"
        is_whole = self.kind == "count" or isinstance(value, int) or abs(value) >= 100
        return f"{value:,.0f}" if is_whole else f"{value:.3g}"


_THRESHOLD = "with the threshold set for the given rate of false alarms on other photos"
_TERMS = {
    "f1": Term(
        "F1", "score", "An argument of the right event type and role earns credit by the characters it gets right."
    ),
    "precision": Term("Precision", "score", "The credit earned, over the arguments predicted."),
    "recall": Term("Recall", "score", "The credit earned, over the arguments labelled."),
    "exact_f1": Term("Exact F1", "score", "F1 where only an argument's whole text counts."),
    "trigger_f1": Term("Trigger F1", "score", "F1 of the words that announce events, with their types."),
    "event_f1": Term("Event F1", "score", "F1 of whole events, with no argument missing or added."),
    "dev_f1": Term("Dev F1", "score"),
    "difference": Term("F1 difference", "score"),
    "p_value": Term("p", "area", "How often the choice of test documents alone would give so large a difference."),
    "p_holm": Term("p, Holm", "area", "The same, adjusted for the number of systems that are compared."),
    "boundary": Term("Boundary", "count", "An error: the right role, but the text starts or ends elsewhere."),
    "missed": Term("Missed", "count", "An error: a labelled argument of which nothing was found."),
    "spurious": Term("Spurious", "count", "An error: a predicted argument where none is labelled."),
    "epsilon": Term("ε, for pixels in [0, 1]"),
    "gold": Term("Labelled", "count"),
    "seeds": Term("Seeds", "count", "Trainings from different random starts; ± is the standard deviation over them."),
    "auroc": Term("AUROC", "area", "The chance that an adversarial image scores above a clean one: 0.5 is guessing."),
    "detected": Term("Caught", "rate", f"The share of successful attacks that are flagged, {_THRESHOLD}."),
    "false_alarms": Term("False alarms", "rate", "The share of clean test images that are in fact flagged."),
    "flagged": Term("Flagged", "rate"),
    "edit_flagged": Term("Edits flagged", "rate", "The share flagged of images after a harmless edit, such as JPEG."),
    "noise_flagged": Term(
        "Noise flagged", "rate", "The share flagged of images with random noise of the attack's size."
    ),
    "kept_label": Term("Label kept", "rate"),
    "evaded": Term("Evaded", "rate", "The share of images that fool both the model and the detector."),
    "fooled": Term("Fooled", "rate", "The share of attacked images that the model gets wrong."),
    "success_rate": Term("Success", "rate", "The share of correctly classified images on which the attack succeeds."),
    "accuracy": Term("Accuracy", "rate"),
    "robust_accuracy": Term("Robust accuracy", "rate", "The share of images that no attack within the budget turns."),
    "survives_8bit": Term("Survives 8 bits", "rate", "The share of examples that still fool the model as 8-bit files."),
    "restored": Term("Restored", "rate", "The share of adversarial images that regain their true label when edited."),
    "ospa": Term("OSPA", "rate", "The share of clean images that keep their label under the detector's edit."),
    "passes": Term("Passes", "count", "Forward passes of the model that scoring one image costs."),
    "pairs": Term("Pairs", "count", "Adversarial images that fool the model, each with its clean twin."),
    "families": Term("Attacks", "count"),
    "median_length": Term("Median length", "count"),
    "fpr": Term("False alarms", "rate"),
    "tpr": Term("Caught", "rate"),
    "dataset": Term("Data set"),
    "cam": Term("CAM", meaning="Class activation map: where in an image the model finds its answer."),
    "samples": Term("n", "count", "How many documents or images a row stands on."),
}
_WORDS = {
    "Argument": "A piece of text that fills a role of an event, such as its place.",
    "Trigger": "The word that announces an event.",
    "Adversarial image": "An image that an attack has changed slightly, so that the model gets it wrong.",
    "Interval": "[low, high] is a 95% interval: how far a figure could move with other documents or photos.",
    "Clearly ahead": "A paired test gives p < 0.05 or, where there is none, the two intervals do not overlap.",
}
_PREFIXES = {"paper_": "{}, paper", "mean_": "{}, mean", "worst_": "{}, worst", "all_": "{}, all photos"}
_AT_RATE = re.compile(r"(.+)_(1|5|10)")


def term(column: str) -> Term:
    """Also of a column whose name adds to a known one, as `worst_detected_5` does."""
    if column in _TERMS:
        return _TERMS[column]
    for prefix, wording in _PREFIXES.items():
        if column.startswith(prefix):
            return _reworded(column.removeprefix(prefix), wording)
    if column.endswith("_apart"):
        return _reworded(column.removesuffix("_apart"), "{}, tuned apart")
    if (at_rate := _AT_RATE.fullmatch(column)) and at_rate[1] in _TERMS:
        return _reworded(at_rate[1], f"{{}} at {at_rate[2]}%")
    label = column.replace("_", " ").capitalize()
    if column.endswith("_f1"):
        return Term(label.replace("f1", "F1"), "score")
    return Term(re.sub(r"\bl(\d|inf)\b", r"L\1", label).replace("Linf", "L∞"))


def glossary() -> dict[str, str]:
    meanings = _WORDS | {one.label: one.meaning for one in _TERMS.values() if one.meaning}
    return {label: meanings[label] for label in sorted(meanings, key=str.lower)}


def _reworded(column: str, wording: str) -> Term:
    inner = term(column)
    return replace(inner, label=wording.format(inner.label))
