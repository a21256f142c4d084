"""The one lookup of detectors, attacks, heads and encoders, by a built-in name or as `module:Class`."""

import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ConfigDict, Field, ValidationError, create_model

from perturblab.core.errors import InputError, explain, suggestion
from perturblab.core.fingerprints import code_digest, module_files

FOLDERS = (Path("plugins"), Path())
"""Where a module is looked for, before the environment."""

_PLUGIN = re.compile(r"(?P<module>\w[\w./]*?)(\.py)?:(?P<attribute>\w+(\.\w+)*)")
_imported_from_folders: set[str] = set()


@dataclass(frozen=True)
class Registry[T]:
    """The classes of one kind. They are named as `module:Class`, so that nothing is imported until it is used.

    A class's options are the parameters of its `__init__`, after the first `given`, which perturblab passes.
    """

    kind: str
    base: str
    builtins: Mapping[str, str]
    given: int = 0

    def check_name(self, name: str) -> str:
        """For settings: refuse what is neither built in nor of the form `module:Class`. Imports nothing."""
        if name not in self.builtins and not is_plugin(name):
            choices = f"use {', '.join(self.builtins)} or module:Class"
            raise ValueError(f"unknown {self.kind} {name!r}; {choices}{suggestion(name, self.builtins)}")
        return name

    def find(self, name: str | type[T]) -> type[T]:
        try:
            found = _load(self.builtins.get(self.check_name(name), name)) if isinstance(name, str) else name
        except ValueError as error:
            raise InputError(str(error)) from None
        base = _load(self.base)
        if not (isinstance(found, type) and issubclass(found, base)):
            raise InputError(f"the {self.kind} {name} must be a subclass of perturblab.{base.__name__}")
        if inspect.isabstract(found):
            missing = ", ".join(sorted(vars(found)["__abstractmethods__"]))
            raise InputError(f"the {self.kind} {found.__name__} must define {missing}")
        return found

    def name_of(self, found: type[T]) -> str:
        """The name that finds a class again."""
        path = f"{found.__module__}:{found.__qualname__}"
        return next((name for name, builtin in self.builtins.items() if builtin == path), path)

    def options(self, name: str | type[T], options: Mapping[str, Any]) -> dict[str, Any]:
        """The options, checked and converted by the annotations of the class's `__init__`."""
        found = self.find(name)
        try:
            signature = inspect.signature(found, eval_str=True)
        except NameError as error:
            raise InputError(f"the {self.kind} {found.__name__} has an annotation that fails: {error}") from None
        parameters = list(signature.parameters.values())
        named = [one for one in parameters[self.given :] if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
        is_open = any(one.kind is one.VAR_KEYWORD for one in parameters)
        config = ConfigDict(extra="allow" if is_open else "forbid", arbitrary_types_allowed=True, allow_inf_nan=False)
        # Aliases, because an option may be called `copy` or `schema`, as the methods of a pydantic model are.
        fields: dict[str, Any] = {f"option_{one.name}": _field(one) for one in named}
        try:
            checked = create_model("Options", __config__=config, **fields).model_validate(dict(options))
        except ValidationError as error:
            problem = explain(error, [one.name for one in named], "option")
            raise InputError(f"the {self.kind} {name if isinstance(name, str) else name.__name__}: {problem}") from None
        return {key: getattr(checked, f"option_{key}", value) for key, value in options.items()}

    def build(self, name: str | type[T], /, *given: Any, **options: Any) -> T:
        return self.find(name)(*given, **self.options(name, options))


def is_plugin(name: str) -> bool:
    return bool(_PLUGIN.fullmatch(name))


def plugin_files(name: str) -> list[Path]:
    """The source of `module:Class`, after that of its packages. The module is not run."""
    module, _ = split_name(name)
    top = module.partition(".")[0]
    installed = importlib.util.find_spec(top) if not _local_folder(module) else None
    places = [*(installed.submodule_search_locations or filter(None, [installed.origin]))] if installed else []
    for folder in (*FOLDERS, *(Path(place).parent for place in places)):
        if _holds(folder, module):
            return module_files(module, folder)
    raise InputError(f"cannot find {name}: there is no {module}.py in plugins/, the working folder or the environment")


def plugin_digest(name: str) -> str:
    """Changes when the module of `module:Class` does, or any local module that it imports."""
    return code_digest(*plugin_files(name))


def _field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    """Without an annotation, an option has the type of its default."""
    required = parameter.default is parameter.empty
    implied = type(parameter.default) if isinstance(parameter.default, bool | float | str) else Any
    annotation = implied if parameter.annotation is parameter.empty else parameter.annotation
    return annotation, Field(... if required else parameter.default, alias=parameter.name)


def split_name(name: str) -> tuple[str, str]:
    """The module and the class of `module:Class`."""
    if not (match := _PLUGIN.fullmatch(name)):
        raise InputError(f"expected module:Class, not {name!r}")
    return match["module"].replace("/", "."), match["attribute"]


def _holds(folder: Path, module: str) -> bool:
    stem = folder.joinpath(*module.split("."))
    return Path(f"{stem}.py").is_file() or (stem / "__init__.py").is_file()


def _local_folder(module: str) -> Path | None:
    is_ours = module.partition(".")[0] == __name__.partition(".")[0]  # a workspace links to the library
    return None if is_ours else next((folder.absolute() for folder in FOLDERS if _holds(folder, module)), None)


def _load(name: str) -> Any:
    module_name, attribute = split_name(name)
    found: Any = _import(module_name, name)
    for part in attribute.split("."):
        if not hasattr(found, part):
            raise InputError(f"{module_name} has no {attribute}{suggestion(part, dir(found))}")
        found = getattr(found, part)
    return found


def _import(module: str, name: str) -> ModuleType:
    if not (folder := _local_folder(module)):
        if module not in sys.modules:
            plugin_files(name)
        return importlib.import_module(module)
    _forget_namesake(module, folder)
    try:
        with importable(folder, Path.cwd()):
            _imported_from_folders.add(module)
            return importlib.import_module(module)
    except Exception as error:  # the user's code may raise anything
        frames = [one for one in traceback.extract_tb(error.__traceback__) if Path(one.filename).is_relative_to(folder)]
        place = (frames[-1].filename, frames[-1].lineno) if frames else (module_files(module, folder)[-1], None)
        raise InputError(f"cannot import {name}: {type(error).__name__}: {error}", *place) from error


def _forget_namesake(module: str, folder: Path) -> None:
    """One process may visit two workspaces that each have a `mine.py`."""
    loaded = getattr(sys.modules.get(module), "__file__", None)
    if module not in sys.modules or (loaded and Path(loaded).resolve() == module_files(module, folder)[-1].resolve()):
        return
    if module not in _imported_from_folders:
        raise InputError(f"another module is called {module} too; rename yours", module_files(module, folder)[-1])
    del sys.modules[module]


@contextmanager
def importable(*folders: Path) -> Iterator[None]:
    """Import from folders for the length of a block. No bytecode is written: it can outlast a quick edit."""
    path, writes_no_bytecode = sys.path[:], sys.dont_write_bytecode
    sys.path[:0], sys.dont_write_bytecode = map(str, folders), True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path[:], sys.dont_write_bytecode = path, writes_no_bytecode
