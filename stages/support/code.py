"""The code that a stage runs, found from its imports.

Listed in dvc.yaml, it would triple the size of dvc.lock, which DVC rewrites after every stage.
"""

import re
from functools import cache
from pathlib import Path

import perturblab
from perturblab.core.files import files_under
from perturblab.core.fingerprints import imported_names, module_files

LIBRARY = Path(perturblab.__file__).parent

NO_EFFECT = {
    *(LIBRARY / "core" / f"{name}.py" for name in ("console", "errors", "fingerprints", "hub", "plugins", "startup")),
    LIBRARY / "core/versions.py",
    LIBRARY / "__init__.py",
    # The loader imports every section, to validate it; a stage's results depend only on those that it reads.
    LIBRARY / "settings/load.py",
    Path("stages/__init__.py"),
}
"""Modules that decide no result."""


def code_behind(script: Path) -> set[Path]:
    """The script, what it imports at any depth, and the data files of those packages.

    Classes that are looked up by name are not among it: each enters the stamp of the setting that names it.
    """
    read = re.findall(r"settings(?:\(\))?\.(\w+)", script.read_text(encoding="utf-8"))
    sections = (LIBRARY / f"settings/{section}.py" for section in read)
    found: set[Path] = set()
    pending = [script, *filter(Path.is_file, sections)]
    while pending:
        if (path := pending.pop()) not in found and path not in NO_EFFECT:
            found.add(path)
            pending += _imported_by(path)
    packages = {path.parent for path in found if path.is_relative_to(LIBRARY) and path.name != "__init__.py"}
    return found.union(*map(_data_files, packages))


def name_of(file: Path) -> str:
    """The same in every installation."""
    return str(file.relative_to(LIBRARY.parent) if file.is_absolute() else file)


def file_named(name: str) -> Path:
    return LIBRARY.parent / name if Path(name).parts[0] == LIBRARY.name else Path(name)


@cache
def _imported_by(path: Path) -> list[Path]:
    roots = {LIBRARY.name: LIBRARY.parent, "stages": Path()}
    names = (name for name, _ in imported_names(path.read_bytes()) if name.partition(".")[0] in roots)
    return [file for name in names for file in module_files(name, roots[name.partition(".")[0]])]


@cache
def _data_files(package: Path) -> list[Path]:
    places = (one for one in package.iterdir() if one.suffix != ".py" and not (one / "__init__.py").exists())
    return [file for place in places if not place.name.startswith(("_", ".")) for file in files_under(place)]
