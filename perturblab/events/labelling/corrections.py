"""The folder of people's corrections: Label Studio exports and DuEE files, which the pipeline only ever reads."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from perturblab.core.errors import InputError
from perturblab.events.data.formats import read_labelled
from perturblab.events.data.records import Record, Schema
from perturblab.events.data.sources import HUMAN
from perturblab.events.data.spans import without_spaces
from perturblab.events.labelling.label_studio.annotations import UNDATED, Correction, is_export, read_export


def read_corrections(folder: Path, schema: Schema) -> list[Record]:
    """The newest correction of each text, in the order in which the texts were first corrected."""
    if not folder.is_dir():
        raise InputError("no such folder; make it, even if it stays empty", folder)
    newest: dict[str, tuple[Correction, Path]] = {}
    for path in _files(folder):
        for correction in _read(path, schema):
            text = without_spaces(correction.record.text)
            other, other_path = newest.get(text, (correction, path))
            undated = UNDATED in (correction.last_changed, other.last_changed)
            if undated and correction.record.events != other.record.events:
                problem = f"{correction.record.id!r} is corrected differently in {other_path.name}"
                raise InputError(f"{problem}, and no date says which is newer; remove one of the two", path)
            winner, source = max((other, other_path), (correction, path), key=lambda pair: pair[0].last_changed)
            first = min(other.first_submitted, correction.first_submitted)
            newest[text] = replace(winner, first_submitted=first), source
    return [correction.record for correction, _ in sorted(newest.values(), key=lambda pair: pair[0].first_submitted)]


def _files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.is_dir() or hidden or path.suffix.lower() == ".md":
            continue
        if path.suffix.lower() not in (".json", ".jsonl"):
            raise InputError("corrections are .json or .jsonl files; in Label Studio, export as JSON", path)
        yield path


def _read(path: Path, schema: Schema) -> list[Correction]:
    if is_export(path):
        return read_export(path, schema)
    return [Correction(replace(one, label_source=one.label_source or HUMAN)) for one in read_labelled(path, schema)]
