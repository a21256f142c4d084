"""Stamps: digests of the inputs that DVC cannot see, in one small file for each named setting, which stages depend on.

DVC does not hash through linked folders, and cannot know which file holds a plugin, or what the hub serves by a name.
"""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from perturblab.core.errors import InputError
from perturblab.core.files import files_under, linked_folders, write_json
from perturblab.core.fingerprints import code_files, file_digest, fingerprint, module_files
from perturblab.core.hub import cached_digest, published_digest
from perturblab.core.plugins import is_plugin, plugin_files, split_name
from perturblab.settings.base import DERIVED, leaves
from perturblab.settings.events import ENCODERS, HEADS, EventSettings
from stages.support.code import NO_EFFECT, code_behind, file_named, name_of

STAMPS = Path("work/inputs")
STATE = Path(".dvc/tmp/perturblab")

UNDECLARED = ("files", "schema_file")
"""Optional keys, which dvc.yaml cannot name. Their content is stamped whole; of other folders, only what is linked."""

_published_digest = cache(published_digest)  # several systems share one checkpoint


def write_stamp(path: Path, *entries: BaseModel, code: Iterable[str] = ()) -> None:
    """`code` adds classes that the entries run but do not name as `module:Class`."""
    whole = [str(folder) for entry in entries for folder in getattr(entry, "own_folders", ())]
    linked, classes = list[str](), [*code]
    for key, value in leaves(list(entries)):
        if isinstance(value, Path) and not any(map(value.is_relative_to, DERIVED)):
            (whole if key[-1] in UNDECLARED else linked).append(str(value))
        elif isinstance(value, str) and is_plugin(value):
            classes.append(value)
        elif isinstance(value, str) and "options" in str(key) and os.path.isfile(value):  # noqa: PTH113  (never raises)
            whole.append(value)
    for place in map(Path, whole):
        _require_apart(place)
        _check_out(place)
    sources = {name: files for name in classes if (files := _code_of(name, whole))}
    hub = [(repo, tuple(patterns)) for entry in entries for repo, patterns in getattr(entry, "hub_files", ())]
    stamp = {
        "whole": {place: _digest(Path(place)) for place in whole},
        "linked": {place: _linked_digest(Path(place)) for place in linked if not Path(place).is_file()},
        "code": {name: _code_digest(files) for name, files in sources.items()},
        "hub": [[repo, patterns, _published_digest(repo, patterns)] for repo, patterns in hub],
        "own_code": sorted({str(own) for files in sources.values() for file in files if (own := _in_workspace(file))}),
    }
    write_json(path, stamp)


def write_code_stamp(path: Path, script: Path) -> None:
    write_json(
        path, {"scripts": {name_of(file): file_digest(file) for file in sorted(code_behind(script), key=name_of)}}
    )


def any_models_code(events: EventSettings) -> list[str]:
    """What a stored model may run. Which part it does run stands in its folder, which a later stage may write."""
    return [*ENCODERS.builtins.values(), *HEADS.builtins.values(), *events.plugins]


def outdated(stamps: Iterable[Path]) -> Iterator[str]:
    """What is no longer as the stamps say."""
    for stamp in map(_read, stamps):
        yield from (name for name, digest in stamp["scripts"].items() if file_digest(file_named(name)) != digest)
        yield from (place for place, digest in stamp["whole"].items() if _digest(Path(place)) != digest)
        yield from (place for place, digest in stamp["linked"].items() if _linked_digest(Path(place)) != digest)
        yield from (name for name, was in stamp["code"].items() if _code_digest(_code_of(name, stamp["whole"])) != was)
        for repo, patterns, digest in stamp["hub"]:
            # A cluster node's cache may be behind.
            if cached_digest(repo, patterns) != digest and published_digest(repo, patterns) != digest:
                yield f"the weights of {repo}"


def stamped_files(stamp: Path) -> list[Path]:
    """The user's files that a stage reads though dvc.yaml does not name them."""
    fields = _read(stamp)
    return [Path(place) for place in (*fields["whole"], *fields["own_code"])]


def _read(stamp: Path) -> dict[str, Any]:
    return defaultdict(dict, json.loads(stamp.read_bytes()))


def dvc_file_of(place: Path) -> Path | None:
    """Where the place, or a folder above it, is under `dvc add`."""
    return next((file for above in (place, *place.parents) if (file := Path(f"{above}.dvc")).is_file()), None)


def _require_apart(place: Path) -> None:
    if Path.cwd().is_relative_to(place.resolve()):
        raise InputError("holds the whole workspace; keep a model's files in a folder of their own", place.resolve())


def _check_out(place: Path) -> None:
    """A queued experiment checks out only the data that dvc.yaml names."""
    if not place.exists() and (added := dvc_file_of(place)):
        subprocess.run([sys.executable, "-m", "dvc", "--quiet", "checkout", added], check=False)


def _code_of(name: str, folders: Iterable[str]) -> set[Path]:
    """Empty where the text only looks like `module:Class`. A model's module lies among its own files."""
    sources: list[Path] = []
    with suppress(InputError):
        module, _ = split_name(name)
        sources = [file for folder in folders for file in module_files(module, Path(folder))] or plugin_files(name)
    return code_files(*sources) - NO_EFFECT


def _code_digest(files: set[Path]) -> str:
    return fingerprint(sorted(map(file_digest, files)))


def _in_workspace(file: Path) -> Path | None:
    is_installed = {"site-packages", "perturblab"} & set(Path(os.path.relpath(file)).parts)
    return file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) and not is_installed else None


def _linked_digest(folder: Path) -> str | None:
    digests = {str(link.relative_to(folder)): _digest(link) for link in linked_folders(folder)}
    return fingerprint(digests) if digests else None


def _digest(place: Path) -> str:
    """Of content, so that another clone gets the same. A file is read again only when its size or times change."""
    memory = STATE / f"{fingerprint(str(place.absolute()))}.json"
    known: dict[str, Any] = json.loads(memory.read_bytes()) if memory.is_file() else {}
    found = {}
    for file in files_under(place, follow_links=True):
        stat, name = file.stat(), ascii(str(file.relative_to(place)))
        state = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        found[name] = known[name] if known.get(name, [])[1:] == state else [file_digest(file), *state]
    if found != known:
        write_json(memory, found)
    return fingerprint({name: digest for name, (digest, *_) in found.items()})
