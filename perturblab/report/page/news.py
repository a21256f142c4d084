"""What the latest crawl brought, and the table of exercises."""

import csv
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from babel.core import Locale, get_global

from perturblab.core.json_records import read_json_records
from perturblab.events.data.formats import read_records
from perturblab.events.data.records import Record
from perturblab.news.snapshot import Snapshot, has_snapshot, read_snapshot
from perturblab.report.tables.markdown import escape

NEWS_ARTICLES = 500
"""Those of the latest exercises. All of a large crawl would make the page slow to open."""
_LISTED = 20


@dataclass(frozen=True)
class News:
    crawl: Snapshot = field(default_factory=lambda: Snapshot([], {}))
    exercises: list[dict[str, Any]] = field(default_factory=list)
    """Newest first, each with its `month`, and `new` if a new article mentions it."""
    basis: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, crawl_folder: Path, exercise_folder: Path) -> "News":
        crawl = read_snapshot(crawl_folder) if has_snapshot(crawl_folder) else Snapshot([], {})
        if not (exercise_folder / "summary.json").is_file():
            return cls(crawl)
        with (exercise_folder / "exercises.csv").open(encoding="utf-8-sig", newline="") as file:
            months = {row["id"]: row["month"] for row in csv.DictReader(file)}
        new, exercises = set(crawl.new), []
        for _, exercise in read_json_records(exercise_folder / "exercises.jsonl"):
            month = months[exercise["id"]] if months[exercise["id"]][:1].isdigit() else ""
            mentions = [[one["article"], one["sentence"], one.get("url")] for one in exercise["mentions"]]
            is_new = any(article in new for article, *_ in mentions)
            exercises.append(exercise | {"month": month, "new": is_new, "mentions": mentions})
        exercises.sort(key=lambda exercise: (exercise["month"], exercise["start"] or ""), reverse=True)
        return cls(crawl, exercises, json.loads((exercise_folder / "summary.json").read_bytes()))

    def sentences(self) -> list[str]:
        found = []
        if self.crawl.documents:
            found.append(f"{len(self.crawl.documents):,} articles, {len(self.crawl.new):,} new in the last crawl.")
        if self.basis:
            in_new = sum(exercise["new"] for exercise in self.exercises)
            labels = ", ".join(self.basis["label_sources"]) or "none"
            found.append(
                f"{len(self.exercises):,} exercises in {self.basis['articles']:,} articles (labels: {labels})"
                + (f", {in_new:,} in the new ones." if self.crawl.new else ".")
            )
        return found

    def failures(self) -> list[str]:
        return [f"Site {site} failed: {self.crawl.problems[site]}" for site in self.crawl.failed]

    def country_names(self) -> dict[str, str]:
        """In English, by ISO 3166 alpha-3 code."""
        aliases, names = get_global("territory_aliases"), Locale("en").territories
        codes = sorted({code for exercise in self.exercises for code in exercise["countries"]})
        return {code: names.get(aliases[code][0], code) for code in codes if code in aliases}

    def articles(self) -> list[Record]:
        """The labelled articles behind the latest exercises."""
        ids = dict.fromkeys(article for exercise in self.exercises for article, *_ in exercise["mentions"])
        places = {article: place for place, article in zip(range(NEWS_ARTICLES), ids, strict=False)}
        source = Path(self.basis.get("source", ""))
        found = {one.id: one for one in (read_records(source) if source.is_file() else ()) if one.id in places}
        return sorted(found.values(), key=lambda record: places[record.id])

    def as_markdown(self) -> str:
        """Narrow enough for a side panel."""
        new = [exercise for exercise in self.exercises if exercise["new"]]
        lines = [f"- {_describe(exercise)}" for exercise in new[:_LISTED]]
        lines += [f"- and {len(new) - _LISTED:,} more, in the report"] * (len(new) > _LISTED)
        warnings = [
            f"Site {site}: {text}" for site, text in self.crawl.problems.items() if site not in self.crawl.failed
        ]
        parts = ["### News", *(f"**{escape(text)}**" for text in self.failures())]
        parts += [escape(" ".join(self.sentences()) or "Nothing has been crawled."), *map(escape, warnings)]
        return "\n\n".join(parts + ["#### Exercises in the new articles", "\n".join(lines)] * bool(new)) + "\n"


def _describe(exercise: dict[str, Any]) -> str:
    head = " ".join(filter(None, [exercise["start"] or exercise["month"] or "undated", exercise["name"]]))
    facts = "; ".join(filter(None, [", ".join(exercise["countries"]), ", ".join(exercise["places"][:2])]))
    return f"**{escape(head)}** {escape(facts)}  \n  {escape(exercise['mentions'][0][1][:120])}"
