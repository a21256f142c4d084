"""Keep the workspace as a named DVC experiment, without touching its branch, index or files.

`dvc exp save` would stash the user's work for a moment, and mark stages that did not run as up to date.
"""

import tempfile
from pathlib import Path

from flows.graph import LOCK_FILE, experiment_ref
from perturblab.core.errors import InputError
from perturblab.workspace.git import git

AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "perturblab"), ("EMAIL", "perturblab@localhost"))
}


def baseline() -> str:
    """The commit that experiments hang from."""
    try:
        return git("rev-parse", "--verify", "HEAD")
    except InputError:
        raise InputError("experiments need a first commit: run `git add -A && git commit -m Start`") from None


def latest_revision() -> str | None:
    """The newest experiment on the current commit, or else that commit."""
    try:
        folder = experiment_ref(baseline(), "any").removesuffix("any")
    except InputError:
        return None
    newest = git("for-each-ref", "--count=1", "--sort=-committerdate", "--format=%(refname)", folder)
    return newest.removeprefix(folder) or "HEAD"


def file_at(revision: str, path: Path) -> str | None:
    try:
        return git("show", f"{revision if revision == 'HEAD' else experiment_ref(baseline(), revision)}:./{path}")
    except InputError:
        return None


def record_experiment(name: str) -> None:
    head = baseline()
    with tempfile.TemporaryDirectory() as scratch:
        own_index = {"GIT_INDEX_FILE": str(Path(scratch, "index"))}
        git("read-tree", head, env=own_index)
        git("add", "--update", env=own_index)
        outputs = [str(path) for path in (LOCK_FILE, Path("metrics")) if path.exists()]
        git("add", "--", *outputs, env=own_index)
        tree = git("write-tree", env=own_index)
    commit = git("commit-tree", "--no-gpg-sign", tree, "-p", head, "-m", f"Record {name}", env=AUTHOR)
    git("update-ref", experiment_ref(head, name), commit)
