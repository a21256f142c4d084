"""The code that each stage runs. `python -m tests.pipeline.code_deps` writes it into the `deps` of dvc.yaml."""

import ast
import re
from functools import cache
from pathlib import Path

from perturblab.core.fingerprints import module_files
from stages.support.stamps import NO_EFFECT

ROOT = Path(__file__).parents[2]
CODE_LINES = re.compile(r"^( +)- (stages/\w+\.py)\n(?:\1- (?:stages|perturblab)/.*\n)*", re.MULTILINE)
# The loader imports every section, to validate it; a stage's results depend only on those that it reads.
IDLE = {
    *(Path("perturblab/core", name) for name in NO_EFFECT),
    *map(Path, ("perturblab/__init__.py", "perturblab/settings/load.py", "perturblab/settings/base.py")),
    Path("stages/__init__.py"),
}


def statements(node):
    """Imports that are there only for annotations are never run."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield child
            yield from statements(child)


@cache
def imports(path):
    """The modules that a file imports at any depth of its code. Classes that are looked up by name enter the stamps."""
    names = set()
    for node in statements(ast.parse((ROOT / path).read_text())):
        if isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    return names


def has_code(path):
    return path.suffix != ".py" or len(ast.parse((ROOT / path).read_text()).body) > 1


def code_behind(script):
    used = {node.attr for node in ast.walk(ast.parse((ROOT / script).read_text())) if isinstance(node, ast.Attribute)}
    sections = [file for file in files_in(Path("perturblab/settings")) if file.stem in used]
    found, pending = set(), [script, *sections]
    while pending:
        if (path := pending.pop()) not in found | IDLE:
            found.add(path)
            pending += [file.relative_to(ROOT) for name in imports(path) for file in module_files(name, ROOT)]
    return set(filter(has_code, found))


@cache
def files_in(folder):
    return {file.relative_to(ROOT) for file in (ROOT / folder).rglob("*") if file.is_file() and file.suffix != ".pyc"}


def shortest_list(script):
    """A folder stands for its files where the stage runs them all. Data files go with the code that lies nearest."""
    code = code_behind(script)
    for data in (file for file in files_in(Path("perturblab")) if file.suffix != ".py"):
        home = next(folder for folder in data.parents if (ROOT / folder / "__init__.py").exists())
        if any(file.parent == home for file in code if file.suffix == ".py"):
            code.add(data)
    whole = {folder for file in code for folder in file.parents[:-2] if set(filter(has_code, files_in(folder))) <= code}
    places = {next((folder for folder in reversed(file.parents) if folder in whole), file) for file in code - {script}}
    return [script, *sorted(places, key=lambda place: (place.parts[0] != "stages", place))]


def with_current_code(text):
    return CODE_LINES.sub(lambda found: "".join(f"{found[1]}- {one}\n" for one in shortest_list(Path(found[2]))), text)


if __name__ == "__main__":
    (ROOT / "dvc.yaml").write_text(with_current_code((ROOT / "dvc.yaml").read_text()))
