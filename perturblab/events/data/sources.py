"""Who made a record's labels, and what that means for a figure that stands on them."""

from collections import Counter
from collections.abc import Iterable

from perturblab.events.data.records import Record

HUMAN = "human"
MODEL = "model"
RULES = "rules"
KEYWORDS = "keywords"
UNSTATED = "unstated"
_MACHINES = ("keyword", "rule", "model")


def count_sources(records: Iterable[Record]) -> dict[str, int]:
    return dict(sorted(Counter(record.label_source or UNSTATED for record in records).items()))


def describe_sources(records: Iterable[Record]) -> str:
    """Such as "rules", or "human (12), rules (70)"."""
    counts = count_sources(records)
    return ", ".join(source if len(counts) == 1 else f"{source} ({count})" for source, count in counts.items())


def caveat(records: Iterable[Record]) -> str:
    """What a score against these labels does not show; empty unless a machine made some."""
    sources = [source.lower() for source in count_sources(records)]
    makers = [f"{maker}-made" for maker in _MACHINES if any(source.startswith(maker) for source in sources)]
    return f"Scored against {' and '.join(makers)} labels: shows agreement with them, not accuracy." if makers else ""
