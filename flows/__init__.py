"""Prefect flows over the DVC graph: a task for each stage, schedules and artifacts."""

from perturblab.core.startup import spare_the_collector

spare_the_collector()
