"""Score the table of exercises against a labelled file whose events have `resolved` dates, countries and keys.

    python -m benchmarks.exercise_table LABELLED.json [--predictions NAME=FILE]...

The newest 150 articles are `held_out`, the 120 before them `dev`, and the rest `train`. Write rules from `train`
(`--parts train`), so that `held_out` stays a fair measure. Each part becomes a table of its own, from the gold spans,
the rules' and those of each predictions file that covers it.
"""

import argparse
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb
from pathlib import Path
from statistics import quantiles
from typing import Any

from benchmarks.measure import record
from perturblab.core.json_records import read_json_records
from perturblab.events.data.formats import read_records
from perturblab.events.data.records import Event, Record
from perturblab.events.data.sources import RULES
from perturblab.events.exercises import exercises
from perturblab.events.exercises.passages import Article
from perturblab.events.labelling.rules import label_text

PARTS = {"train": slice(None, -270), "dev": slice(-270, -150), "held_out": slice(-150, None)}
RESAMPLES = 1000
NOTHING: dict[str, Any] = {"start": None, "end": None, "countries": [], "exercise": None}


@dataclass(frozen=True)
class Pair:
    """A gold mention and the table's. A missed or a spurious one has NOTHING on the other side."""

    article: str
    gold: dict[str, Any]
    found: dict[str, Any]


def align(gold: list[Record], answers: dict[str, list[Any]], labelled: list[Record]) -> Iterator[Pair]:
    """Pair the events of each article greedily, by the characters that their spans share, then by position."""
    found = defaultdict(list)
    for line in exercises(labelled):
        for mention in line["mentions"]:
            found[mention["article"]].append(mention | {"exercise": line["id"]})
    by_id = {article.id: article for article in labelled}
    for article in gold:
        passages = Article(by_id[article.id], None).passages()
        mentions = []
        for passage in passages:
            place = passage.event.trigger_start, passage.quotation
            mentions.append(next(m for m in found[article.id] if (m["trigger_start_index"], m["sentence"]) == place))
            found[article.id].remove(mentions[-1])
        costs = {
            (i, j): (-len(_marked(event) & _marked(one.event)), abs((event.trigger_start or 0) - one.position))
            for i, event in enumerate(article.events)
            for j, one in enumerate(passages)
        }
        left, right = dict(enumerate(answers[article.id])), dict(enumerate(mentions))
        for i, j in sorted(costs, key=costs.__getitem__):
            if i in left and j in right:
                yield Pair(article.id, left.pop(i), right.pop(j))
        yield from (Pair(article.id, answer, NOTHING) for answer in left.values())
        yield from (Pair(article.id, NOTHING, mention) for mention in right.values())


def _marked(event: Event) -> set[tuple[str, str]]:
    return {(argument.role, char) for argument in event.arguments for char in argument.text}


def scores(pairs: list[Pair]) -> dict[str, float]:
    """A missed mention is wrong in everything, and a spurious one's countries and pairs are false."""

    def share(key: str, length: int, shortest: int) -> float:
        asked = [one for one in pairs if len(one.gold[key] or "") >= shortest]
        return sum((one.found[key] or "")[:length] == one.gold[key][:length] for one in asked) / max(len(asked), 1)

    def pairs_within(keys: list[Hashable]) -> int:
        return sum(comb(size, 2) for size in Counter(keys).values())

    both = [one for one in pairs if one.gold["exercise"] and one.found["exercise"]]
    shared = sum(len(set(one.gold["countries"]) & set(one.found["countries"])) for one in pairs)
    codes = sum(len(one.gold["countries"]) + len(one.found["countries"]) for one in pairs)
    right = pairs_within([(one.gold["exercise"], one.found["exercise"]) for one in both])
    true = pairs_within([one.gold["exercise"] for one in pairs if one.gold["exercise"]])
    merged = pairs_within([one.found["exercise"] for one in pairs if one.found["exercise"]])
    partners = [[set(combinations(side["countries"], 2)) for side in (one.gold, one.found)] for one in pairs]
    true_partners = sum(len(gold & found) for gold, found in partners)
    given = [one for one in pairs if len(one.found["start"] or "") >= 7]
    return {
        "start_month": share("start", 7, 7),
        "start_month_or_year": share("start", 7, 4),
        "start_month_precision": sum((one.gold["start"] or "")[:7] == one.found["start"][:7] for one in given)
        / max(len(given), 1),
        "start_exact": share("start", 10, 4),
        "end_month": share("end", 7, 7),
        "countries_f1": 2 * shared / max(codes, 1),
        "partners_precision": true_partners / max(sum(len(found) for _, found in partners), 1),
        "partners_recall": true_partners / max(sum(len(gold) for gold, _ in partners), 1),
        "pairs_precision": right / max(merged, 1),
        "pairs_recall": right / max(true, 1),
        "pairs_f1": 2 * right / max(true + merged, 1),
    }


