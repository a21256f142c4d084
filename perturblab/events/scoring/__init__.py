"""Score predicted events against gold ones: arguments by character and exactly, triggers and whole events."""

from perturblab.events.scoring.scores import score

__all__ = ["score"]
