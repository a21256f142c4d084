"""People's corrections, as Label Studio exports and DuEE files, and how they find the articles that they correct."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

from perturblab.core.duplicates import THRESHOLD, earlier_duplicates, similarity
from perturblab.core.errors import InputError
from perturblab.events.data.formats import read_labelled, text_id
from perturblab.events.data.label_studio.annotations import UNDATED, Correction, is_export, read_export
from perturblab.events.data.records import Event, Record, Schema, without_spaces
from perturblab.events.data.sources import HUMAN

# One changed character costs a short text so many shingles that it needs a closer look.
_SHORT_TEXT, _SHORT_THRESHOLD, _SHORT_RATIO = 100, 0.4, 0.9


def read_corrections(folder: Path, schema: Schema | None = None) -> list[Record]:
    """The newest correction of each text in a folder, which the pipeline only ever reads."""
    return read_rounds(correction_files(folder), schema)


def correction_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError("no such folder; make it, even if it stays empty", folder)
    files = []
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.is_dir() or hidden or path.suffix.lower() == ".md" or path.name in ("Thumbs.db", "desktop.ini"):
            continue
        if path.suffix.lower() not in (".json", ".jsonl"):
            raise InputError("corrections are .json or .jsonl files; in Label Studio, export as JSON", path)
        files.append(path)
    return files


def read_rounds(files: Iterable[Path], schema: Schema | None = None) -> list[Record]:
    """The newest labels of each text, in the order in which the texts were first labelled."""
    newest: dict[str, tuple[Correction, Path]] = {}
    for path in files:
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
    in_order = sorted(newest.values(), key=lambda pair: pair[0].first_submitted)
    return list(with_distinct_ids(correction.record for correction, _ in in_order))


def find_labels(articles: Sequence[Record], labelled: Sequence[Record]) -> tuple[list[Record | None], list[Record]]:
    """Each article's labels, if any, and the labelled records that belong to no article.

    Labels belong to the same text, or else to the article whose text differs least, if only a little: one with their
    id before any other. Of labels for several versions of an article, the exact ones count, or else the last.
    """
    by_text = {without_spaces(record.text): record for record in labelled}
    found = [by_text.get(without_spaces(article.text)) for article in articles]
    matched = {without_spaces(record.text) for record in found if record}
    strays = [record for text, record in reversed(by_text.items()) if text not in matched]
    homeless = []
    for record, versions in zip(strays, _versions(strays, articles), strict=True):
        if not versions:
            homeless.append(record)
        elif found[versions[0]] is None:
            found[versions[0]] = record
    return found, homeless[::-1]


def relabelled(article: Record, labelled: Record) -> Record:
    """The article with new labels, and the text that they were made on, so that their offsets hold."""
    aliases = {(one.role, one.text): one.aliases for event in article.events for one in event.arguments}

    def with_aliases(event: Event) -> Event:
        """Label Studio does not carry them."""
        kept = (replace(one, aliases=one.aliases or aliases.get((one.role, one.text), ())) for one in event.arguments)
        return replace(event, arguments=tuple(kept))

    events = tuple(map(with_aliases, labelled.events))
    return replace(labelled, id=article.id, events=events, extra=labelled.extra | article.extra)


def with_distinct_ids(records: Iterable[Record], taken: Iterable[str] = ()) -> Iterator[Record]:
    """A correction from an earlier corpus may bear an id that another article has now."""
    seen = set(taken)
    for record in records:
        if record.id in seen:
            record = replace(record, id=f"{record.id}-{text_id(record.text)[:8]}")
        seen.add(record.id)
        yield record


def _read(path: Path, schema: Schema | None) -> list[Correction]:
    if is_export(path):
        return read_export(path, schema)
    return [Correction(replace(one, label_source=one.label_source or HUMAN)) for one in read_labelled(path, schema)]


def _versions(records: Sequence[Record], articles: Sequence[Record]) -> Iterator[list[int]]:
    """For each record, the articles that may be its text after an edit, the likeliest first."""
    if not records:
        return
    by_id = {article.id: index for index, article in enumerate(articles)}
    twins = list(earlier_duplicates([one.text for one in (*articles, *records)], _SHORT_THRESHOLD))
    for position, record in enumerate(records, len(articles)):
        near = {*twins[position], *(twin for other in twins[position] for twin in twins[other])}
        near = {index for index in near | {by_id.get(record.id, position)} if index < len(articles)}
        ranks = {
            index: (articles[index].id == record.id, _closeness(record, articles[index])) for index in sorted(near)
        }
        yield sorted((index for index, rank in ranks.items() if rank[1]), key=ranks.__getitem__, reverse=True)


def _closeness(first: Record, second: Record) -> float:
    """Zero unless the two are versions of one text."""
    shared = similarity(first.text, second.text)
    is_short = max(len(first.text), len(second.text)) <= _SHORT_TEXT
    is_close = is_short and SequenceMatcher(None, first.text, second.text).ratio() >= _SHORT_RATIO
    return shared if shared >= THRESHOLD or is_close else 0.0
