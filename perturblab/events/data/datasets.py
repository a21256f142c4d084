"""From a user's file or folder to train, dev and test splits."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path

from perturblab.core.errors import InputError
from perturblab.events.data.formats import has_labels, read_labelled
from perturblab.events.data.records import Record, Schema
from perturblab.events.data.schema import infer_schema, read_schema
from perturblab.events.data.spans import with_offsets, without_spaces
from perturblab.events.data.splitting import Splits, sample, split_by_date, split_by_lot
from perturblab.settings.labels import Dataset, Split

logger = logging.getLogger(__name__)

SPLITS = ("train", "dev", "test")
_WORDS_IN_NAME = {
    "schema": {"schema"},
    "train": {"train", "training"},
    "dev": {"dev", "val", "valid", "validation"},
    "test": {"test"},
}


@dataclass(frozen=True)
class SplitDataset:
    splits: Splits
    schema: Schema
    description: str
    left_out: int
    """Records dropped because their text would stand in two splits."""


def split_dataset(dataset: Dataset, settings: Split, seed: int) -> SplitDataset:
    """Keep a folder's official splits, or split a single file by `settings.shares`; `by_date` overrides both."""
    files = _find_files(dataset.path)
    own_schema = files.pop("schema", None)
    schema = read_schema(path) if (path := dataset.schema_file or own_schema) else None
    parts = {part: _read(path, schema, dataset.label_source) for part, path in files.items()}

    if dataset.by_date:
        test, dev = dataset.by_date.test, dataset.by_date.dev or dataset.by_date.test
        method = f"tested on the newest {test}"
        splits = split_by_date([record for part in parts.values() for record in part], dev, test, dataset.path)
    elif "whole" in parts:
        method = "split " + ":".join(f"{share:g}" for share in settings.shares)
        splits = split_by_lot(parts["whole"], dict(zip(SPLITS, settings.shares, strict=True)), seed)
    else:
        method, splits = _official_splits(parts, settings.dev_slice, seed)
    if empty := [name for name in SPLITS if not splits[name]]:
        raise InputError(f"too few distinct texts: the {empty[0]} split would be empty", dataset.path)
    if left_out := sum(map(len, parts.values())) - sum(map(len, splits.values())):
        logger.info("%s: left out %d records whose text would stand in two splits", dataset.path, left_out)

    schema = schema or infer_schema(record for records in parts.values() for record in records)
    if not any(record.events for record in splits["train"]):
        raise InputError("the train split holds no events", dataset.path)
    if dataset.max_train and dataset.max_train < len(splits["train"]):
        method += f"; {dataset.max_train} of {len(splits['train'])} training documents"
        splits["train"] = sample(splits["train"], dataset.max_train, seed)
    return SplitDataset(splits, schema, f"{dataset.description or dataset.path.name} ({method})", left_out)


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


def _read(path: Path, schema: Schema | None, label_source: str | None) -> list[Record]:
    records = map(with_offsets, read_labelled(path, schema))
    return [replace(record, label_source=record.label_source or label_source) for record in records]


def _find_files(path: Path) -> dict[str, Path]:
    """A data set's files by their part: "schema", and either "whole" or "train" with "dev", "test" or both."""
    if path.is_file():
        return {"whole": path}
    if not path.is_dir():
        raise InputError("no such file or folder", path)
    found: dict[str, list[Path]] = {}
    for file in sorted(path.iterdir()):
        if file.suffix.lower() in (".json", ".jsonl") and not file.name.startswith("."):
            part = _part_of(file)
            if part != "test" or has_labels(file):  # competitions ship their test texts without the answers
                found.setdefault(part, []).append(file)
    data = found.keys() - {"schema"}
    if len(data) == 1:
        found["whole"] = found.pop(data.pop())
    elif "train" in data and data & {"dev", "test"}:
        found.pop("whole", None)  # such as DuEE's sample.json
    else:
        raise InputError("expected one labelled .json or .jsonl file, or files named train, dev and test", path)
    for first, *others in found.values():
        if others:
            raise InputError(f"cannot choose between {first.name} and {others[0].name}; keep one of them", path)
    return {part: files[0] for part, files in found.items()}


def _part_of(file: Path) -> str:
    words = re.findall("[a-z]+", file.stem.lower())
    return next((part for part, names in _WORDS_IN_NAME.items() if names.intersection(words)), "whole")
