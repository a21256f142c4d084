"""Prefect flows over the DVC graph: a task for each stage, schedules and artifacts."""
