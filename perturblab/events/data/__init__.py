"""Labelled records, their file formats and their splits."""
