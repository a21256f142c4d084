import os
import subprocess
import sys

import pytest

from perturblab.core import startup


def test_a_command_that_loaded_torchvision_ends_in_silence():
    code = "from perturblab.core.startup import spare_the_collector; spare_the_collector(); import torchvision"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr == ""


@pytest.mark.parametrize(("running", "own", "expected"), [(1, None, None), (2, None, "1000"), (9, "50", "50")])
def test_threads_stop_spinning_only_beside_other_work(tmp_path, monkeypatch, running, own, expected):
    (tmp_path / "loadavg").write_text(f"3.10 2.05 1.00 {running}/240 5120\n")
    monkeypatch.setattr(startup, "_LOAD", tmp_path / "loadavg")
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(os, "environ", {"GOMP_SPINCOUNT": own} if own else {})
    startup.share_busy_cores()
    assert os.environ.get("GOMP_SPINCOUNT") == expected
