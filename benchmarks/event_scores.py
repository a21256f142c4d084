"""Train and score the event systems on real data: `python -m benchmarks.event_scores DATA WORK [--only PATTERN]...`.

DATA holds jsee817/, jsee/, duee/ and news/huanqiu.jsonl. WORK keeps models and predictions. Each score enters
results/event_scores.json as soon as it is known, and its tallies by document enter results/event_tallies, so that the
paired tests need no WORK. A run that stands there with its present settings is not repeated, and a killed one goes on
where it was. All runs take about a day on one core with bfloat16. Several processes may share WORK and the record.
"""

import time
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache
from itertools import combinations
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import numpy as np
from filelock import FileLock

from benchmarks.measure import RESULTS, hardware, recorded
from perturblab.core.console import print_json, run_script
from perturblab.core.files import atomic_path, write_json
from perturblab.events.data.datasets import SplitDataset, split_dataset
from perturblab.events.data.formats import read_labelled, read_records, write_records
from perturblab.events.data.records import Record
from perturblab.events.models.extractor import Extractor
from perturblab.events.models.tuning import tune_process
from perturblab.events.scoring import score
from perturblab.events.scoring.scores import answers_to, count, read_gold
from perturblab.events.scoring.statistics import TEST_RESAMPLES, Tallies, holm, interval, paired_test, rates
from perturblab.events.training import trainer
from perturblab.events.training.adaptation import adapt
from perturblab.events.training.seen import Seen
from perturblab.events.training.systems import settle
from perturblab.events.training.teacher import Teacher
from perturblab.settings.events import TrainingSettings
from perturblab.settings.labels import ByDate, Dataset, Split

RECORD = RESULTS / "event_scores.json"
LABELS = {"jsee817": "model-labelled", "duee": "Baidu's annotators; trained on a 90% reconstruction of DuEE train"}

ON_CPU = {"learning_rate": 1e-4, "freeze_embeddings": True, "attention_dropout": False, "averaging": 0.99}
BRIEF = ON_CPU | {"layers": 3, "max_tokens": 512, "epochs": 3, "evaluations": 3}
CONVERGED = BRIEF | {"learning_rate": 2e-4, "batch_size": 4, "epochs": 8, "evaluations": 8, "patience": 2}
SENTENCES = {"batch_size": 16, "max_tokens": 256}
ADAPTED: dict[str, Any] = {"adapt": {}}
FGM = {
    "paper": {"epsilon": 0.5},
    "with_clean_loss": {"epsilon": 0.5, "clean_loss": True},
    "small_step": {"epsilon": 0.15},
}
TABLE4: dict[str, tuple[str, dict[str, Any]]] = {
    "bert_crf": ("bert_crf", {}),
    "nezha_crf": ("nezha_crf", ADAPTED),
    "roformer_crf": ("roformer_crf", ADAPTED),
    **{f"roformer_fc_{name}": ("roformer_fc", ADAPTED | {"fgm": fgm}) for name, fgm in FGM.items()},
}
BASELINES = "bert_crf", "roformer_crf"
WHOLE = {"max_tokens": 2048}
DEEP = ON_CPU | SENTENCES | {"learning_rate": 6e-5, "frozen_layers": -8, "epochs": 2, "evaluations": 2}


@dataclass(frozen=True)
class Run:
    data: str
    system: str
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    teacher: str | None = None


RUNS = {
    "recipe": Run("jsee817", "exercises"),
    "brief/bert_crf": Run("jsee817", "bert_crf", BRIEF),
    "student": Run("jsee817", "exercises_small", teacher="recipe"),
    **{
        f"table4/{name}/{seed}": Run("jsee817", system, CONVERGED | settings, seed)
        for name, (system, settings) in (TABLE4 | {"roformer_crf_whole": ("roformer_crf", ADAPTED | WHOLE)}).items()
        for seed in range(3)
    },
    **{f"duee/{name}": Run("duee", system, CONVERGED | SENTENCES | own) for name, (system, own) in TABLE4.items()},
    "duee_deep/bert_crf": Run("duee", "bert_crf", DEEP),
    "duee_deep/recipe": Run("duee", "exercises", DEEP | {"head": "event", "skip": False}),
}


def main(data: Path, work: Path, only: list[str] | None = None, checkpoint: str | None = None) -> None:
    """--only takes names of runs, with * as a wildcard; --checkpoint, a folder to use in place of the hub's BERT."""
    tune_process()
    for name, run in RUNS.items():
        if only and not any(fnmatch(name, pattern) for pattern in only):
            continue
        settings = settle(run.system, run.settings).model_dump(mode="json", exclude_defaults=True)
        if recorded(RECORD.stem).get(name, {}).get("settings") != settings:
            figures = {"settings": settings, "seed": run.seed} | _train(name, run, data, work, checkpoint)
            _record(name, figures | _test(name, run, data, work) | {"hardware": hardware()})
    _compare()


