"""Read and validate the whole of params.yaml."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from perturblab.core.errors import InputError, explain, first_problem
from perturblab.settings.base import Section
from perturblab.settings.detect import DetectSettings
from perturblab.settings.events import EventSettings
from perturblab.settings.labels import LabelSettings
from perturblab.settings.news import NewsSettings
from perturblab.settings.schedule import ScheduleSettings
from perturblab.settings.vision import VisionSettings

PARAMS = Path("params.yaml")
DERIVED = (Path("work"), Path("data/archive"))
"""Where the pipeline writes. Any other path in the settings is an input."""


class Settings(Section):
    profile: str = "demo"
    seed: int = Field(0, ge=0, lt=2**32)
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    news: NewsSettings = Field(default_factory=NewsSettings)
    labels: LabelSettings = Field(default_factory=LabelSettings)
    events: EventSettings = Field(default_factory=EventSettings)
    vision: VisionSettings = Field(default_factory=VisionSettings)
    detect: DetectSettings = Field(default_factory=DetectSettings)
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        self.detect.check_names(self.vision)
        return self


def load_settings(path: Path = PARAMS) -> Settings:
    text = read_params(path)
    try:
        return Settings.model_validate(parse_yaml(text, path, kind="safe"))
    except ValidationError as error:
        known = {name for section in _sections(Section) for name in section.model_fields}
        line = _line_of(parse_yaml(text, path), first_problem(error)["loc"])
        raise InputError(explain(error, known), path, line) from None


def require_inputs(settings: Settings) -> None:
    """Fail now, rather than hours into a run, if a file or folder that the settings name is absent."""
    missing = [
        f"{key}: {path} does not exist"
        for key, path in _paths(settings, ())
        if not (path.exists() or _is_left_to_dvc(path))
    ]
    if missing:
        raise InputError("; ".join(missing), PARAMS)


def _is_left_to_dvc(path: Path) -> bool:
    """A stage makes it, or it is under `dvc add`: a queued experiment checks out only the data that it needs."""
    return any(place in DERIVED or Path(f"{place}.dvc").is_file() for place in (path, *path.parents))


def read_params(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise InputError("not found; run this in a workspace, or make one with `perturblab init DIR`", path) from None
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text; save the file as UTF-8", path) from None


def parse_yaml(text: str, path: Path, kind: str = "rt") -> Any:
    """Parse as YAML 1.2, as DVC does. The default kind keeps line numbers; `safe` gives plain values."""
    try:
        return YAML(typ=kind).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(f"invalid YAML: {getattr(error, 'problem', error)}", path, mark and mark.line + 1) from None


def _sections(base: type[Section]) -> Iterator[type[Section]]:
    for section in base.__subclasses__():
        yield section
        yield from _sections(section)


def _line_of(node: Any, location: tuple[int | str, ...]) -> int | None:
    line = None
    for key in location:
        if isinstance(node, CommentedMap) and key in (node.lc.data or ()):
            line, node = node.lc.key(key)[0] + 1, node[key]
        elif isinstance(node, CommentedSeq) and isinstance(key, int) and key < len(node):
            line, node = node.lc.item(key)[0] + 1, node[key]
    return line


def _paths(value: Any, location: tuple[str, ...]) -> Iterator[tuple[str, Path]]:
    if isinstance(value, Path):
        yield ".".join(location), value
    elif isinstance(value, BaseModel | dict):
        for key, item in dict(value).items():
            yield from _paths(item, (*location, key))
