"""How commands and stages talk: JSON on stdout; progress, warnings and errors on stderr."""

import errno
import io
import json
import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import Any, cast

import typer
from tqdm import tqdm

from perturblab.core.errors import InputError


def print_json(value: Any) -> None:
    """Print one line of JSON."""
    print(json.dumps(value, ensure_ascii=False, allow_nan=False))


def progress[T](items: Iterable[T] | None, label: str, total: int | None = None) -> "tqdm[T]":
    """A progress bar that redraws rarely when stderr is a log, and not at all for quick work."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return cast("tqdm[T]", tqdm(items, desc=label, total=total, delay=2, mininterval=interval))


def new_app(help_text: str | None = None) -> typer.Typer:
    return typer.Typer(help=help_text, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


class _LevelFirst(logging.Formatter):
    """The flow reads a line's level from its first word."""

    def format(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return level + super().format(record)


def run_app(app: typer.Typer) -> None:
    """Run a command line; what the user can fix ends in one message and exit status 1."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8, whatever the locale
    logger = logging.getLogger("perturblab")
    handler = logging.StreamHandler()
    handler.setFormatter(_LevelFirst())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except Exception as error:
        # torch and safetensors wrap a failed write in errors of their own.
        if (disk_full := os.strerror(errno.ENOSPC)) in "".join(traceback.format_exception(error)):
            sys.exit(f"error: {disk_full}; free some and run this again")
        raise


def run_script(main: Callable[..., None]) -> None:
    """Run one function as a command line, its parameters as the arguments."""
    app = new_app()
    app.command()(main)
    run_app(app)
