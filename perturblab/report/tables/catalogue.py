"""What each table is called and how it shows. A table that is not listed here gets the defaults."""

from dataclasses import dataclass

ROWS, ABOUT, PLOTS = "rows.json", "about.json", "plots"
"""In a track's folder of tables."""


@dataclass(frozen=True)
class Curve:
    track: str
    x: str
    y: str
    panel: tuple[str, ...]
    line: tuple[str, ...]


@dataclass(frozen=True)
class Pivot:
    """One value, with a row for each name under the key `down` and a column for each under `across`."""

    name: str
    title: str
    down: str
    across: str
    values: tuple[str, ...]
    """The first of these that every row has."""


@dataclass(frozen=True)
class Entry:
    title: str
    caption: str = ""
    columns: tuple[str, ...] = ()
    """The values shown to readers; without any, all. `_N` stands for the table's false-alarm rate. CSV has them all."""
    best: tuple[str, ...] = ()
    """Values of which the highest is bold, among rows that differ only in their last key."""
    tracked: bool = True
    """In the metrics file, and so in `dvc metrics diff`."""
    listed: bool = True
    """Written out row by row, rather than only drawn."""
    curve: Curve | None = None
    pivot: Pivot | None = None


CATALOGUE = {
    "event_ranking": Entry(
        "Extractors, ranked",
        "Character-level micro scores of event arguments on the test split, as in Qiang et al., Table 4.",
        ("rank", "f1", "precision", "recall", "exact_f1", "seeds"),
        best=("f1", "precision", "recall", "exact_f1"),
        pivot=Pivot("systems_by_dataset", "Systems by data set", "system", "dataset", ("f1",)),
    ),
    "event_pairs": Entry(
        "Differences between extractors",
        "A paired bootstrap over test documents and seeds.",
        ("difference", "p_value", "p_holm"),
    ),
    "events": Entry("Each trained extractor", "Scores on the test split, with 95% bootstrap intervals."),
    "training_curve": Entry(
        "Training curves",
        "Character F1 on the dev split.",
        tracked=False,
        listed=False,
        curve=Curve("events", "step", "dev_f1", ("dataset",), ("system", "seed")),
    ),
    "event_roles": Entry("Scores by role", "Character-level scores on the test split.", tracked=False),
    "event_types": Entry("Scores by event type", "Character-level scores on the test split.", tracked=False),
    "event_lengths": Entry("Scores by length", "Character-level scores, by a text's characters.", tracked=False),
    "event_errors": Entry("Errors by kind", "Arguments that are not exactly right.", tracked=False),
    "event_leaderboards": Entry("The competitions' own measures", tracked=False),
    "corpus": Entry("News corpus"),
    "datasets": Entry("Labelled data"),
    "dataset_types": Entry("Events by type"),
    "dataset_roles": Entry("Arguments by role"),
    "dataset_lengths": Entry("Documents by length"),
    "dataset_label_sources": Entry("Documents by label source"),
    "ranking": Entry(
        "Detectors, ranked",
        "By the mean over attacks of the share caught; the worst attack breaks ties.",
        (
            *("rank", "mean_detected_N", "worst_detected_N", "mean_auroc"),
            *("false_alarms_N", "worst_edit_flagged_N", "passes"),
        ),
        best=("mean_detected_N", "worst_detected_N", "mean_auroc"),
    ),
    "detectors": Entry(
        "Each detector on each attack",
        "With 95% intervals over photos. All photos: the misclassified clean images count too.",
        ("auroc", "detected_N", "false_alarms_N", "all_detected_N", "noise_flagged_N"),
        best=("auroc", "detected_N"),
        pivot=Pivot("detectors_by_attack", "Detectors by attack", "attack", "detector", ("detected_N", "auroc")),
    ),
    "edits": Entry(
        "False alarms on harmless edits", "Of the edited images that keep their label.", ("flagged_N", "kept_label")
    ),
    "adaptive": Entry(
        "An attacker who knows the detector",
        "The best of several descents that know the detector, at budgets up to the stated one.",
        ("fooled", "evaded_N", "detected_N", "auroc"),
    ),
    "adaptive_budgets": Entry(
        "That attacker, by budget",
        "Strengths are L∞ norms, for pixels in [0, 1].",
        ("fooled", "evaded_N"),
        curve=Curve("vision", "strength", "evaded_5", ("model",), ("detector",)),
    ),
    "roc": Entry(
        "ROC curves",
        tracked=False,
        listed=False,
        curve=Curve("vision", "fpr", "tpr", ("model", "attack"), ("detector",)),
    ),
    "attacks": Entry(
        "Attacks",
        "As in Zhao et al., Table 1. Strengths and norms are for pixels in [0, 1].",
        ("pairs", "success_rate", "strength", "median_norm", "survives_8bit"),
    ),
    "robustness": Entry(
        "Accuracy under attack",
        "On one fixed sample. The worst case counts an image only if it withstands every attack up to that strength.",
        ("robust_accuracy",),
        curve=Curve("vision", "epsilon", "robust_accuracy", ("model",), ("attack",)),
    ),
    "cam": Entry(
        "CAM detectors",
        "As in Zhao et al., Table 2. wn is weighted noise, with σ in 0..255, and ei is the emphasised image. "
        "The strength is tuned on the pairs, as in the paper, or apart from them on other photos.",
        ("strength", "restored", "detected", "detected_apart"),
    ),
    "cam_layers": Entry(
        "Score-CAM with weighted noise, by layer", "As in Zhao et al., Table 3.", ("strength", "restored", "detected")
    ),
    "ospa": Entry(
        "Detection against clean accuracy (OSPA)",
        "As in Zhao et al., Table 4.",
        curve=Curve("vision", "ospa", "detected", ("model",), ("attack",)),
    ),
    "fmd": Entry("Feature Map Denoising, known attack", "As in the FMD paper, Table 1."),
    "fmd_mixed": Entry("Feature Map Denoising, mixed attacks", "As in the FMD paper, Table 2."),
}


def notice_for(profile: str) -> str:
    return "Demo profile: these figures only show the pipeline working." if profile == "demo" else ""
