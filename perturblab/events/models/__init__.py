"""Extractors: an encoder and a head, read over windows of a text."""
