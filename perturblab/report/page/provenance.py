"""The commit and the library versions that a run stands on."""

import platform
from importlib.metadata import version

from perturblab.core.errors import InputError
from perturblab.workspace.git import git

LIBRARIES = ("perturblab", "torch", "transformers", "timm", "pytorch-crf", "adversarial-robustness-toolbox", "dvc")


def provenance() -> dict[str, str]:
    return {"commit": _commit(), "python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def _commit() -> str:
    try:
        commit = git("rev-parse", "--verify", "HEAD")
    except InputError:
        return "none yet"
    # The run itself rewrites these two.
    edited = git("status", "--porcelain", "--untracked-files=no", "--", ".", ":!dvc.lock", ":!metrics")
    return f"{commit}, with uncommitted changes" if edited else commit
