"""What a crawl hands to the corpus stage: a folder with every article so far, and each site's problems."""

import json
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path

from perturblab.core.errors import InputError
from perturblab.core.files import write_json, write_json_lines
from perturblab.core.json_records import read_json_records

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


def stable_id(key: str) -> str:
    return sha256(key.encode()).hexdigest()[:16]


def write_snapshot(folder: Path, snapshot: Snapshot) -> None:
    write_json_lines(folder / _ARTICLES, map(asdict, snapshot.documents))
    write_json(folder / _MANIFEST, {"version": VERSION, "problems": snapshot.problems})


def read_snapshot(folder: Path) -> Snapshot:
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        if manifest["version"] > VERSION:
            raise InputError(f"this crawl has version {manifest['version']}; upgrade perturblab to read it", folder)
        documents = [Document(**record) for _, record in read_json_records(folder / _ARTICLES)]
        return Snapshot(documents, manifest["problems"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise InputError(
            "this folder is not a crawl's output; name a corpus file, or rerun the crawl", folder
        ) from None
