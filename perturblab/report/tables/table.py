"""A table: the result rows that share a name, with the papers' figures beside comparable ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from statistics import fmean, stdev
from typing import Any

from perturblab.core.results import Basis, Row
from perturblab.report.tables.catalogue import CATALOGUE, Entry
from perturblab.report.tables.published import Papers

DECIMALS = 4
RATES = ("5", "10", "1")
"""False-alarm rates in percent. Readers see the first that there were enough photos for."""


@dataclass(frozen=True)
class Table:
    name: str
    rows: list[Row]
    papers: Papers

    @property
    def entry(self) -> Entry:
        return CATALOGUE.get(self.name, Entry(self.name.replace("_", " ").capitalize()))

    @property
    def rate(self) -> str:
        return next((rate for rate in RATES if all(_has_rate(row, rate) for row in self.rows)), RATES[0])

    def split(self, key: str) -> dict[str, "Table"]:
        """A table for each name under that key."""
        return {name: replace(self, rows=rows) for (name,), rows in grouped(self.rows, key).items()}

    def figures(self, row: Row) -> dict[str, float]:
        return row.values | {f"paper_{name}": value for name, value in self.papers.values(row).items()}

    def records(self) -> list[dict[str, Any]]:
        """Each row in full: its key, its values, the paper's, and what it stands on."""
        return [row.key | _rounded(self.figures(row)) | asdict(row.basis) | {"note": row.note} for row in self.rows]

    def columns(self) -> list[str]:
        parts: list[dict[str, Any]] = [*(row.key for row in self.rows), *(row.values for row in self.rows)]
        parts += map(self.figures, self.rows)
        names = [*(name for part in parts for name in part), *(field.name for field in fields(Basis)), "note"]
        return list(dict.fromkeys(names))

    def metrics(self) -> dict[str, Any]:
        """The values nested by key, which DVC flattens to `table.key.value`."""
        tree: dict[str, Any] = {}
        for row in self.rows:
            branch = tree
            for name in row.key.values():
                branch = branch.setdefault(name, {})
            branch.update(_rounded(row.values))
        return tree


def make_tables(rows: Sequence[Row]) -> dict[str, Table]:
    """By name, in the catalogue's order and then any that it does not know."""
    groups: dict[str, list[Row]] = {name: [] for name in CATALOGUE}
    for row in rows:
        groups.setdefault(row.table, []).append(row)
    groups["event_ranking"] = list(_rank_extractors(groups["events"]))
    papers = Papers(rows)
    return {name: Table(name, members, papers) for name, members in groups.items() if members}


def grouped(rows: Iterable[Row], *keys: str) -> dict[tuple[str, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row.key.get(key, "") for key in keys)].append(row)
    return groups


def _rank_extractors(trained: list[Row]) -> Iterator[Row]:
    for rows in grouped(trained, "dataset").values():
        means = sorted(map(_over_seeds, grouped(rows, "system").values()), key=lambda row: -row.values["f1"])
        for row in means:
            rank = 1 + sum(other.values["f1"] > row.values["f1"] for other in means)
            yield replace(row, values={"rank": rank} | row.values)


def _over_seeds(runs: list[Row]) -> Row:
    """The mean of each score, and of the ends of its interval."""
    values: dict[str, float] = {}
    for name in (name for name in runs[0].values if all(name in run.values for run in runs)):
        found = [run.values[name] for run in runs]
        values[name] = fmean(found)
        if len(runs) > 1 and not name.endswith(("_low", "_high")):
            values[f"{name}_sd"] = stdev(found)
    key = {name: runs[0].key[name] for name in ("dataset", "system")}
    return replace(runs[0], table="event_ranking", key=key, values=values | {"seeds": len(runs)})


def _has_rate(row: Row, rate: str) -> bool:
    return any(name.endswith(f"_{rate}") for name in row.values)


def _rounded(values: dict[str, float]) -> dict[str, float]:
    """Four decimals, or four significant digits of a value too small for them, such as a step of 0.1/255."""
    return {name: float(f"{v:.{DECIMALS}g}") if 0 < abs(v) < 0.01 else round(v, DECIMALS) for name, v in values.items()}
