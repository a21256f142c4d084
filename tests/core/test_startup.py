import subprocess
import sys


def test_a_command_that_loaded_torchvision_ends_in_silence():
    code = "from perturblab.core.startup import spare_the_collector; spare_the_collector(); import torchvision"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr == ""
