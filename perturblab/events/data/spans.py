"""Moved to records.py."""

from perturblab.events.data.records import with_offsets, without_spaces

__all__ = ["with_offsets", "without_spaces"]
