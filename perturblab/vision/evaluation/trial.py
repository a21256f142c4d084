"""Every detector against one pair set: the leaderboard, ROC curves and the CAM paper's Table 2."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from perturblab.core.results import Row
from perturblab.settings.detect import CamDetectorSettings
from perturblab.vision.data.pair_set import PairSet
from perturblab.vision.detectors.cam_edit import CamDetector, CamEdit
from perturblab.vision.evaluation.bench import Bench
from perturblab.vision.evaluation.curves import roc_points
from perturblab.vision.evaluation.judge import RATES, Judge
from perturblab.vision.evaluation.measurements import Measurements


class Trial:
    """The first `limit` pairs of a set, on a model's bench. `key` names the model and the attack in result rows."""

    def __init__(self, bench: Bench, folder: Path, key: dict[str, str], limit: int | None = None) -> None:
        self.bench, self.key = bench, key
        self.pairs = PairSet(folder)
        self.rows = np.arange(len(self.pairs))[:limit]
        self.twins = self.pairs.clean_indices[self.rows]
        self.measured = Measurements(bench.model, self.pairs.adversarial)

    def row(self, table: str, key: dict[str, str], values: dict[str, float], note: str = "") -> Row:
        return Row(table, self.key | key, values, self.bench.clean.basis(len(self.rows)), note)

    def leaderboard(self) -> Iterator[Row]:
        """Rows of the tables `detectors` and `roc`."""
        control = Measurements(self.bench.model, self.random_twins)
        control_rows = self.rows[: self.bench.settings.control_pairs]
        for name, detector in self.bench.detectors.items():
            signals = self.measured.signals(name, detector, self.rows)
            judge = Judge(self.bench, name)
            values = judge.figures(signals, self.twins) | {"passes": detector.passes}
            among_all = Judge(self.bench, name, misclassified=True).figures(signals, self.twins)
            values |= {f"all_{figure}": value for figure, value in among_all.items()}
            for label, fpr in judge.rates.items() if len(control_rows) else ():
                noise = control.signals(name, detector, control_rows)
                values[f"noise_flagged_{label}"] = judge.flagged(noise, self.twins[control_rows], fpr)
            lacking = ", ".join(f"{label}%" for label in RATES if label not in judge.rates)
            note = lacking and f"{judge.calibration_photos} calibration photos are too few for {lacking} false alarms"
            yield self.row("detectors", {"detector": name}, values, note)
            points = roc_points(judge.clean_scores(), judge.scores(signals, self.twins)) if judge.can_score else []
            for point, (fpr, tpr) in enumerate(points):
                yield self.row("roc", {"detector": name, "point": f"{point:02}"}, {"fpr": fpr, "tpr": tpr})

    def cam_table(self) -> Iterator[Row]:
        """Table 2, with the strength tuned on the pairs as in the paper, and (`_apart`) on the tuning images."""
        for name, spec in self.bench.settings.detectors.items():
            if isinstance(spec, CamDetectorSettings) and isinstance(
                detector := self.bench.detectors[name], CamDetector
            ):
                values = self.outcome(detector.edit, self.bench.tune(detector.edit, self.twins, detector.strength))
                apart = self.outcome(detector.edit, detector.strength)
                values |= {f"{figure}_apart": value for figure, value in apart.items()}
                layer = detector.edit.cam.layer
                yield self.row("cam", {"cam": spec.cam, "edit": spec.edit}, values, layer and f"layer {layer}")

    def outcome(self, edit: CamEdit, strength: float) -> dict[str, float]:
        """The shares of clean labels kept, true labels restored and adversarial labels changed, over all draws."""
        edited = self.measured.edited_labels(edit, strength, self.bench.settings.draws, self.rows).numpy()
        return {
            "strength": strength,
            "ospa": self.bench.kept(edit, strength, self.twins),
            "restored": float(np.mean(edited == self.pairs.labels[self.rows, None])),
            "detected": float(np.mean(edited != self.pairs.adversarial_labels[self.rows, None])),
        }

    def random_twins(self, rows: np.ndarray) -> np.ndarray:
        """Each perturbation with its signs drawn at random: as large in every norm, and aimed at nothing."""
        originals = self.pairs.originals(rows)
        noise = self.pairs.adversarial(rows) - originals
        for row, values in zip(rows, noise, strict=True):
            values *= np.random.default_rng([self.bench.seed, row]).choice(np.array([-1, 1], np.int8), values.shape)
        return (originals + noise).clip(0, 1)
