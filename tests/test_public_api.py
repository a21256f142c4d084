import re
import subprocess
import sys
from pathlib import Path

import perturblab as pl

ROOT = Path(__file__).parents[1]
UNTOUCHED = """
import os, sys
environment, path = dict(os.environ), sys.path[:]
import perturblab as pl
pl.score, pl.exercises
assert not {"torch", "dvc", "prefect"} & set(sys.modules)

import torch
environment |= {name: value for name, value in os.environ.items() if name not in environment}
def state():
    flags = torch.backends.cudnn.allow_tf32, torch.are_deterministic_algorithms_enabled(), torch.get_num_threads()
    return flags, torch.get_rng_state().tolist()
before = state()
for name in pl.__all__:
    getattr(pl, name)
assert state() == before and sys.path == path
changed = {name for name, _ in set(os.environ.items()) ^ set(environment.items())}
print(sorted(name for name in changed if name.startswith(("ONEDNN", "LRU", "CUBLAS", "HF_", "MALLOC", "PERTURBLAB"))))
"""


def test_importing_loads_no_torch_until_needed_and_changes_nothing_in_the_process():
    assert subprocess.check_output([sys.executable, "-c", UNTOUCHED], text=True, cwd=ROOT) == "[]\n"


def test_the_reference_names_every_public_name_and_no_other():
    documented = set(re.findall(r"\bpl\.(\w+)", (ROOT / "docs/api.md").read_text()))
    assert documented - {"__version__"} == set(pl.__all__)
