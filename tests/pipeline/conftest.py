import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, chdir
from functools import reduce
from pathlib import Path

import pytest
import requests

from flows.server import prefect_api
from perturblab.core.files import write_json
from perturblab.core.yaml_files import read_yaml
from perturblab.workspace.git import git

ROOT = Path(__file__).parents[2]


def dvc(folder, command, **variables):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    words, env = [sys.executable, "-m", "dvc", *command.split()], os.environ | {"PATH": path} | variables
    return subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True, check=False)


def commit(folder):
    git("add", "-A", cwd=folder)
    git("-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm", "Work", cwd=folder)


def edit_params(folder, values):
    params = read_yaml(folder / "params.yaml")
    for key, value in values.items():
        *sections, name = key.split(".")
        reduce(dict.__getitem__, sections, params)[name] = value
    write_json(folder / "params.yaml", params)


def find(api, kind, query=None):
    return requests.post(f"{api}/{kind}/filter", json=query or {}, timeout=30).json()


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    """A real Prefect server on loopback, which runs reach as an outside one, through PREFECT_API_URL."""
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


@pytest.fixture
def ray_address(tmp_path, monkeypatch):
    # Left to itself, Ray looks for its outside address, and asks the clouds' metadata services where it runs.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 2, "include_dashboard": False, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=node)
    yield cluster.address
    cluster.shutdown()