def intervals(pairs: list[Pair]) -> dict[str, list[float]]:
    """95% intervals from a bootstrap over real exercises, whose mentions stand or fall together."""
    groups = defaultdict(list)
    for index, pair in enumerate(pairs):
        groups[pair.gold["exercise"] or index].append(pair)
    rng, draws = random.Random(0), defaultdict(list)
    for _ in range(RESAMPLES):
        copies: Counter[Hashable] = Counter()
        sample = []
        for key in rng.choices(list(groups), k=len(groups)):
            copies[key] += 1  # the n-th copies live in a world of their own, so that none pairs with itself
            sample += [
                Pair(one.article, *(_in_world(side, copies[key]) for side in (one.gold, one.found)))
                for one in groups[key]
            ]
        for name, value in scores(sample).items():
            draws[name].append(value)
    headline = ("start_month", "countries_f1", "pairs_f1")
    return {name: [round(cut, 3) for cut in quantiles(draws[name], n=40)[::38]] for name in headline}


def _in_world(side: dict[str, Any], world: int) -> dict[str, Any]:
    return side | {"exercise": side["exercise"] and (side["exercise"], world)}


def measure(pairs: list[Pair]) -> dict[str, Any]:
    both = [one for one in pairs if one.gold is not NOTHING and one.found is not NOTHING]
    figures = {
        "gold_mentions": sum(one.gold is not NOTHING for one in pairs),
        "with_start_month": sum(len(one.gold["start"] or "") >= 7 for one in pairs),
        "found_mentions": sum(one.found is not NOTHING for one in pairs),
        **{name: round(value, 3) for name, value in scores(pairs).items()},
        "intervals": intervals(pairs),
    }
    if len(both) < len(pairs):
        figures["paired_mentions_only"] = {name: round(value, 3) for name, value in scores(both).items()}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labelled", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--predictions", action="append", default=[], metavar="NAME=FILE", help="an extractor's output")
    options = parser.parse_args()
    articles = sorted(read_records(options.labelled), key=lambda article: (article.extra["date"], article.id))
    answers = {
        raw["id"]: [event["resolved"] for event in raw["event_list"]] for _, raw in read_json_records(options.labelled)
    }
    predictions = {
        name: {article.id: article.events for article in read_records(path)}
        for name, _, path in (option.partition("=") for option in options.predictions)
    }
    figures: dict[str, Any] = {"data": "/".join(options.labelled.parts[-2:])}
    figures["label_sources"] = Counter(article.label_source for article in articles)
    for part in options.parts:
        gold = articles[PARTS[part]]
        spans = {
            "gold": gold,
            "rules": [replace(one, events=tuple(label_text(one.text)), label_source=RULES) for one in gold],
        }
        for name, events in predictions.items():
            if all(one.id in events for one in gold):
                spans[name] = [replace(one, events=events[one.id]) for one in gold]
        figures[part] = {"articles": len(gold), "dates": [gold[0].extra["date"], gold[-1].extra["date"]]}
        figures[part] |= {name: measure(list(align(gold, answers, labelled))) for name, labelled in spans.items()}
    record("exercise_table", figures)


if __name__ == "__main__":
    main()
