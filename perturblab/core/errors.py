"""The one exception that reaches users as a message instead of a traceback."""

from pathlib import Path


class InputError(Exception):
    """Something the user can fix: a setting, a file, missing weights."""

    def __init__(self, message: str, path: Path | str | None = None, line: int | None = None) -> None:
        place = "" if path is None else f"{path}: " if line is None else f"{path}:{line}: "
        super().__init__(place + message)
