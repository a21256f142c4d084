"""What each table is called and where it shows. A table that is not listed here gets the defaults."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Curve:
    track: str
    x: str
    y: str
    panel: tuple[str, ...]
    line: tuple[str, ...]


@dataclass(frozen=True)
class Entry:
    title: str
    caption: str = ""
    main_values: tuple[str, ...] = ()
    """The columns for the terminal; without any, the table is not printed there."""
    tracked: bool = True
    """In the metrics file, and so in `dvc metrics diff`."""
    listed: bool = True
    """Written out row by row, rather than only drawn."""
    curve: Curve | None = None


CATALOGUE = {
    "events": Entry(
        "Event arguments on the test split",
        "Qiang et al., Table 4. Character-level micro scores, with 95% bootstrap intervals.",
        ("precision", "recall", "f1", "exact_f1"),
    ),
    "training_curve": Entry(
        "Training curves",
        "Character F1 on the dev split.",
        tracked=False,
        listed=False,
        curve=Curve("events", "step", "dev_f1", ("dataset",), ("system", "seed")),
    ),
    "event_roles": Entry("Event arguments by role", "Character-level scores on the test split.", tracked=False),
    "corpus": Entry("News corpus"),
    "datasets": Entry("Labelled data"),
    "dataset_types": Entry("Events by type"),
    "dataset_roles": Entry("Arguments by role"),
    "dataset_lengths": Entry("Documents by length"),
    "dataset_label_sources": Entry("Documents by label source"),
    "detectors": Entry(
        "Detector leaderboard",
        "detected_N is at a threshold set for N% false alarms on other photos, and false_alarms_N is the rate then "
        "observed. all_ adds the misclassified clean images; noise_flagged is for random noise of the attack's size.",
        ("auroc", "detected_5", "false_alarms_5", "detected_10", "false_alarms_10", "passes"),
    ),
    "adaptive": Entry(
        "Detection of an attacker who knows the detector",
        "BPDA with EOT. evaded_N is the share of images that fool both the model and the detector.",
        ("fooled", "detected_5", "detected_10"),
    ),
    "roc": Entry(
        "ROC curves",
        tracked=False,
        listed=False,
        curve=Curve("vision", "fpr", "tpr", ("model", "attack"), ("detector",)),
    ),
    "attacks": Entry(
        "Attacks",
        "Zhao et al., Table 1. Strengths and norms are for pixels in [0, 1].",
        ("pairs", "success_rate", "strength", "median_norm", "survives_8bit"),
    ),
    "cam": Entry(
        "CAM detectors",
        "Zhao et al., Table 2. wn is weighted noise, with σ in 0..255, and ei is the emphasised image. "
        "The strength is tuned on the pairs, as in the paper, or (_apart) on other photos.",
        ("strength", "restored", "detected"),
    ),
    "cam_layers": Entry("Score-CAM with weighted noise, by layer", "Zhao et al., Table 3."),
    "ospa": Entry(
        "Detection against clean accuracy (OSPA)",
        "Zhao et al., Table 4.",
        curve=Curve("vision", "ospa", "detected", ("model",), ("attack",)),
    ),
    "fmd": Entry("Feature Map Denoising, known attack", "The FMD paper, Table 1.", ("accuracy",)),
    "fmd_mixed": Entry("Feature Map Denoising, mixed attacks", "The FMD paper, Table 2."),
}


def notice_for(profile: str) -> str:
    return "Demo profile: these figures only show the pipeline working." if profile == "demo" else ""
