"""From a corpus to its table of exercises, by a small model and by the best one, and their F1 on labelled articles.

    python -m benchmarks.event_extraction CORPUS TEST.jsonl BEST_MODEL SMALL_MODEL [--every N]

The peer is the best model through ONNX Runtime's int8, on the text that the small one reads.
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
from perturblab.events.models.skipping import Skipping
from perturblab.events.models.tuning import tune_process
from perturblab.events.scoring import score


def main(corpus: Path, test: Path, best: Path, small: Path, every: int = 1) -> None:
    """--every N times only each N-th article."""
    tune_process()
    articles, gold = list(islice(read_records(corpus), 0, None, every)), list(read_labelled(test))
    skipping = Extractor.load(small, "cpu").model.config.skipping
    texts = (skipping.applied(one.text) if skipping else one.text for one in articles)
    figures: dict[str, Any] = {
        **{"articles": len(articles), "characters": sum(len(one.text) for one in articles)},
        "characters_read": sum(len("".join(text.split())) for text in texts),
        **{"test_documents": len(gold), "labels": describe_sources(gold)},
    }
    figures |= {name: _measure(model, skipping, articles, gold) for name, model in (("small", small), ("best", best))}
    record("event_extraction", figures | {"ratio": figures["best"]["seconds"] / figures["small"]["seconds"]})


def _measure(model: Path, skipping: Skipping | None, articles: list[Record], gold: list[Record]) -> dict[str, Any]:
    loading, extractor = timed(lambda: Extractor.load(model, "cpu", int8=True))
    extractor.model.config.skipping = skipping
    started = time.process_time()
    seconds, table = timed(lambda: exercises(extractor.extract_records(iter(articles))))
    return {
        **{"seconds": seconds, "cpu_seconds": time.process_time() - started, "loading_seconds": loading},
        "peak_megabytes_so_far": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 2**10,
        **{"exercises": len(table), "weights": extractor.model.config.weights},
        "f1": score(gold, extractor.extract_records(gold))["char"]["f1"],
    }


if __name__ == "__main__":
    run_script(main)
