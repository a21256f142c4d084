"""Paired tests between the systems of one data set, as result rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from perturblab.core.results import Basis, Row
from perturblab.events.data.formats import Source
from perturblab.events.data.sources import caveat
from perturblab.events.scoring.scores import answers_to, count, read_gold
from perturblab.events.scoring.statistics import holm, paired_test


@dataclass(frozen=True)
class System:
    runs: Sequence[Source]
    """The predictions of each seed."""
    basis: Basis


def significance_rows(dataset: str, test: Source, systems: Mapping[str, System]) -> Iterator[Row]:
    """A row for each system against each that is named before it, on the texts that all their runs answer."""
    gold = read_gold(test)
    note, tallies, answered = caveat(gold), {}, {}
    for name, system in systems.items():
        runs = [answers_to(gold, run) for run in system.runs]
        tallies[name] = count(gold, runs).measures["char"]
        answered[name] = {index for index, answers in enumerate(zip(*runs, strict=True)) if all(answers)}

    tests = []
    for other, name in combinations(systems, 2):
        if shared := sorted(answered[name] & answered[other]):
            weights = " against ".join(dict.fromkeys(systems[one].basis.weights for one in (name, other)))
            basis = replace(systems[name].basis, weights=weights, samples=len(shared))
            one_seed = min(len(tallies[name]), len(tallies[other])) == 1
            limit = "With one seed, the test leaves out the luck of training." if one_seed else ""
            values = paired_test(tallies[name][:, shared], tallies[other][:, shared], 0, 0)
            key = {"dataset": dataset, "system": name, "against": other}
            tests.append(Row("event_pairs", key, values, basis, f"{note} {limit}".strip()))
    for row, adjusted in zip(tests, holm([row.values["p_value"] for row in tests]), strict=True):
        yield replace(row, values=row.values | {"p_holm": adjusted})
