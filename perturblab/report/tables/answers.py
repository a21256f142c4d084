"""The questions that a run is started for, answered in words: the best method, how surely, and the papers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import fmean

from perturblab.core.results import Row
from perturblab.report.tables.grid import Grid, figure, grids
from perturblab.report.tables.table import Table, grouped
from perturblab.report.tables.terms import Term, term

_SIGNIFICANT = 0.05
_PAPERS = "Against the papers"
_PAPER_METHODS: tuple[tuple[str, dict[str, str], str, str], ...] = (
    (
        "cam",
        {"cam": "score_cam", "edit": "wn"},
        "detected",
        "Score-CAM with weighted noise catches {} (Zhao et al.: {})",
    ),
    ("fmd", {}, "accuracy", "Feature Map Denoising's mean accuracy is {} (its paper: {})"),
)


@dataclass(frozen=True)
class Answer:
    question: str
    subject: str
    """The data set or the model."""
    winner: str
    result: str
    doubt: str
    """A few words on how sure the lead is."""
    details: dict[str, str]
    """Sentences, by their heading."""
    ranking: Grid
    narrow_ranking: Grid

    @property
    def papers(self) -> str:
        return self.details[_PAPERS]


def answers(tables: Mapping[str, Table]) -> Iterator[Answer]:
    for ranking, key, answer in (("event_ranking", "dataset", _extractor), ("ranking", "model", _detector)):
        for subject in tables[ranking].split(key) if ranking in tables else ():
            parts = {name: part for name, table in tables.items() if (part := table.split(key).get(subject))}
            yield answer(subject, parts)


def _extractor(dataset: str, tables: Mapping[str, Table]) -> Answer:
    table = tables["event_ranking"]
    best, *others = table.rows
    doubt, sureness = "", f"F1 {_interval(best.values, 'f1')}, from {best.basis.samples:,} test documents."
    if others:
        is_clear, evidence = _extractor_lead(best, others[0], _rows(tables, "event_pairs"))
        doubt = _lead(is_clear, others[0].key["system"])
        sureness = f"{doubt[0].upper()}{doubt[1:]} ({_written(others[0], 'f1')}): {evidence}. {sureness}"
    seeds = int(best.values["seeds"])
    sureness += f" Mean of {seeds} seeds." if seeds > 1 else " One seed, so the luck of training is not measured."
    details = {"How sure": sureness, _PAPERS: _extractor_papers(table), "Stands on": _basis(best, best.note)}
    spread = figure(best.values, "f1").spread * (seeds > 1)
    result = f"scores {_written(best, 'f1')} {spread}".strip() + f" F1 on {best.basis.samples:,} documents"
    narrow = grids(table, ("f1", "precision", "recall"))[0]
    return Answer("Best extractor", dataset, _winner(table, "system"), result, doubt, details, grids(table)[0], narrow)


def _extractor_lead(best: Row, second: Row, tests: list[Row]) -> tuple[bool, str]:
    systems = {best.key["system"], second.key["system"]}
    for test in tests:
        if {test.key["system"], test.key["against"]} == systems:
            p_value = test.values.get("p_holm", test.values["p_value"])  # the winner was picked from several
            return (
                p_value < _SIGNIFICANT,
                f"{'p < 0.001' if p_value < 0.001 else f'p = {p_value:.3f}'} in a paired test, adjusted for all pairs",
            )
    is_clear = best.values.get("f1_low", 0) > second.values.get("f1_high", 1)
    return is_clear, f"their intervals {'do not ' * is_clear}overlap"


def _extractor_papers(table: Table) -> str:
    compared = [
        f"{row.key['system']} {_written(row, 'f1')} against {term('f1').write(paper['f1'])}"
        for row in table.rows
        if (paper := table.papers.values(row))
    ]
    if not compared:
        reasons = sorted(map(table.papers.difference, table.rows), key=lambda reason: "no figure" in reason)
        return f"Not comparable: {reasons[0]}."
    caveat = " Their JsEE is not public, so the articles differ." * (table.rows[0].key["dataset"] == "jsee")
    return f"F1 here and in Qiang et al.: {'; '.join(compared)}.{caveat}"


def _detector(model: str, tables: Mapping[str, Table]) -> Answer:
    table = tables["ranking"]
    best, *others = table.rows
    name, rate = best.key["detector"], table.rate
    measure = f"detected_{rate}" if f"mean_detected_{rate}" in best.values else "auroc"
    by_detector = {detector: rows for (detector,), rows in grouped(_rows(tables, "detectors"), "detector").items()}
    mean, attacks = _mean(by_detector[name], measure), len(by_detector[name])
    result = f"catches {_written(best, f'mean_{measure}')} at {rate}% false alarms"
    result = f"has an AUROC of {_written(best, 'mean_auroc')}" if measure == "auroc" else result
    doubt, sureness = "", f"Over {attacks} attack{'s' * (attacks > 1)} and {best.basis.samples:,} adversarial images, "
    sureness += f"the mean is {_interval(mean, measure)}."
    if others:
        second = others[0].key["detector"]
        is_clear = mean[f"{measure}_low"] > _mean(by_detector[second], measure)[f"{measure}_high"]
        doubt = _lead(is_clear, second)
        evidence = f"({_written(others[0], f'mean_{measure}')}): their intervals {'do not ' * is_clear}overlap"
        sureness = f"{doubt[0].upper()}{doubt[1:]} {evidence}. {sureness}"
    details = {
        "How sure": sureness,
        "Where it fails": " ".join(_weaknesses(name, measure, tables)),
        _PAPERS: _detector_papers(tables),
        "Stands on": _basis(best),
    }
    result += f", worst attack {_written(best, f'worst_{measure}')}" * (attacks > 1)
    narrow = grids(table, (f"mean_{measure}", f"worst_{measure}", "false_alarms_N"))[0]
    labels = ("Detector", "Mean", "Worst attack", "False alarms")
    narrow = replace(narrow, header=list(map(Term, labels[: len(narrow.header)])))
    return Answer("Best detector", model, _winner(table, "detector"), result, doubt, details, grids(table)[0], narrow)


def _weaknesses(detector: str, measure: str, tables: Mapping[str, Table]) -> Iterator[str]:
    def own(name: str, column: str) -> list[Row]:
        return [row for row in _rows(tables, name) if row.key.get("detector") == detector and column in row.values]

    rate = tables["ranking"].rate
    worst = min(own("detectors", measure), key=lambda row: row.values[measure])
    yield f"Its worst attack is {worst.key['attack']}, at {_written(worst, measure)}."
    if edits := own("edits", flagged := f"flagged_{rate}"):
        edit = max(edits, key=lambda row: row.values[flagged])
        share = f"{_written(edit, flagged)} of {edit.basis.samples:,} images after the harmless edit {edit.key['edit']}"
        yield f"It flags {share if edit.values[flagged] else 'none of the harmlessly edited images'}."
    if attacked := own("adaptive", evaded := f"evaded_{rate}"):
        row = max(attacked, key=lambda row: row.values[evaded])
        share = f"{_written(row, evaded)} of {row.basis.samples:,} images"
        yield f"An attacker who knows it evades it on {share}{f' ({row.note})' if row.note else ''}."
    else:
        yield "It has not been tried against an attacker who knows it."


def _detector_papers(tables: Mapping[str, Table]) -> str:
    sentences, reasons = [], []
    for name, key, column, wording in _PAPER_METHODS:
        rows = [row for row in _rows(tables, name) if key.items() <= row.key.items()]
        reasons += [tables[name].papers.difference(row) for row in rows]
        if pairs := [(row.values[column], paper[column]) for row in rows if (paper := tables[name].papers.values(row))]:
            sentences.append(wording.format(*(term(column).write(fmean(side)) for side in zip(*pairs, strict=True))))
    if sentences:
        return f"By their protocol, on the attacks in common: {'; '.join(sentences)}. The photos and weights differ."
    reasons.sort(key=lambda reason: "no figure" in reason)
    return f"Not comparable: {reasons[0] if reasons else 'their methods were not run'}."


def _rows(tables: Mapping[str, Table], name: str) -> list[Row]:
    return tables[name].rows if name in tables else []


def _mean(rows: list[Row], column: str) -> dict[str, float]:
    """Attacks share their photos, so the ends of their intervals are averaged, which errs on the wide side."""
    return {name: fmean(row.values[name] for row in rows) for name in (column, f"{column}_low", f"{column}_high")}


def _winner(table: Table, key: str) -> str:
    return " = ".join(row.key[key] for row in table.rows if row.values["rank"] == 1)


def _lead(is_clear: bool, second: str) -> str:
    return f"{'clearly' if is_clear else 'not clearly'} ahead of {second}"


def _written(row: Row, column: str) -> str:
    return term(column).write(row.values[column])


def _interval(values: dict[str, float], column: str) -> str:
    low, value, high = (term(column).write(values.get(column + end, values[column])) for end in ("_low", "", "_high"))
    return f"{value} (95% interval {low} to {high})" if f"{column}_low" in values else value


def _basis(row: Row, note: str = "") -> str:
    return f"{row.basis.data}. Labels: {row.basis.labels}. Weights: {row.basis.weights}. {note}".strip()
