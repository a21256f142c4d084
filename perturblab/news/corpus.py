"""The corpus: a crawl's or a file's articles in order of arrival, with reprints merged into the earliest."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from perturblab.core.duplicates import duplicate_groups
from perturblab.core.errors import InputError
from perturblab.core.results import Basis, Row
from perturblab.news.corpus_file import read_corpus_file
from perturblab.news.snapshot import Document, Snapshot, read_snapshot


@dataclass(frozen=True)
class Corpus:
    documents: list[Document]
    rows: list[Row]
    """Counts and problems, a row for each site."""


def build_corpus(source: Path, threshold: float) -> Corpus:
    """`source` is a crawl's output folder or a corpus file; texts `threshold` similar or more are merged."""
    snapshot = read_snapshot(source) if source.is_dir() else Snapshot(list(read_corpus_file(source)), {})
    if not snapshot.documents:
        raise InputError("no articles; set news.sites, or name a corpus file in news.corpus_source", source)
    groups = duplicate_groups([document.text for document in snapshot.documents], threshold)
    kept = [document for index, document in enumerate(snapshot.documents) if groups[index] == index]
    return Corpus(kept, list(_count(snapshot, kept, source)))


def _count(snapshot: Snapshot, kept: list[Document], source: Path) -> Iterator[Row]:
    read = Counter(document.site for document in snapshot.documents)
    lengths = defaultdict(list)
    for document in kept:
        lengths[document.site].append(len(document.text))
    for site, count in sorted(read.items()):
        values: dict[str, float] = {"articles": len(lengths[site]), "reprints": count - len(lengths[site])}
        if lengths[site]:
            values["median_length"] = median(lengths[site])
        basis = Basis(data=source.name, labels="none", weights="none", samples=count)
        yield Row("corpus", {"site": site}, values, basis, snapshot.problems.get(site, ""))
