"""Switch params.yaml to a profile, keeping its comments, the user's own entries and what the profile does not name."""

import json
import logging
from pathlib import Path
from typing import Any, get_origin

from perturblab.core.errors import InputError
from perturblab.core.files import write_text
from perturblab.core.yaml_files import parse_yaml, read_yaml, yaml_text
from perturblab.settings.base import PARAMS, Section
from perturblab.settings.load import Settings, parse_settings
from perturblab.workspace.params_text import Key, ParamsText

logger = logging.getLogger(__name__)


def apply_profile(name: str, workspace: Path = Path()) -> list[str]:
    """Copy each `section.key` of profiles/NAME.yaml over the one in params.yaml; return the keys that changed."""
    path = workspace / PARAMS
    current = _settings(read_yaml(path))
    files = {file.stem: file for file in sorted((workspace / "profiles").glob("*.yaml"))}
    if name not in files:
        raise InputError(f"unknown profile {name!r}; choose from {', '.join(files)}")
    profiles = {stem: _settings(read_yaml(file)) for stem, file in files.items()}
    chosen, last = profiles[name], profiles.get(current.get(("profile",), ""), {})
    if unknown := [".".join(key) for key in chosen if key not in current]:
        raise InputError(f"{', '.join(unknown)} is not in {path}; `perturblab init . --update` adds keys", files[name])

    before = after = ParamsText(yaml_text(path))
    profile = ParamsText(yaml_text(files[name]))
    notices = []
    for key, value in chosen.items():
        after = after.with_value(key, profile.value(key))
        given = [one[key] for one in profiles.values() if key in one]
        if not _holds_named_entries(key):
            notices += [] if current[key] in given else [f"replaced your {'.'.join(key)}{before.value(key)}"]
            continue
        edited = [entry for entry, mine in current[key].items() if all(one.get(entry) != mine for one in given)]
        own = [
            entry
            for entry in edited
            if entry not in value or not _is_edit(current[key][entry], last.get(key, {}).get(entry))
        ]
        after = _with_own_entries(after, before, key, own)
        notices += [f"kept your {'.'.join(key)}.{entry}" for entry in own]
        notices += [f"replaced your {'.'.join(key)}.{before.line((*key, one))}" for one in edited if one not in own]

    try:
        parse_settings(after.text, path)
    except InputError as error:
        raise InputError(f"profile {name} would give invalid settings, so nothing changed: {error}") from None
    write_text(path, after.text)
    for notice in notices:
        logger.info(notice)
    return [".".join(key) for key in chosen if after.value(key) != before.value(key)]


def add_missing_settings(workspace: Path, template: Path) -> list[str]:
    """Write out the defaults that a newer dvc.yaml may name. No setting changes its value."""
    path = workspace / PARAMS
    params = ParamsText(yaml_text(path))
    defaults = parse_settings(params.text, path).model_dump(mode="json")
    shipped = _settings(read_yaml(template))
    missing = [key for key in shipped if key not in _settings(parse_yaml(params.text, path))]
    for key in missing:
        default = defaults[key[0]][key[1]] if key[1:] else defaults[key[0]]
        value = shipped[key] if default is None and shipped[key] == "data/none" else default
        line = f"{key[-1]}: {json.dumps(value, ensure_ascii=False)}"
        is_new_section = key[1:] and key[:1] not in params.entries
        params = (
            params.with_lines((), [f"{key[0]}:\n  {line}"]) if is_new_section else params.with_lines(key[:-1], [line])
        )
    if missing:
        parse_settings(params.text, path)
        write_text(path, params.text)
    return [".".join(key) for key in missing]


def _settings(values: dict[str, Any]) -> dict[Key, Any]:
    """Each top-level scalar and each `section.key`."""
    found: dict[Key, Any] = {}
    for name, body in values.items():
        found |= {(name, key): value for key, value in body.items()} if isinstance(body, dict) else {(name,): body}
    return found


def _holds_named_entries(key: Key) -> bool:
    """Whether the user names what stands under the key: sites, data sets, systems, models, attacks."""
    section = getattr(Settings.model_fields.get(key[0]), "annotation", None)
    field = section.model_fields.get(key[-1]) if isinstance(section, type) and issubclass(section, Section) else None
    return field is not None and get_origin(field.annotation) is dict


def _is_edit(mine: Any, shipped: Any) -> bool:
    """An entry's first key says what it is (a path, a source, a method). With another, it only shares the name."""
    if not (isinstance(mine, dict) and isinstance(shipped, dict) and shipped):
        return False
    return mine.get(first := next(iter(shipped))) == shipped[first]


def _with_own_entries(after: ParamsText, before: ParamsText, key: Key, own: list[str]) -> ParamsText:
    """An own entry wins over the profile's of the same name."""
    for entry in own:
        if (*key, entry) in after.entries:
            margin = "\n" + " " * after.entries[*key, entry].column
            value = before.value((*key, entry)).replace("\n" + " " * before.entries[*key, entry].column, margin)
            after = after.with_value((*key, entry), value)
        else:
            after = after.with_lines(key, [before.line((*key, entry))])
    return after
