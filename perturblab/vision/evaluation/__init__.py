"""The experiments that measure detectors on pair sets."""
