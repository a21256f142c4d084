import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parents[1]

os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # read when cuBLAS starts, so too early for a fixture

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture
def equal_reruns():
    """What docs/gpu.md asks of a Python program whose runs must repeat on a GPU."""
    import torch

    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(before or torch.cuda.is_available())
    yield
    torch.use_deterministic_algorithms(before)


@pytest.fixture(scope="session")
def real_data():
    """The folder of third-party data sets, which the repository does not carry."""
    folder = Path(os.environ.get("PERTURBLAB_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs third-party data: set PERTURBLAB_DATA to its folder")
    return folder


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, which can look up no name and so reaches only loopback."""
    if not ((chromium := shutil.which("chromium")) and (driver := shutil.which("chromedriver"))):
        pytest.skip("needs chromium and chromedriver on PATH")
    from selenium.webdriver import Chrome, ChromeOptions, ChromeService

    options = ChromeOptions()
    options.binary_location = chromium
    switches = ["--headless", "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    for switch in switches + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(switch)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with Chrome(options, ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture(scope="session")
def cli():
    """Run `perturblab ARGS...` as a process."""

    def run(*args, cwd=None):
        command = [sys.executable, "-m", "perturblab", *map(str, args)]
        env = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])}
        return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, check=False)

    return run
