"""Play the labelling loop by its documented commands, with a labelled file standing in for the person.

    python -m benchmarks.labelling_loop LABELLED.json SCHEMA.json WORK --trigger TYPE=WORD,WORD ...

A fifth of the file is the test, and a tenth is left for designing the order. Both orders draw on the rest, and train
the same system from scratch after each round. Every step is kept in WORK, so a stopped run goes on where it was.
"""

import io
import json
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import numpy as np
from typer import Option

from benchmarks.measure import record
from perturblab.cli import app
from perturblab.core.console import run_script
from perturblab.core.files import write_json, write_json_lines, write_text
from perturblab.core.fingerprints import code_digest, file_digest, fingerprint
from perturblab.events.data.formats import read_labelled, write_records
from perturblab.events.data.label_studio.tasks import to_task
from perturblab.events.data.records import Record
from perturblab.events.data.splitting import split_by_lot
from perturblab.events.labelling import prelabel
from perturblab.events.scoring import score
from perturblab.events.training import systems

ORDERS = ("teaching", "random")
SETTINGS = ["layers=3", "epochs=8", "max_tokens=256", "learning_rate=2e-4", "head_learning_rate=1.5e-3"]
SETTINGS += ["freeze_embeddings=true", "evaluations=1"]  # a dev split of a few texts cannot choose between weights


def perturblab(*arguments: object) -> str:
    with redirect_stdout(io.StringIO()) as output:
        app([str(argument) for argument in arguments], standalone_mode=False)
    return output.getvalue()


def repeated(option: str, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


def submit(tasks: list[dict[str, Any]], truth: dict[str, Record]) -> list[dict[str, Any]]:
    """What Label Studio exports once the person has corrected each task."""
    answers = (to_task(truth[task["data"]["record_id"]], 0)["predictions"] for task in tasks)
    return [task | {"annotations": answer} for task, answer in zip(tasks, answers, strict=True)]


def documents_needed(sizes: Sequence[int], curve: Sequence[float], f1: float) -> int | None:
    """Where a curve first reaches `f1`, interpolated on a log scale; None outside what was measured."""
    if not curve[0] <= f1 <= max(curve):
        return None
    return round(float(np.exp(np.interp(f1, np.maximum.accumulate(curve), np.log(sizes)))))


def main(
    labelled: Path,
    schema: Path,
    work: Path,
    trigger: Annotated[list[str] | None, Option(help="As for prelabel.")] = None,
    sizes: Annotated[str, Option(help="Documents labelled after each round.")] = "50,100,200,400",
    random_sizes: Annotated[str | None, Option(help="The same for the random order, if it is to go further.")] = None,
    seeds: int = 3,
    system: str = "span",
    setting: Annotated[list[str] | None, Option("--set", help="As for train.")] = None,
) -> None:
    settings, triggers = [*SETTINGS, *(setting or ())], trigger or []
    rounds_of = {"teaching": json.loads(f"[{sizes}]"), "random": json.loads(f"[{random_sizes or sizes}]")}
    code = code_digest(prelabel, systems)
    work /= fingerprint(code, file_digest(labelled), file_digest(schema), triggers, system, settings)[:12]
    parts = split_by_lot(list(read_labelled(labelled)), {"train": 7, "dev": 1, "test": 2}, 0)
    truth, pool, test = {one.id: one for one in parts["train"]}, work / "pool.jsonl", work / "test.jsonl"
    write_json_lines(pool, ({"id": one.id, "text": one.text} for one in truth.values()))
    write_records(test, parts["test"])

    def play(order: str, seed: int) -> list[tuple[Path, list[Record]]]:
        """After each round, the predictions for the test, and all that is labelled."""
        played: list[tuple[Path, list[Record]]] = []
        done: list[Record] = []
        exports: list[Path] = []
        model = None
        for size in rounds_of[order]:
            folder = work / f"{order}-{seed}-{'-'.join([*(str(len(one)) for _, one in played), str(size)])}"
            rounds, predictions = folder / "rounds", folder / "predictions.jsonl"
            exports.append(rounds / f"{size}.json")
            if not exports[-1].exists():
                rounds.mkdir(parents=True, exist_ok=True)
                for earlier in exports[:-1]:
                    write_text(rounds / earlier.name, earlier.read_text("utf-8"))
                options = ["--schema", schema, *repeated("--trigger", triggers), "--labelled", rounds, "--tasks"]
                options += ["--order", order, "--seed", seed, "--limit", size - len(done)]
                options += ["--model", model] if model and order == "teaching" else []
                write_json(exports[-1], submit(json.loads(perturblab("prelabel", pool, *options)), truth))
            model = folder / "model"
            if not predictions.exists():
                options = ["--schema", schema, "-o", model, "--seed", seed, *repeated("--set", settings)]
                perturblab("train", system, rounds, *options)
                write_text(predictions, perturblab("extract", test, "--model", model))
            done = done + [truth[task["data"]["record_id"]] for task in json.loads(exports[-1].read_bytes())]
            played.append((predictions, done))
        return played

    runs = [{order: play(order, seed) for order in ORDERS} for seed in range(seeds)]
    curves: dict[str, dict[int, dict[str, Any]]] = {order: {} for order in ORDERS}
    for order in ORDERS[::-1]:
        for index, size in enumerate(rounds_of[order]):
            predictions, done = zip(*(run[order][index] for run in runs), strict=True)
            compared = order == "teaching" and size in rounds_of["random"]
            rival = [run["random"][rounds_of["random"].index(size)][0] for run in runs] if compared else None
            scores = score(test, *predictions, against=rival, resamples=2000)
            curves[order][size] = scores["char"] | {
                "against_random": scores.get("against"),
                "arguments": fmean(sum(len(e.arguments) for one in run for e in one.events) for run in done),
                "characters": fmean(sum(len(one.text) for one in run) for run in done),
            }
    by_chance = [point["f1"] for point in curves["random"].values()]
    for point in curves["teaching"].values():
        point["random_needs"] = documents_needed(rounds_of["random"], by_chance, point["f1"])
    basis = {"data": f"{labelled.parent.name}/{labelled.name}", "pool": len(truth), "test": len(parts["test"])}
    record(
        "labelling_loop",
        basis | {"system": system, "settings": settings, "triggers": triggers, "seeds": seeds} | curves,
    )


if __name__ == "__main__":
    run_script(main)
