"""Switch params.yaml to a profile, keeping its comments and every setting that the profile does not name."""

from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from perturblab.core.errors import InputError
from perturblab.core.files import atomic_path
from perturblab.settings.load import PARAMS, load_settings, parse_yaml, read_params

Key = tuple[str, ...]


def apply_profile(name: str, workspace: Path = Path()) -> list[str]:
    """Copy each `section.key` of profiles/NAME.yaml over the one in params.yaml; return the keys that changed."""
    params_path = workspace / PARAMS
    text = read_params(params_path)
    profiles = {path.stem: path for path in sorted((workspace / "profiles").glob("*.yaml"))}
    if name not in profiles:
        raise InputError(f"unknown profile {name!r}; choose from {', '.join(profiles)}")
    profile = read_params(profiles[name])
    old_spans, new_spans = _spans(text, params_path), _spans(profile, profiles[name])
    if unknown := [".".join(key) for key in new_spans if key not in old_spans]:
        raise InputError(f"{', '.join(unknown)} is not in {params_path}", profiles[name])

    # Splicing text keeps comments in place; a YAML round trip loses those that follow a replaced block.
    changed = []
    for key in sorted(new_spans, key=lambda key: -old_spans[key].start):
        old, new = old_spans[key], profile[new_spans[key]]
        if text[old] != new:
            text = text[: old.start] + new + text[old.stop :]
            changed.append(".".join(key))
    with atomic_path(params_path) as draft:
        draft.write_text(text, encoding="utf-8")
        try:
            load_settings(draft)
        except InputError as error:
            cause = str(error).replace(str(draft), str(params_path))
            raise InputError(f"profile {name} would give invalid settings, so nothing changed: {cause}") from None
    return changed[::-1]


def _spans(text: str, path: Path) -> dict[Key, slice]:
    """Where the value of each top-level scalar and each `section.key` stands, from its key's end."""
    if not isinstance(parse_yaml(text, path), dict):
        raise InputError("expected a mapping of settings", path)
    spans: dict[Key, slice] = {}
    for section, body in YAML(typ="safe", pure=True).compose(text).value:
        if isinstance(body, MappingNode):
            spans |= {(section.value, key.value): slice(key.end_mark.index, _end(value)) for key, value in body.value}
        else:
            spans[section.value,] = slice(section.end_mark.index, _end(body))
    return spans


def _end(node: Node) -> int:
    """A block ends with its last value; the parser's own end mark lies past the next key's comments."""
    if isinstance(node, MappingNode | SequenceNode) and not node.flow_style:
        return _end(node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1])
    return node.end_mark.index
