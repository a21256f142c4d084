"""From a user's file or folder, in any supported format, to train, dev and test splits."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from perturblab.core.errors import InputError
from perturblab.events.data.corrections import (
    correction_files,
    find_labels,
    read_corrections,
    read_rounds,
    relabelled,
    with_distinct_ids,
)
from perturblab.events.data.formats import has_labels, read_labelled, read_records
from perturblab.events.data.label_studio.annotations import is_export
from perturblab.events.data.records import Record, Schema, with_offsets, without_spaces
from perturblab.events.data.schema import infer_schema, read_schema
from perturblab.events.data.splitting import Splits, balanced_by, sample, split_by_date, split_by_lot
from perturblab.settings.labels import Dataset, Split

logger = logging.getLogger(__name__)

SPLITS = ("train", "dev", "test")
_WORDS_IN_NAME = {
    "schema": {"schema"},
    "train": {"train", "training"},
    "dev": {"dev", "val", "valid", "validation"},
    "test": {"test"},
    "sample": {"sample"},
}


@dataclass(frozen=True)
class SplitDataset:
    splits: Splits
    schema: Schema
    description: str
    left_out: int
    """Records dropped because their text would stand in two splits."""


def read_any(path: Path, schema: Schema | None = None) -> list[Record]:
    """The records of a file of texts, labelled or not, of a Label Studio export, or of a data set's folder."""
    if path.is_dir():
        records = list(chain(*read_parts(path, schema)[0].values()))
    elif is_export(path) or has_labels(path):
        records = _read([path], schema)
    elif records := list(read_records(path)):
        logger.warning('%s: no record has an event in its "event_list"', path)
    if not records:
        raise InputError("holds no records", path)
    return records


def read_parts(path: Path, schema: Schema | None = None) -> tuple[Splits, Schema | None]:
    """The labelled parts of a file or a folder, and the schema: the one given, or else the folder's, if any."""
    files = find_files(path)
    if (own := files.pop("schema", None)) and schema is None:
        schema = read_schema(_only(own))
    return {part: _read(paths, schema) for part, paths in files.items()}, schema


def read_progress(paths: Iterable[Path], schema: Schema | None = None) -> tuple[list[Record], list[Record]]:
    """What these files and folders have labelled so far: to learn from, and held out in files named dev or test."""
    files = [file for path in paths for file in (correction_files(path) if path.is_dir() else [path])]
    learnt = [file for file in files if _part_of(file) not in ("schema", "dev", "test")]
    return read_rounds(learnt, schema), read_rounds((one for one in files if _part_of(one) in ("dev", "test")), schema)


def split_dataset(dataset: Dataset, settings: Split, seed: int, corrections: Path | None = None) -> SplitDataset:
    """Keep a folder's official splits, or split its one part by `settings.shares`; `by_date` overrides both.

    The folder `corrections` replaces the labels of the texts that it holds, and adds those that are new.
    """
    parts, schema = read_parts(dataset.path, read_schema(dataset.schema_file) if dataset.schema_file else None)
    if corrections:
        parts = _corrected(parts, read_corrections(corrections, schema))
    for records in parts.values():
        records[:] = (replace(with_offsets(r), label_source=r.label_source or dataset.label_source) for r in records)
    everything = list(chain(*parts.values()))

    if dataset.by_date:
        test, dev = dataset.by_date.test, dataset.by_date.dev or dataset.by_date.test
        method = f"tested on the newest {test}"
        splits = split_by_date(list(with_distinct_ids(everything)), dev, test, dataset.path)
    elif len(parts) == 1:
        method = "split " + ":".join(f"{share:g}" for share in settings.shares)
        splits = split_by_lot(everything, dict(zip(SPLITS, settings.shares, strict=True)), seed)
    else:
        method, splits = _official_splits(parts, settings.dev_slice, seed)
    if empty := [name for name in SPLITS if not splits[name]]:
        raise InputError(f"too few distinct texts: the {empty[0]} split would be empty", dataset.path)
    if left_out := len(everything) - sum(map(len, splits.values())):
        logger.info("%s: left out %d records whose text would stand in two splits", dataset.path, left_out)

    if not any(record.events for record in splits["train"]):
        raise InputError("the train split holds no events", dataset.path)
    if dataset.max_train and dataset.max_train < len(splits["train"]):
        method += f"; {dataset.max_train} of {len(splits['train'])} training documents"
        splits["train"] = sample(splits["train"], dataset.max_train, seed)
    description = f"{dataset.description or dataset.path.name} ({method})"
    return SplitDataset(splits, schema or infer_schema(everything), description, left_out)


