"""Published weights from the model hub. Loading takes what the cache holds, so that a run uses one set throughout."""

from collections.abc import Sequence
from functools import partialmethod
from itertools import product
from pathlib import Path

from perturblab.core.errors import InputError
from perturblab.core.fingerprints import file_digest, fingerprint

Patterns = Sequence[str | tuple[str, ...]]
"""File names or globs. A string is taken if the repository has it; of a tuple, the first that it has is required."""


def fetch(repo: str, patterns: Patterns) -> Path:
    """The repository's folder. The hub is asked only for what its cache lacks."""
    return _snapshot(repo, patterns, (True, False))[0]


def published_digest(repo: str, patterns: Patterns) -> str:
    """Bring the cache up to date, if the hub answers, and name the content that `fetch` now gives."""
    return _digest(*_snapshot(repo, patterns, (False, True)))


def cached_digest(repo: str, patterns: Patterns) -> str:
    return _digest(*_snapshot(repo, patterns, (True, False)))


def _digest(folder: Path, chosen: list[str]) -> str:
    files = sorted({file for pattern in chosen for file in folder.glob(pattern)})
    # The cache names each blob by its hash, which saves reading it.
    return fingerprint([(file.name, file.resolve().name if file.is_symlink() else file_digest(file)) for file in files])


def _snapshot(repo: str, patterns: Patterns, cache_only: tuple[bool, bool]) -> tuple[Path, list[str]]:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    class Bar(tqdm):
        __init__ = partialmethod(tqdm.__init__, delay=2)  # none where the cache is up to date

    optional = [pattern for pattern in patterns if isinstance(pattern, str)]
    groups = [pattern for pattern in patterns if not isinstance(pattern, str)]
    reason = "it lacks " + ", or else ".join(" and ".join(group) for group in groups)
    for cached in cache_only:
        for required in product(*groups):
            wanted = [*optional, *required]
            try:
                folder = Path(snapshot_download(repo, allow_patterns=wanted, local_files_only=cached, tqdm_class=Bar))
            except Exception as error:  # the hub's client raises those of its HTTP library too
                if cached:
                    continue
                reason = str(error).strip().partition("\n")[0]
                break
            if all(any(folder.glob(pattern)) for pattern in required):
                return folder, wanted
    raise InputError(f"the model hub did not serve {repo!r}: {reason}")
