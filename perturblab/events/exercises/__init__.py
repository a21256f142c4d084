"""From articles with events to a table of real exercises, with ISO dates and country codes. Imports no torch."""

from perturblab.events.exercises.table import ExerciseTable, exercises

__all__ = ["ExerciseTable", "exercises"]
