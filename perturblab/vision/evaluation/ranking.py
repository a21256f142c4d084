"""One line a detector: its mean and worst attack, beside its false alarms on harmless edits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import fmean

from perturblab.core.results import Row

_FIGURES = ("detected_5", "detected_10", "auroc", "all_detected_5")
"""Detectors are ranked by the first that all have."""


def ranking_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """From one model's tables `detectors` and `edits`. The mean decides, and the worst attack breaks ties."""
    attacks, edits = defaultdict[str, list[Row]](list), defaultdict[str, list[Row]](list)
    for row in rows:
        if row.table in ("detectors", "edits"):
            (attacks if row.table == "detectors" else edits)[row.key["detector"]].append(row)
    if not attacks:
        return
    figure = next(name for name in _FIGURES if all(name in row.values for own in attacks.values() for row in own))
    lines = [_line(own, edits[detector], figure) for detector, own in attacks.items()]

    def merit(line: Row) -> tuple[float, ...]:
        return tuple(round(line.values[name], 9) for name in (f"mean_{figure}", f"worst_{figure}", "mean_auroc"))

    for line in sorted(lines, key=merit, reverse=True):
        yield replace(line, values={"rank": 1 + sum(merit(other) > merit(line) for other in lines)} | line.values)


def _line(attacks: list[Row], edits: list[Row], figure: str) -> Row:
    first, values = attacks[0], dict[str, float]()
    for name in (name for name in _FIGURES if name in first.values):
        found = [row.values[name] for row in attacks]
        values |= {f"mean_{name}": fmean(found), f"worst_{name}": min(found)}
    notes = [f"worst attack: {min(attacks, key=lambda row: row.values[figure]).key['attack']}"]
    rate = "5" if "false_alarms_5" in first.values else "10"
    values |= {name: first.values[name] for name in (f"false_alarms_{rate}", "passes") if name in first.values}
    if flagged := {row.key["edit"]: row.values[f"flagged_{rate}"] for row in edits if f"flagged_{rate}" in row.values}:
        worst = max(flagged, key=flagged.__getitem__)
        values |= {f"mean_edit_flagged_{rate}": fmean(flagged.values()), f"worst_edit_flagged_{rate}": flagged[worst]}
        notes += [f"worst edit: {worst}"] * bool(flagged[worst])
    key = {name: value for name, value in first.key.items() if name != "attack"}
    basis = replace(first.basis, samples=sum(row.basis.samples for row in attacks))
    return Row(
        "ranking", key, values | {"families": len(attacks)}, basis, "; ".join(filter(None, [*notes, first.note]))
    )
