"""What dvc.yaml declares for one stage. DVC's own resolver would add half a second to every stage."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perturblab.core.yaml_files import read_yaml

GRAPH = Path("dvc.yaml")
ABSENT = "(absent)"

_PLACEHOLDER = re.compile(r"\$\{\s*([^}\s]+)\s*\}")


@dataclass(frozen=True)
class Declaration:
    deps: list[Path]
    params: list[str]
    """Dotted keys of params.yaml."""


def declaration(stage: str, params: dict[str, Any]) -> Declaration:
    group, _, key = stage.partition("@")
    entry = read_yaml(GRAPH)["stages"][group]
    names = params | {"key": key, "item": _item(entry, key, params)}

    def filled(field: str) -> list[str]:
        texts = [text for text in entry.get("do", entry).get(field, ()) if isinstance(text, str)]
        return [_PLACEHOLDER.sub(lambda match: str(value_at(names, match[1])), text) for text in texts]

    return Declaration([Path(dep) for dep in filled("deps")], filled("params"))


def required_keys() -> list[str]:
    """The keys that stages name whatever the settings are. DVC would miss one only on reaching its stage."""
    stages = (entry.get("do", entry) for entry in read_yaml(GRAPH)["stages"].values())
    return [key for stage in stages for key in stage.get("params", ()) if isinstance(key, str) and "$" not in key]


def value_at(values: Any, key: str) -> Any:
    for part in key.split("."):
        values = values.get(part, ABSENT) if isinstance(values, dict) else ABSENT
    return values


def _item(entry: dict[str, Any], key: str, params: dict[str, Any]) -> Any:
    if "matrix" in entry:
        return dict(zip(entry["matrix"], key.split("-"), strict=False))
    items = entry.get("foreach")
    if isinstance(items, str) and (match := _PLACEHOLDER.fullmatch(items)):
        items = value_at(params, match[1])
    return items.get(key) if isinstance(items, dict) else key
