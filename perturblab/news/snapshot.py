"""What a crawl hands to the corpus stage: a folder with every article so far, and each site's problems."""

import json
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from pathlib import Path

from perturblab.core.errors import InputError
from perturblab.core.files import write_json, write_json_lines
from perturblab.core.json_records import read_json_records
from perturblab.core.versions import check_version

VERSION = 1
_MANIFEST, _ARTICLES = "crawl.json", "articles.jsonl"


@dataclass(frozen=True, slots=True)
class Document:
    id: str
    title: str
    date: str | None
    url: str | None
    site: str
    text: str


@dataclass(frozen=True)
class Snapshot:
    documents: list[Document]
    """In order of arrival."""
    problems: dict[str, str]
    """By site name."""
    failed: list[str] = field(default_factory=list)
    """The sites whose problem is more than a dead link or a page without text."""
    new: list[str] = field(default_factory=list)
    """The ids of the documents that the snapshot before this one lacked."""
    selectors: dict[str, str] = field(default_factory=dict)
    """By site name, a fingerprint of the selectors that its articles were read with."""


def stable_id(key: str) -> str:
    return sha256(key.encode()).hexdigest()[:16]


def write_snapshot(folder: Path, snapshot: Snapshot) -> None:
    manifest = {name: value for name, value in vars(snapshot).items() if name != "documents"}
    write_json(folder / _MANIFEST, {"version": VERSION, "articles": len(snapshot.documents)} | manifest)
    write_json_lines(folder / _ARTICLES, map(asdict, snapshot.documents))


def has_snapshot(folder: Path) -> bool:
    return (folder / _ARTICLES).exists()


def read_snapshot(folder: Path) -> Snapshot:
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        check_version(manifest.pop("version"), VERSION, folder)
        manifest.pop("articles", None)
        return Snapshot([Document(**record) for _, record in read_json_records(folder / _ARTICLES)], **manifest)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise InputError("not a crawl's output; name a corpus file, or delete it and crawl again", folder) from None
