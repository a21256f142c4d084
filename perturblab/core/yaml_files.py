"""Read a user's YAML as DVC does, and find the line of a key."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from perturblab.core.errors import InputError


def read_yaml(path: Path) -> dict[str, Any]:
    return parse_yaml(yaml_text(path), path)


def yaml_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise InputError("not found; run this in a workspace, or make one with `perturblab init DIR`", path) from None
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text, which is all that DVC reads; save the file as UTF-8", path) from None


def parse_yaml(text: str, path: Path) -> dict[str, Any]:
    try:
        values = YAML(typ="safe").load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(f"invalid YAML: {getattr(error, 'problem', error)}", path, mark and mark.line + 1) from None
    except ValueError as error:  # such as the date 2027-13-01
        raise InputError(f"invalid YAML: {error}", path) from None
    if not isinstance(values, dict):
        raise InputError("expected a mapping of settings", path)
    return values


def line_of(text: str, keys: Sequence[Any]) -> int | None:
    """The line of the innermost of the nested keys that the text has."""
    node, line = YAML().load(text), None
    for key in keys:
        if isinstance(node, CommentedMap) and key in (node.lc.data or ()):
            line, node = node.lc.key(key)[0] + 1, node[key]
        elif isinstance(node, CommentedSeq) and isinstance(key, int) and key < len(node):
            line, node = node.lc.item(key)[0] + 1, node[key]
    return line
