"""Make a workspace: a git and DVC project with the pipeline's files, on top of the installed library."""

import tomllib
from pathlib import Path

from perturblab.core.errors import InputError
from perturblab.core.files import atomic_path
from perturblab.settings.base import PARAMS
from perturblab.workspace.git import git
from perturblab.workspace.profiles import add_missing_settings

LIBRARY = Path(__file__).resolve().parents[1]
PIPELINE_CODE = ("dvc.yaml", "stages", "flows")
"""The parts of a workspace that go with one version of the library."""


def init_workspace(folder: Path, *, update: bool = False) -> list[str]:
    """Fill a new or empty folder, or add to a workspace what it lacks; return the files written.

    `update` also replaces the pipeline's code with this version's, and needs any edits to it committed first.
    It adds to params.yaml the keys that are new.
    """
    link = folder / LIBRARY.name
    if folder.exists() and any(folder.iterdir()) and not link.is_symlink():
        raise InputError("not empty, and not a workspace; name a new folder", folder)
    (folder / "data/raw").mkdir(parents=True, exist_ok=True)

    # Through this link, stages run this installation's code, and DVC finds its plot template.
    with atomic_path(link) as draft:
        draft.symlink_to(LIBRARY, target_is_directory=True)
    if not (folder / ".git").exists():
        git("init", "--quiet", cwd=folder)
    if update and git("status", "--porcelain", "--", *PIPELINE_CODE, cwd=folder):
        raise InputError(f"commit your changes to {', '.join(PIPELINE_CODE)} first: --update replaces them", folder)

    written, template = [], _template()
    for name, source in template.items():
        if not (folder / name).exists() or (update and name.parts[0] in PIPELINE_CODE):
            with atomic_path(folder / name) as draft:
                draft.write_bytes(source.read_bytes())
            written.append(str(name))
    if update and add_missing_settings(folder, template[PARAMS]):
        written.append(str(PARAMS))
    return written


def _template() -> dict[Path, Path]:
    """The pipeline's files, by their place in a workspace."""
    root = LIBRARY / "template"
    entries = [root]
    if not root.is_dir():  # A checkout holds the originals of what pyproject.toml puts into the wheel.
        root = LIBRARY.parent
        build = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["hatch"]["build"]
        entries = [root / name for name in build["targets"]["wheel"]["force-include"]]
    files = (file for entry in entries for file in (entry, *sorted(entry.rglob("*"))))
    return {file.relative_to(root): file for file in files if file.is_file() and "__pycache__" not in file.parts}
