"""The one exception that reaches users as a message instead of a traceback, and the wording of validation errors."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError
    from pydantic_core import ErrorDetails


class InputError(Exception):
    """Something the user can fix: a setting, a file, missing weights."""

    def __init__(self, message: str, path: Path | str | None = None, line: int | None = None) -> None:
        place = "" if path is None else f"{path}: " if line is None else f"{path}:{line}: "
        super().__init__(place + message)


def explain(error: "ValidationError", known: Iterable[str] = (), noun: str = "setting") -> str:
    """One line on the first problem. An unknown key is compared with the `known` ones."""
    problem = first_problem(error)
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"unknown {noun} {key}{suggestion(str(problem['loc'][-1]), known)}"
    return ": ".join(filter(None, [key, problem["msg"].removeprefix("Value error, ")]))


def first_problem(error: "ValidationError") -> "ErrorDetails":
    """A misspelt key also leaves the right one missing; the misspelling is the cause."""
    return min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")


def suggestion(word: str, known: Iterable[str]) -> str:
    close = get_close_matches(word, sorted(set(known) - {word}), n=1, cutoff=0.75)
    return f"; did you mean {close[0]}?" if close else ""
