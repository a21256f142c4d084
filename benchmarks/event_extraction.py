"""From a corpus to its table of exercises, by each way of running a model, and each way's F1 on labelled articles.

    python -m benchmarks.event_extraction CORPUS TEST.jsonl BEST_MODEL [--small MODEL] [--every N]

The peer is the best model through ONNX Runtime's int8, on the same text after skipping.
"""

import resource
import time
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.measure import record, timed
from perturblab.core.console import run_script
from perturblab.events.data.formats import read_labelled, read_records
from perturblab.events.data.records import Record
from perturblab.events.data.sources import describe_sources
from perturblab.events.exercises import exercises
from perturblab.events.models.extractor import Extractor
from perturblab.events.models.tuning import tune_process
from perturblab.events.scoring import score


def main(corpus: Path, test: Path, best: Path, small: Path | None = None, every: int = 1) -> None:
    """--every N times only each N-th article."""
    tune_process()
    articles, gold = list(islice(read_records(corpus), 0, None, every)), list(read_labelled(test))
    figures: dict[str, Any] = {
        **{"articles": len(articles), "characters": sum(len(one.text) for one in articles)},
        **{"test_documents": len(gold), "labels": describe_sources(gold)},
    }
    if small:
        figures["small_int8"] = _measure(small, articles, gold, int8=True)
    figures["best_int8"] = _measure(best, articles, gold, int8=True)
    figures["best_float32"] = _measure(best, articles, gold, int8=False)
    if small:
        figures["ratio"] = figures["best_int8"]["seconds"] / figures["small_int8"]["seconds"]
    record("event_extraction", figures)


def _measure(model: Path, articles: list[Record], gold: list[Record], int8: bool) -> dict[str, Any]:
    loading, extractor = timed(lambda: Extractor.load(model, "cpu", int8=int8))
    started = time.process_time()
    seconds, table = timed(lambda: exercises(extractor.extract_records(iter(articles))))
    skipping = extractor.model.config.skipping
    return {
        **{"seconds": seconds, "cpu_seconds": time.process_time() - started, "loading_seconds": loading},
        "characters_read": sum(
            len("".join((skipping.applied(a.text) if skipping else a.text).split())) for a in articles
        ),
        "peak_megabytes_so_far": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 2**10,
        **{"exercises": len(table), "weights": extractor.model.config.weights},
        "f1": score(gold, extractor.extract_records(gold))["char"]["f1"],
    }


if __name__ == "__main__":
    run_script(main)
