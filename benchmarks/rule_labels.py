"""Score the labelling rules against a labelled JsEE file, and time them.

    python -m benchmarks.rule_labels LABELLED.json

A hash of the id halves the file. Write rules from the `dev` half alone (`--halves dev`), so that `held_out` stays
a fair measure.
"""

import argparse
import hashlib
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.measure import record
from perturblab.events.data.formats import read_labelled
from perturblab.events.data.records import Record
from perturblab.events.labelling.rules import label_text, mentions_exercise
from perturblab.events.scoring import score

HALVES = ("dev", "held_out")


def half_of(article: Record) -> str:
    return HALVES[hashlib.sha256(article.id.encode()).digest()[0] % 2]


def measure(gold: list[Record]) -> dict[str, Any]:
    start = time.process_time()
    predicted = [replace(article, events=tuple(label_text(article.text))) for article in gold]
    seconds = time.process_time() - start
    scores = score(gold, predicted, resamples=1000)
    with_events = [article for article in gold if article.events]
    return {
        "documents": len(gold),
        "arguments": sum(role["gold"] for role in scores["roles"].values()),
        "char": scores["char"],
        "exact": scores["exact"],
        "char_f1_by_role": {name: role["char"]["f1"] for name, role in scores["roles"].items()},
        "documents_with_events": len(with_events),
        "kept_by_filter": sum(mentions_exercise(article.text) for article in with_events),
        "characters_per_cpu_second": round(sum(len(article.text) for article in gold) / seconds),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labelled", type=Path)
    parser.add_argument("--halves", nargs="+", choices=HALVES, default=HALVES)
    options = parser.parse_args()
    articles = list(read_labelled(options.labelled))
    label_text("海军举行演习")  # loads the segmenter's dictionary outside the timing
    halves = {half: measure([one for one in articles if half_of(one) == half]) for half in options.halves}
    record("rule_labels", {"data": options.labelled.name, **halves})


if __name__ == "__main__":
    main()
