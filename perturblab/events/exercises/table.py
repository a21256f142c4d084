"""The table of exercises, and its summaries by month and by pair of countries."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from itertools import combinations
from pathlib import Path
from typing import Any, Self

from perturblab.core.console import progress
from perturblab.core.dates import normalise_date
from perturblab.core.errors import InputError
from perturblab.core.files import write_csv, write_json, write_json_lines
from perturblab.events.data.datasets import read_any
from perturblab.events.data.formats import Source, read_records
from perturblab.events.data.label_studio.annotations import is_export
from perturblab.events.data.records import Record
from perturblab.events.data.sources import RULES
from perturblab.events.exercises.mentions import Mention, read_mentions
from perturblab.events.exercises.merging import merge
from perturblab.events.exercises.passages import EXERCISE_TYPES, Article
from perturblab.events.exercises.periods import MONTH
from perturblab.events.labelling.rules import label_text, mentions_exercise
from perturblab.events.labelling.rules.labeller import JOINT

logger = logging.getLogger(__name__)

UNKNOWN = "unknown"
_COLUMNS = {
    "exercises": "id name type start end month month_from countries places articles first_reported sentence url",
    "mentions": "exercise name article reported start end countries places sentence url",
    "by_month": "month exercises joint undated countries names",
    "by_pair": "country partner exercises first last names",
    "by_month_and_pair": "month country partner exercises places names ids",
}

Line = dict[str, Any]


def exercises(records: Source, *, rules: bool = False) -> list[Line]:
    """A plain dict for each real exercise that the records' events mention, by date.

    `records` is a path, or Records or plain dicts with `text`, `event_list`, `date` and, for links, `url`.
    With `rules`, the texts are labelled by the rules first, in place of any events that they have.
    """
    return ExerciseTable.of(records, rules=rules).lines


@dataclass(frozen=True)
class _Row:
    line: Line
    mentions: tuple[Mention, ...]

    @property
    def first_reported(self) -> str | None:
        reported = self.mentions[0].reported
        return reported.isoformat() if reported else None

    def month(self) -> tuple[str, str]:
        """The month to list it under, and where that comes from. News without a date is of the present."""
        for key in ("start", "end"):
            if len(self.line[key] or "") >= MONTH:
                return self.line[key][:MONTH], key
        year = self.line["start"] or self.line["end"]
        if year:
            return year, "year"
        return (self.first_reported[:MONTH], "report") if self.first_reported else (UNKNOWN, "")


@dataclass(frozen=True)
class ExerciseTable:
    rows: list[_Row]
    summary: dict[str, Any]
    """What the table stands on: counts of articles and mentions, and who labelled them."""

    @classmethod
    def of(cls, records: Source, *, rules: bool = False) -> Self:
        path = Path(records) if isinstance(records, str | Path) else None
        mentions: list[Mention] = []
        sources: Counter[str] = Counter()
        with_events = undated = 0
        exported = path and (path.is_dir() or is_export(path))
        articles = read_any(path) if path and exported else read_records(records)
        for record in progress(_distinct(articles, path), "articles"):
            if rules:
                events = label_text(record.text) if mentions_exercise(record.text) else ()
                record = replace(record, events=tuple(events), label_source=RULES)
            sources[record.label_source or "unstated"] += 1
            if any(event.type in EXERCISE_TYPES for event in record.events):
                article = Article(record, _date_of(record, path))
                mentions += read_mentions(article)
                with_events, undated = with_events + 1, undated + (article.date is None)
        if not sources:
            logger.warning("%s holds no records", path or "the input")
        elif not (with_events or rules):
            logger.warning(
                "no record has an event of type %s; `extract` finds events with a model, and --rules without one",
                " or ".join(EXERCISE_TYPES),
            )
        if undated:
            logger.warning('%d of %d articles have no "date": 6日 and 去年 stay unresolved there', undated, with_events)
        if unknown := Counter(name for mention in mentions for name in mention.unknown_countries):
            logger.warning(
                "left out %d countries without a code, such as %s", len(unknown), unknown.most_common()[0][0]
            )

        rows = [_Row(exercise.to_json(), exercise.mentions) for exercise in merge(mentions)]
        rows.sort(key=lambda row: (row.month()[0], row.line["start"] or row.first_reported or "", row.line["id"]))
        summary = {
            "articles": sources.total(),
            "articles_with_events": with_events,
            "articles_without_date": undated,
            "mentions": len(mentions),
            "exercises": len(rows),
            "countries_without_code": dict(unknown.most_common()),
            "label_sources": dict(sorted(sources.items())),
        }
        return cls(rows, summary | ({"source": path.as_posix()} if path else {}))

    @property
    def lines(self) -> list[Line]:
        return [row.line for row in self.rows]

    def by_month(self) -> list[Line]:
        months = defaultdict(list)
        for row in self.rows:
            months[row.month()[0]].append(row)
        return [
            {
                "month": month,
                "exercises": len(rows),
                "joint": sum(row.line["type"] == JOINT for row in rows),
                "undated": sum(row.month()[1] == "report" for row in rows),
                "countries": _commonest(code for row in rows for code in row.line["countries"]),
                "names": _names(rows),
            }
            for month, rows in months.items()
        ]

    def by_pair(self) -> list[Line]:
        """The pairs of countries that exercised together, the most frequent first."""
        lines = []
        for (country, partner), rows in sorted(_by_pair(self.rows).items(), key=lambda pair: -len(pair[1])):
            months = [month for row in rows if (month := row.month()[0]) != UNKNOWN] or [UNKNOWN]
            counts = {"exercises": len(rows), "first": months[0], "last": months[-1], "names": _names(rows)}
            lines.append({"country": country, "partner": partner} | counts)
        return lines

    def by_month_and_pair(self) -> list[Line]:
        """Who exercised with whom, when and where."""
        cells = defaultdict(list)
        for pair, rows in _by_pair(self.rows).items():
            for row in rows:
                cells[row.month()[0], *pair].append(row)
        return [
            {
                "month": month,
                "country": country,
                "partner": partner,
                "exercises": len(rows),
                "places": _commonest(place for row in rows for place in row.line["places"][:3]),
                "names": _names(rows),
                "ids": [row.line["id"] for row in rows],
            }
            for (month, country, partner), rows in sorted(cells.items())
        ]

    def write(self, folder: Path | str) -> None:
        """Write exercises.jsonl, summary.json and a CSV of each table. Other files in the folder stay."""
        tables = {
            "exercises": map(_flat, self.rows),
            "mentions": (_flat_mention(row, mention) for row in self.rows for mention in row.mentions),
            "by_month": self.by_month(),
            "by_pair": self.by_pair(),
            "by_month_and_pair": self.by_month_and_pair(),
        }
        write_json_lines(Path(folder, "exercises.jsonl"), self.lines)
        for name, lines in tables.items():
            columns = _COLUMNS[name].split()
            cells = ({column: _cell(line[column]) for column in columns} for line in lines)
            write_csv(Path(folder, f"{name}.csv"), columns, cells, bom=True)
        write_json(Path(folder, "summary.json"), self.summary)


def _distinct(records: Iterable[Record], path: Path | None) -> Iterator[Record]:
    """Overlapping files that were joined repeat articles; two texts under one id would make mentions ambiguous."""
    seen: dict[str, int] = {}
    for record in records:
        if record.id not in seen:
            seen[record.id] = hash(record.text)
            yield record
        elif seen[record.id] != hash(record.text):
            raise InputError(f"two different texts have the id {record.id!r}", path)


def _date_of(record: Record, path: Path | None) -> date | None:
    written = str(record.extra.get("date") or "").strip()
    try:
        normal = normalise_date(written) if written else None
    except ValueError as error:
        raise InputError(f"record {record.id!r}: {error}", path) from None
    try:
        day = date.fromisoformat(normal or "")
    except ValueError:
        return None
    return day if 1900 <= day.year < 9000 else None  # databases write 0001-01-01 or 9999-12-31 for no date


def _by_pair(rows: Iterable[_Row]) -> dict[tuple[str, str], list[_Row]]:
    pairs = defaultdict(list)
    for row in rows:
        for pair in combinations(row.line["countries"], 2):
            pairs[pair].append(row)
    return dict(sorted(pairs.items()))


def _commonest(items: Iterable[str]) -> list[str]:
    return [item for item, _ in Counter(items).most_common()]


def _names(rows: Iterable[_Row]) -> list[str]:
    return list(dict.fromkeys(row.line["name"] for row in rows if row.line["name"]))


def _flat(row: _Row) -> Line:
    month, month_from = row.month()
    fullest = max(
        row.mentions, key=lambda one: (bool(one.start and one.start.iso == row.line["start"]), bool(one.name))
    )
    return row.line | {
        "month": month,
        "month_from": month_from,
        "articles": len({mention.article for mention in row.mentions}),
        "first_reported": row.first_reported,
        "sentence": fullest.sentence,
        "url": fullest.url,
    }


def _flat_mention(row: _Row, mention: Mention) -> Line:
    fields = {"exercise": row.line["id"], "name": mention.name and mention.name.text, "reported": mention.reported}
    return mention.to_json() | fields | {"places": list(mention.places), "url": mention.url}


def _cell(value: Any) -> Any:
    return "; ".join(value) if isinstance(value, list) else value
