import subprocess
import sys
from pathlib import Path


def test_the_device_tests_pass_on_a_pretend_gpu():
    tests = Path(__file__).with_name("test_devices.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.devices.pretend", tests]
    run = subprocess.run(command, cwd=tests.parents[2], capture_output=True, text=True, check=False)
    assert run.returncode == 0 and "skipped" not in run.stdout, run.stdout
