"""Extraction that reads only the texts that this very model, with these settings and this code, has not read before."""

import inspect
import json
import logging
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from itertools import batched
from pathlib import Path

import torch

from perturblab.core.fingerprints import code_digest, file_digest, fingerprint
from perturblab.events.data.formats import read_records
from perturblab.events.data.records import Record
from perturblab.events.data.sources import MODEL
from perturblab.events.encoders.int8 import Int8Encoder
from perturblab.events.models.extractor import Extractor

logger = logging.getLogger(__name__)

_AT_ONCE = 256


def extract_remembered(extractor: Extractor, model: Path, records: Iterable[Record], store: Path) -> Iterator[Record]:
    """`extractor` was loaded from `model`. `store` is a file of earlier answers, which also serves a killed run."""
    identity = _identity(extractor, model)
    with closing(_open(store, identity)) as answers:
        for chunk in batched(records, _AT_ONCE):
            keys = [fingerprint(identity, record.text) for record in chunk]
            query = "SELECT events FROM answers WHERE key = ?"
            new = {
                key: one for key, one in zip(keys, chunk, strict=True) if not answers.execute(query, [key]).fetchone()
            }
            found = (json.dumps(record.events) for record in extractor.extract_records(list(new.values())))
            with answers:
                rows = ((key, identity, events) for key, events in zip(new, found, strict=True))
                answers.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", rows)
            for key, record in zip(keys, chunk, strict=True):
                events = json.loads(answers.execute(query, [key]).fetchone()[0])
                (known,) = read_records({"text": record.text, "event_list": events})
                yield replace(record, events=known.events, label_source=MODEL)


def _identity(extractor: Extractor, model: Path) -> str:
    """All that can change an answer but the text."""
    encoder = extractor.model.encoder
    kinds = Extractor, type(extractor.model.head), encoder.source if isinstance(encoder, Int8Encoder) else type(encoder)
    code = code_digest(*(Path(inspect.getfile(kind)) for kind in kinds))
    files = [file_digest(path) for path in sorted(model.iterdir()) if path.is_file()]
    runtime = version("onnxruntime") if isinstance(encoder, Int8Encoder) else None
    libraries = torch.__version__, version("transformers"), version("tokenizers"), runtime
    return fingerprint(files, code, libraries, extractor.threshold, extractor.model.device.type)


def _open(store: Path, identity: str) -> sqlite3.Connection:
    """Without the answers of any other model."""
    store.parent.mkdir(parents=True, exist_ok=True)
    answers = sqlite3.connect(store)
    try:
        with answers:
            answers.execute("CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, identity TEXT, events TEXT)")
            answers.execute("DELETE FROM answers WHERE identity != ?", [identity])
    except sqlite3.DatabaseError as error:
        answers.close()
        if isinstance(error, sqlite3.OperationalError):  # such as a full disk
            raise OSError(f"{store}: {error}") from None
        logger.warning("%s is damaged, so every text is read again", store)
        store.unlink()
        return _open(store, identity)
    return answers