@cache
def splits(name: str, data: Path) -> SplitDataset:
    by_date = ByDate(test=150, dev=100) if name == "jsee817" else None
    return split_dataset(Dataset(path=data / name, by_date=by_date), Split(), 0)


def _train(name: str, run: Run, data: Path, work: Path, checkpoint: str | None) -> dict[str, Any]:
    system = settle(run.system, run.settings | {"checkpoint": checkpoint})
    dataset, corpus = splits(run.data, data), data / "news" / "huanqiu.jsonl"
    train, dev, test = (dataset.splits[part] for part in ("train", "dev", "test"))
    if system.adapt:
        adapt(system, (one.text for one in read_records(corpus)), work / name / "encoder", work / "adapted")
        system = system.on_adapted(work / name / "encoder")
    teacher = Teacher(work / run.teacher / "model", corpus, test=test) if run.teacher else None
    started = time.process_time()
    trained = trainer.train(
        system, TrainingSettings(), dataset.schema, train, dev, work / name / "model", seed=run.seed, teacher=teacher
    )
    assert trained
    return {
        **{"data": dataset.description, "labels": LABELS[run.data], "weights": trained.weights},
        **{"train": len(train), "dev": len(dev), "dev_f1": [round(point.dev_f1, 4) for point in trained.curve]},
        "cpu_minutes_of_last_sitting": round((time.process_time() - started) / 60),
    }


def _test(name: str, run: Run, data: Path, work: Path) -> dict[str, Any]:
    model = work / name / "model"
    extractor, test = Extractor.load(model), splits(run.data, data).splits["test"]
    write_records(work / name / "test.jsonl", found := extractor.extract_records(test))
    gold = read_gold(test)
    with atomic_path(_tallies_file(name)) as partial, partial.open("wb") as file:
        np.save(file, count(gold, [answers_to(gold, found)]).measures["char"])
    figures = {"threshold": extractor.threshold, "test": _scores(test, found)}
    if run.data == "jsee817" and run.system.startswith("exercises"):
        seen = Seen.of_models(model).continued([])
        others = [one for one in read_labelled(data / "jsee" / "labelled.json") if not seen.inherits(one.text)]
        figures["other_sources"] = _scores(others, extractor.extract_records(others))
    return figures


def _scores(gold: list[Record], found: list[Record]) -> dict[str, Any]:
    scores = score(gold, found, resamples=1000)
    figures = scores["char"] | {"exact_f1": scores["exact"]["f1"]}
    if any(event.trigger for record in found for event in record.events):
        figures["trigger_f1"] = scores["trigger"]["f1"]
    return {"documents": len(gold)} | {name: round(value, 4) for name, value in figures.items()}


def _compare() -> None:
    """Means and paired tests within each group of runs, over the seeds that have run."""
    groups: dict[str, dict[str, list[str]]] = {}
    for name in RUNS:
        if "/" in name and _tallies_file(name).is_file():
            group, system, *_ = name.split("/")
            groups.setdefault(group, {}).setdefault(system, []).append(name)
    record = recorded(RECORD.stem)
    for group, systems in groups.items():
        runs: dict[str, Tallies] = {}
        for system, names in systems.items():
            runs[system] = np.concatenate([np.load(_tallies_file(name)) for name in names])
            if len(names) > 1:
                _record(f"{group}: {system}", _over_seeds([record[name]["dev_f1"] for name in names], runs[system]))
        tests = {
            f"{group}: {system} against {other}": paired_test(runs[system], runs[other], 0, 0)
            for other, system in combinations(runs, 2)
            if other in BASELINES
        }
        for name, adjusted in zip(tests, holm([test["p_value"] for test in tests.values()]), strict=True):
            _record(name, tests[name] | {"p_holm": adjusted})


def _over_seeds(dev_curves: list[list[float]], tallies: Tallies) -> dict[str, float]:
    dev_f1 = float(np.mean([max(curve) for curve in dev_curves]))
    return {"seeds": len(tallies), "dev_f1": dev_f1} | rates(tallies) | interval(tallies, TEST_RESAMPLES, 0)


def _tallies_file(name: str) -> Path:
    return RESULTS / "event_tallies" / f"{name.replace('/', '-')}.npy"


def _record(name: str, figures: dict[str, Any]) -> None:
    print_json({name: figures})
    with FileLock(Path(gettempdir(), "perturblab-event-scores.lock")):  # runs may go side by side
        write_json(RECORD, recorded(RECORD.stem) | {name: figures})


if __name__ == "__main__":
    run_script(main)
