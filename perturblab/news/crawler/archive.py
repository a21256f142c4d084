"""The archive of raw pages: one SQLite file, to which pages are added and from which none is removed."""

import json
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from perturblab.core.errors import InputError
from perturblab.core.versions import check_version
from perturblab.news.crawler.fetch import Page
from perturblab.news.pages.article import Article

_MIGRATIONS = (
    """
    CREATE TABLE visits (id INTEGER PRIMARY KEY, url TEXT NOT NULL, crawl TEXT NOT NULL, page BLOB);
    CREATE TABLE lists (key TEXT PRIMARY KEY, links TEXT NOT NULL);
    CREATE TABLE arrivals (position INTEGER PRIMARY KEY, url TEXT NOT NULL UNIQUE, article TEXT NOT NULL);
    """,
    "ALTER TABLE visits ADD final_url TEXT; ALTER TABLE visits ADD charset TEXT;",
)
VERSION = len(_MIGRATIONS)


class Visit(NamedTuple):
    id: int
    url: str
    crawl: str
    has_page: bool
    """False if the server said that there is no such page."""


class Archive:
    """Safe to share between threads. Each write is committed at once, so a kill loses no finished page."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._lock = threading.Lock()

    def add_visit(self, url: str, crawl: str, page: Page | None) -> Visit:
        content = (zlib.compress(page.body, 3), page.url, page.charset) if page else (None, None, None)
        with self._lock, self._database:
            statement = "INSERT INTO visits (url, crawl, page, final_url, charset) VALUES (?, ?, ?, ?, ?)"
            row = self._database.execute(statement, (url, crawl, *content)).lastrowid
        return Visit(row or 0, url, crawl, page is not None)

    def visits(self) -> list[Visit]:
        rows = self._read("SELECT id, url, crawl, typeof(page) = 'blob' FROM visits ORDER BY id")
        return [Visit(*row) for row in rows]

    def page(self, visit: Visit) -> Page:
        [(packed, url, charset)] = self._read("SELECT page, final_url, charset FROM visits WHERE id = ?", visit.id)
        return Page(url or visit.url, zlib.decompress(packed), charset)

    def links(self, key: str) -> list[str]:
        """All that a list held, up to its last walk without a problem."""
        rows = self._read("SELECT links FROM lists WHERE key = ?", key)
        return json.loads(rows[0][0]) if rows else []

    def save_links(self, key: str, links: list[str]) -> None:
        self._write("INSERT OR REPLACE INTO lists VALUES (?, ?)", [(key, json.dumps(links))])

    def register(self, articles: Mapping[str, Article]) -> list[str]:
        """Give each new address the next position, for good; return the addresses of `articles` by position."""
        self._write(
            "INSERT INTO arrivals (url, article) VALUES (?, ?)"
            " ON CONFLICT (url) DO UPDATE SET article = excluded.article WHERE article != excluded.article",
            ((url, json.dumps(asdict(article), ensure_ascii=False)) for url, article in articles.items()),
        )
        return [url for (url,) in self._read("SELECT url FROM arrivals ORDER BY position") if url in articles]

    def registered(self) -> dict[str, Article]:
        """By address, each article as the last crawl to include it read it."""
        return {url: Article(**json.loads(fields)) for url, fields in self._read("SELECT url, article FROM arrivals")}

    def _read(self, query: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._database.execute(query, values).fetchall()

    def _write(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
        with self._lock, self._database:
            self._database.executemany(statement, rows)


@contextmanager
def open_archive(folder: Path) -> Iterator[Archive]:
    """Open or start the archive in `folder`, and keep other crawls out of it meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "pages.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=0, check_same_thread=False)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version:
                check_version(version, VERSION, path)
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; BEGIN EXCLUSIVE; COMMIT")
            for reached, migration in enumerate(_MIGRATIONS[version:], version + 1):
                database.executescript(f"BEGIN; {migration} PRAGMA user_version = {reached}; COMMIT")
            yield Archive(database)
    except (sqlite3.DatabaseError, zlib.error) as error:
        busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        raise InputError(
            "another crawl is using this archive" if busy else f"unusable archive: {error}", path
        ) from None
