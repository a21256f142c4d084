"""A guard: a detector, calibrated for one model on clean images."""

from perturblab.vision.guard.guard import Guard, Verdict

__all__ = ["Guard", "Verdict"]
