"""Time the table of exercises at 1,000 to 100,000 mentions: `python -m benchmarks.exercise_merging`.

The articles are generated, three for each exercise, half of them without its name. `spread` has 20 exercises a day,
however many there are. `crowded` puts them all into one month, where comparing each mention with every candidate
would be quadratic. Times are CPU time.
"""

import argparse
import random
import resource
import time
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from benchmarks.measure import record
from perturblab.events.countries import CODES
from perturblab.events.data.formats import read_records
from perturblab.events.exercises.mentions import read_mentions
from perturblab.events.exercises.merging import merge
from perturblab.events.exercises.passages import COUNTRY, NAME, PLACE, START, Article
from perturblab.events.labelling.rules.labeller import JOINT

FIRST_DAY = date(2015, 1, 1)
WORDS = "雷霆风暴利剑盾牌雄鹰猛虎长城闪电海燕北斗金龙蓝鲸勇士先锋烈火寒冰铁拳神箭"


def articles(count: int, days: int) -> Iterator[dict[str, Any]]:
    rng, countries = random.Random(0), sorted(CODES)[:40]
    exercises = [
        (FIRST_DAY + timedelta(rng.randrange(days)), rng.sample(countries, 2), "".join(rng.sample(WORDS, 6)))
        for _ in range(count // 3)
    ]
    for number in range(count):
        start, (one, other), word = exercises[number % len(exercises)]
        day, place, name = f"{start.month}月{start.day}日", f"{word[:3]}湾", f"{word[3:]}-{start.year}"
        spans = [(START, day), (COUNTRY, one), (COUNTRY, other), (PLACE, place), (NAME, name)]
        named = rng.random() < 0.5
        yield {
            "id": str(number),
            "date": (start + timedelta(rng.randrange(5))).isoformat(),
            "text": f"{day}，{one}与{other}在{place}举行{f'“{name}”' * named}联合演习。",
            "event_list": [
                {
                    "event_type": JOINT,
                    "trigger": "演习",
                    "arguments": [{"role": role, "argument": text} for role, text in spans[: 4 + named]],
                }
            ],
        }


def measure(count: int, days: int) -> dict[str, float]:
    started = time.process_time()
    records = read_records(articles(count, days))
    mentions = [one for raw in records for one in read_mentions(Article(raw, date.fromisoformat(raw.extra["date"])))]
    resolved = time.process_time()
    rows = [exercise.to_json() for exercise in merge(mentions)]
    merged = time.process_time()
    return {
        "true_exercises": count // 3,
        "exercises": len(rows),
        "resolving_microseconds_per_mention": round((resolved - started) / count * 1e6),
        "merging_microseconds_per_mention": round((merged - resolved) / count * 1e6),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mentions", nargs="+", type=int, default=[1000, 10_000, 30_000, 100_000])
    sizes = parser.parse_args().mentions
    figures: dict[str, Any] = {
        "spread": {count: measure(count, max(1, count // 60)) for count in sizes},
        "crowded": {count: measure(count, 28) for count in sizes},
    }
    figures["peak_megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    record("exercise_merging", figures)


if __name__ == "__main__":
    main()
