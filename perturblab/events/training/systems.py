"""`perturblab.train`: from a system's name and labelled records to an extractor."""

import tempfile
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from perturblab.core.errors import InputError, explain, suggestion
from perturblab.events.data.datasets import read_parts
from perturblab.events.data.formats import Source, read_labelled, read_records
from perturblab.events.data.records import Schema, with_offsets
from perturblab.events.data.schema import infer_schema, read_schema
from perturblab.events.data.splitting import Splits, split_by_lot
from perturblab.events.models.extractor import Extractor
from perturblab.events.models.storage import check_replaceable
from perturblab.events.training import trainer
from perturblab.events.training.adaptation import adapt
from perturblab.events.training.teacher import Teacher
from perturblab.settings.events import ENCODERS, HEADS, Plugins, SystemSettings, TrainingSettings

_EXERCISES = {"encoder": "bert", "piece_tokens": 512, "head": "exercise", "threshold": "dev", "skip": True}
_ARTICLES = {"batch_size": 2, "max_tokens": 2048, "averaging": 0.995, "attention_dropout": False}
SYSTEMS: dict[str, dict[str, Any]] = {
    "bert_crf": {"encoder": "bert", "head": "crf"},
    "nezha_crf": {"encoder": "nezha", "head": "crf"},
    "roformer_crf": {"encoder": "roformer", "head": "crf"},
    "roformer_fc": {"encoder": "roformer", "head": "crf", "fgm": {}},
    "span": {"encoder": "bert", "head": "span"},
    "exercises": _EXERCISES
    | {"training": _ARTICLES | {"epochs": 5, "evaluations": 5, "frozen_layers": -8, "learning_rate": 6e-5}},
    "exercises_small": _EXERCISES
    | {
        "layers": 4,
        "skip": 0.015,
        "training": _ARTICLES | {"epochs": 2, "evaluations": 4, "freeze_embeddings": True, "learning_rate": 2e-4},
    },
}

_Path = str | PathLike[str]


def train(
    system: str | Mapping[str, Any] | SystemSettings,
    data: Source,
    folder: _Path,
    *,
    dev: Source | None = None,
    schema: _Path | Mapping[str, Sequence[str]] | None = None,
    seed: int = 0,
    device: str = "auto",
    start: _Path | None = None,
    teacher: _Path | None = None,
    unlabelled: Source | None = None,
    plugins: Plugins = (),
    **settings: Any,
) -> Extractor:
    """Train on labelled records, a file or a data set's folder, write the model to `folder`, and return it.

    `settings` are the keys of a system and of `events.training` in params.yaml; `head` and `encoder` may be classes.
    Without `dev`, a tenth of the records is set aside. Without `schema`, the types and roles that occur are taken.
    `start` and `teacher` are trained models. The teacher labels `unlabelled`, whose texts also serve `adapt`.
    """
    plugins = [*plugins, *(settings[kind] for kind in ("encoder", "head") if isinstance(settings.get(kind), type))]
    chosen = settle(system, settings)
    if isinstance(schema, str | PathLike):
        schema = read_schema(Path(schema))
    given = None if schema is None else {name: tuple(roles) for name, roles in schema.items()}
    parts, known = _read(data, given)
    if dev is not None:
        parts["dev"] = [record for part in _read(dev, known)[0].values() for record in part]
    elif "dev" not in parts and (splits := split_by_lot(parts["train"], {"train": 9, "dev": 1}, seed))["train"]:
        parts |= splits
    records, held_out = parts["train"], parts.get("dev", [])
    if teacher and unlabelled is None:
        raise InputError("a teacher needs unlabelled texts to label")

    check_replaceable(Path(folder))
    with tempfile.TemporaryDirectory() as scratch:
        if chosen.adapt:
            texts = records if unlabelled is None else read_records(unlabelled)
            adapt(chosen, (record.text for record in texts), Path(scratch, "encoder"), None, device)
            chosen = chosen.on_adapted(Path(scratch, "encoder"))
        trainer.train(
            *(
                chosen,
                TrainingSettings(),
                known or infer_schema([*records, *held_out]),
                records,
                held_out,
                Path(folder),
            ),
            seed=seed,
            device=device,
            start=Path(start) if start else None,
            teacher=Teacher(Path(teacher), unlabelled or (), test=parts.get("test", ())) if teacher else None,
            plugins=plugins,
        )
    return Extractor.load(folder, device, plugins=[*plugins, chosen.encoder, chosen.head])


def settle(system: str | Mapping[str, Any] | SystemSettings, settings: Mapping[str, Any]) -> SystemSettings:
    """The system with the settings in place of its own."""
    if isinstance(system, str):
        if system not in SYSTEMS:
            raise InputError(f"unknown system {system!r}; use {', '.join(SYSTEMS)}{suggestion(system, SYSTEMS)}")
        system = SYSTEMS[system]
    fields = system.model_dump() if isinstance(system, SystemSettings) else dict(system)
    training = {key: value for key, value in settings.items() if key in TrainingSettings.model_fields}
    training = {**fields.get("training", {}), **settings.get("training", {}), **training}
    for registry in (ENCODERS, HEADS):
        if registry.kind in settings:  # options belong to the class that they were given with
            fields.pop(f"{registry.kind}_options", None)
    for key, value in settings.items():
        if key not in TrainingSettings.model_fields:
            fields[key] = _plain(value)
    try:
        TrainingSettings(**training)
        return SystemSettings.model_validate(fields | {"training": training})
    except ValidationError as error:
        raise InputError(explain(error, [*SystemSettings.model_fields, *TrainingSettings.model_fields])) from None


def _plain(value: Any) -> Any:
    if isinstance(value, type):
        return f"{value.__module__}:{value.__name__}"
    return str(value) if isinstance(value, PathLike) else value


def _read(source: Source, schema: Schema | None) -> tuple[Splits, Schema | None]:
    """A lone part is train, whatever its file's name."""
    if isinstance(source, str | PathLike):
        parts, schema = read_parts(Path(source), schema)
    else:
        parts = {"train": list(read_labelled(source, schema))}
    return {name if len(parts) > 1 else "train": [*map(with_offsets, part)] for name, part in parts.items()}, schema
