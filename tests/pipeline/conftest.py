import os
import shutil
import subprocess
from contextlib import ExitStack, chdir
from pathlib import Path

import pytest

from flows.server import prefect_api

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    """A real Prefect server on loopback."""
    environment = os.environ.copy()
    os.environ.pop("PREFECT_API_URL", None)
    with ExitStack() as stack:
        with chdir(tmp_path_factory.mktemp("server")):
            url = stack.enter_context(prefect_api())
        yield url
    os.environ.clear()
    os.environ.update(environment)


@pytest.fixture
def workspace(tmp_path, api):
    """A git and DVC project that still lacks its dvc.yaml."""
    folder = tmp_path / "工作 区"
    (folder / ".dvc").mkdir(parents=True)
    for name in (".dvc/config", ".dvc/.gitignore", ".gitignore"):
        shutil.copy(ROOT / name, folder / name)
    (folder / "params.yaml").write_text("schedule: {retries: 0}\n")
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    return folder