def _corrected(parts: Splits, corrections: Sequence[Record]) -> Splits:
    """A corrected text stays in its part, and a new one joins the first: train, where there is one."""
    records = list(chain(*parts.values()))
    found, added = find_labels(records, corrections)
    merged = (
        relabelled(balanced_by(old, old.events), new) if new else old for old, new in zip(records, found, strict=True)
    )
    corrected = {name: list(islice(merged, len(part))) for name, part in parts.items()}
    next(iter(corrected.values())).extend(with_distinct_ids(added, (record.id for record in records)))
    return corrected


def _official_splits(parts: Splits, dev_slice: float, seed: int) -> tuple[str, Splits]:
    if parts.keys() == set(SPLITS):
        dev = _not_in(parts["dev"], parts["test"])
        train = _not_in(parts["train"], dev + parts["test"])
        return "official splits", {"train": train, "dev": dev, "test": parts["test"]}
    held_out = "test" if "test" in parts else "dev"
    splits = split_by_lot(_not_in(parts["train"], parts[held_out]), {"train": 1 - dev_slice, "dev": dev_slice}, seed)
    return f"tested on the official {held_out}", splits | {"test": parts[held_out]}


def _not_in(records: list[Record], others: list[Record]) -> list[Record]:
    texts = {without_spaces(record.text) for record in others}
    return [record for record in records if without_spaces(record.text) not in texts]


def _read(files: list[Path], schema: Schema | None) -> list[Record]:
    """One labelled file, or any number of rounds of labelling."""
    if any(map(is_export, files)):
        return read_rounds(files, schema)
    return list(read_labelled(_only(files), schema))


def _only(files: list[Path]) -> Path:
    first, *others = files
    if others:
        raise InputError(f"cannot choose between {first.name} and {others[0].name}; keep one of them", first.parent)
    return first


def find_files(path: Path) -> dict[str, list[Path]]:
    """A data set's files by their part, in the order of _WORDS_IN_NAME. A labelled file of no named part is train."""
    if path.is_file():
        return {"train": [path]}
    if not path.is_dir():
        raise InputError("no such file or folder", path)
    found: dict[str, list[Path]] = {part: [] for part in _WORDS_IN_NAME}
    files = [one for one in sorted(path.iterdir()) if one.suffix.lower() in (".json", ".jsonl") and one.name[0] != "."]
    named = {file: _part_of(file) for file in files}
    for file, part in named.items():
        # Competitions ship their test texts without the answers, and folders hold other JSON too.
        may_be_other = part == "test" or (part is None and "train" in named.values())
        if not may_be_other or _is_labelled(file, part):
            found[part or "train"].append(file)
    samples = found.pop("sample")  # such as DuEE's sample.json, which repeats its training texts
    if not found["train"] and samples:
        found["train"] = samples
    if not found["train"] and bool(found["dev"]) == bool(found["test"]):
        raise InputError("expected one labelled .json or .jsonl file, or files named train, dev and test", path)
    return {part: files for part, files in found.items() if files}


def _is_labelled(file: Path, part: str | None) -> bool:
    try:
        return is_export(file) or has_labels(file)
    except InputError:
        if part:
            raise
        return False


def _part_of(file: Path) -> str | None:
    words = re.findall("[a-z]+", file.stem.lower())
    return next((part for part, names in _WORDS_IN_NAME.items() if names.intersection(words)), None)
