"""`perturblab.train`: from a system's name and labelled records to an extractor."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from perturblab.core.errors import InputError, explain, suggestion
from perturblab.events.data.datasets import find_files, read_any
from perturblab.events.data.formats import Source, read_labelled
from perturblab.events.data.records import Record, Schema, with_offsets
from perturblab.events.data.schema import infer_schema, read_schema
from perturblab.events.data.splitting import split_by_lot
from perturblab.events.models.extractor import Extractor
from perturblab.events.training import trainer
from perturblab.settings.events import ENCODERS, HEADS, Plugins, SystemSettings, TrainingSettings

SYSTEMS: dict[str, dict[str, Any]] = {
    "bert_crf": {"encoder": "bert", "head": "crf"},
    "nezha_crf": {"encoder": "nezha", "head": "crf"},
    "roformer_crf": {"encoder": "roformer", "head": "crf"},
    "roformer_fc": {"encoder": "roformer", "head": "crf", "fgm": {}},
    "span": {"encoder": "bert", "head": "span"},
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
    plugins: Plugins = (),
    **settings: Any,
) -> Extractor:
    """Train on labelled records, a file or a data set's folder, write the model to `folder`, and return it.

    `settings` are the keys of a system and of `events.training` in params.yaml; `head` and `encoder` may be classes.
    Without `dev`, a tenth of the records is set aside. Without `schema`, the types and roles that occur are taken.
    """
    plugins = [*plugins, *(settings[kind] for kind in ("encoder", "head") if isinstance(settings.get(kind), type))]
    chosen = settle(system, settings)
    if isinstance(data, str | PathLike) and Path(data).is_dir():
        files = find_files(Path(data))
        dev, schema = dev or _only(files.get("dev")), schema or _only(files.get("schema"))
        data = _only(files.get("train")) or data
    if isinstance(schema, str | PathLike):
        schema = read_schema(Path(schema))
    known = None if schema is None else {name: tuple(roles) for name, roles in schema.items()}
    records, held_out = _with_dev(_read(data, known), dev, known, seed)
    roles = known or infer_schema([*records, *held_out])
    options: dict[str, Any] = {"seed": seed, "device": device, "start": start and Path(start), "plugins": plugins}
    trainer.train(chosen, TrainingSettings(), roles, records, held_out, Path(folder), **options)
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
        return SystemSettings(**fields | {"training": training})
    except ValidationError as error:
        raise InputError(explain(error, [*SystemSettings.model_fields, *TrainingSettings.model_fields])) from None


def _plain(value: Any) -> Any:
    if isinstance(value, type):
        return f"{value.__module__}:{value.__name__}"
    return str(value) if isinstance(value, PathLike) else value


def _only(files: list[Path] | None) -> Path | None:
    """Several files of one part are rounds of labelling, which are read as a folder."""
    return files[0] if files and len(files) == 1 else None


def _read(source: Source, schema: Schema | None) -> list[Record]:
    records = read_any(Path(source), schema) if isinstance(source, str | PathLike) else read_labelled(source, schema)
    return list(map(with_offsets, records))


def _with_dev(
    records: list[Record], dev: Source | None, schema: Schema | None, seed: int
) -> tuple[list[Record], list[Record]]:
    if dev is not None:
        return records, _read(dev, schema)
    splits = split_by_lot(records, {"train": 9, "dev": 1}, seed)
    return (splits["train"], splits["dev"]) if splits["train"] else (records, [])
