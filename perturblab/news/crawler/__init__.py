"""Fetching news sites into an archive of raw pages."""
