import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import torch
from perturblab.core.console import run_script

def main() -> None:
    with open("/dev/full", "wb", buffering=0) as file:
        torch.save(torch.zeros(10**6), file)

run_script(main)
"""


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_one_message():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=False)
    assert run.returncode == 1
    assert "No space left on device" in run.stderr
    assert "Traceback" not in run.stderr
