"""Every stored format counts its versions from 1, and a release reads all up to its own."""

from pathlib import Path

from perturblab.core.errors import InputError


def check_version(found: object, newest: int, path: Path | str, line: int | None = None) -> int:
    """The version of a stored file, if this release reads it."""
    if not str(found).isdecimal() or (version := int(str(found))) < 1:
        raise InputError(f"its format version is {found!r}, which perturblab never wrote", path, line)
    if version > newest:
        raise InputError(f"its format version is {version}, newer than {newest}; upgrade perturblab", path, line)
    return version
