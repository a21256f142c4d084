"""Turn result rows into metrics, tables, plots and one HTML page."""
