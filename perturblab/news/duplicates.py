"""Moved to perturblab.core.duplicates."""

from perturblab.core.duplicates import THRESHOLD, earlier_duplicates, similarity

__all__ = ["THRESHOLD", "earlier_duplicates", "similarity"]
