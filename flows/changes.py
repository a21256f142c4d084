"""What differs between an earlier experiment and the workspace, in Markdown: settings, inputs and metrics."""

import json
from pathlib import Path
from typing import Any

from flows.experiments import file_at
from flows.graph import LOCK_FILE, lock_entries
from perturblab.core.yaml_files import parse_yaml
from perturblab.settings.base import PARAMS, leaves

SHOWN = 12


def describe_changes(earlier: str, experiment: str | None) -> str:
    """`earlier` is a git revision. Without an experiment's name, the command compares with the workspace."""
    lock = file_at(earlier, LOCK_FILE)
    if lock is None:
        return "No earlier run is recorded or committed, so there is nothing to compare with."
    edits, moves = _edits(parse_yaml(lock, LOCK_FILE)["stages"], lock_entries()), _moves(earlier)
    parts = [f"Compared with {_code(earlier)}.", "### Changed", _listed(edits) or "No setting or input."]
    parts += [f"### Metrics that moved: {len(moves)}", _listed(moves) or "None."]
    command = " ".join(filter(None, ["dvc metrics diff", earlier, experiment]))
    return "\n\n".join([*parts, f"```sh\n{command}\n```"])


def _edits(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """As the stages used them: a setting of a track that has not run since is no change yet."""
    settings, inputs = dict[str, tuple[Any, Any]](), dict[str, None]()
    for name in (name for name in new if name in old and name != "settings"):
        before, after = (_flat(one[name].get("params", {}).get(str(PARAMS), {})) for one in (old, new))
        settings |= {key: (before.get(key), after.get(key)) for key in before | after}
        settings = {key: values for key, values in settings.items() if values[0] != values[1]}
        hashes = {dep["path"]: dep.get("md5") for dep in old[name].get("deps", ())}
        inputs |= {dep["path"]: None for dep in new[name].get("deps", ()) if hashes.get(dep["path"]) != dep.get("md5")}
    lines = [f"{_code(key)}: {_code(before)} → {_code(after)}" for key, (before, after) in settings.items()]
    lines += [f"new stage {_code(name)}" for name in new if name not in old]
    return lines + [_code(path) for path in inputs if path.startswith("work/inputs/") or not path.startswith("work/")]


def _moves(earlier: str) -> list[str]:
    """The largest changes first, and then the metrics that came or went."""
    old, new = dict[str, Any](), dict[str, Any]()
    for path in sorted(Path("metrics").glob("*.json")):
        old |= _flat(json.loads(file_at(earlier, path) or "{}"))
        new |= _flat(json.loads(path.read_bytes()))
    moved: dict[str, Any] = {key: (old.get(key), new.get(key)) for key in new | old if old.get(key) != new.get(key)}

    def size(key: str) -> float:
        before, after = moved[key]
        are_numbers = all(isinstance(value, int | float) for value in moved[key])
        return abs(after - before) / max(1, abs(before), abs(after)) if are_numbers else 0

    return [f"{_code(key)}: {_code(moved[key][0])} → {_code(moved[key][1])}" for key in sorted(moved, key=size)[::-1]]


def _flat(values: dict[str, Any]) -> dict[str, Any]:
    return {".".join(map(str, key)): value for key, value in leaves(values) if key}


def _listed(lines: list[str]) -> str:
    rest = [f"and {len(lines) - SHOWN} more"] if len(lines) > SHOWN else []
    return "\n".join(f"- {line}" for line in [*lines[:SHOWN], *rest])


def _code(value: Any) -> str:
    text = "none" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return f"`{' '.join(text.replace('`', chr(39)).split())}`"
