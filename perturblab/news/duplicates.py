"""The public place of the near-duplicate search, which both tracks use."""

from perturblab.core.duplicates import duplicate_groups

__all__ = ["duplicate_groups"]
