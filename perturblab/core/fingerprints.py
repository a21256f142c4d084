"""Digests of values, files and code, which tell whether a stored result still belongs to its inputs."""

import ast
import hashlib
import json
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

_LIBRARY = __name__.partition(".")[0]
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


def fingerprint(*values: Any) -> str:
    """Of JSON values. The order of a mapping's keys makes no difference."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def code_digest(*sources: ModuleType | Path) -> str:
    """Of source files and the local modules that they import, wherever the folder lies and however lines end."""
    return fingerprint(sorted(path.read_bytes().replace(b"\r\n", b"\n").hex() for path in code_files(*sources)))


def code_files(*sources: ModuleType | Path) -> set[Path]:
    """The sources and what they import from beside them or from the working folder, at any depth. Nothing is run.

    Other installed packages are not followed, and neither is perturblab from a user's code.
    """
    found: set[Path] = set()
    pending = [(source if isinstance(source, Path) else Path(source.__file__ or "")).absolute() for source in sources]
    while pending:
        if (path := pending.pop()) not in found:
            found.add(path)
            pending += _imported_files(path)
    return found


def module_files(name: str, folder: Path) -> list[Path]:
    """The files under a folder that importing the name runs: its packages', and then its own."""
    parts = name.split(".")
    stems = (folder.joinpath(*parts[: count + 1]) for count in range(len(parts)))
    return [file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")) if file.is_file()]


def _imported_files(path: Path) -> Iterator[Path]:
    root = next(folder for folder in path.parents if not (folder / "__init__.py").is_file())
    package = path.relative_to(root).parts[0]
    for name, level in imported_names(path.read_bytes()):
        top = name.partition(".")[0]
        if level:
            yield from module_files(name, path.parents[level - 1])
        elif top == package:
            yield from module_files(name, root)
        elif _LIBRARY not in (top, package) and root.name not in _INSTALL_FOLDERS:
            yield from module_files(name, root) or module_files(name, Path.cwd())


@lru_cache(maxsize=1024)
def imported_names(source: bytes) -> list[tuple[str, int]]:
    """Each name that may be a module, and its number of leading dots."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # importing the file will say so, with its line
        return []
    found = []
    for node in _statements(tree):
        if isinstance(node, ast.Import):
            found += [(alias.name, 0) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            found += [(".".join(filter(None, [node.module, alias.name])), node.level) for alias in node.names]
    return found


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """At any depth, but for those that only a type checker reads."""
    for child in ast.iter_child_nodes(node):
        is_for_types = isinstance(child, ast.If) and getattr(child.test, "id", None) == "TYPE_CHECKING"
        if not (isinstance(child, ast.expr) or is_for_types):
            yield child
            yield from _statements(child)
