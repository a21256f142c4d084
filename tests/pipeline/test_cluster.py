"""A heavy stage on a real Ray node, which shares no folder with the workspace but the DVC remote."""

import json
import subprocess
import sys

GRAPH = """
stages:
  near: {cmd: mkdir -p work && echo near > work/near, outs: [work/near]}
  far:
    meta: {heavy: true}
    cmd: cat work/near own added > work/far && pwd >> work/far
    deps: [work/near, own, added]
    outs: [work/far]
"""


def test_a_heavy_stage_runs_elsewhere_and_is_then_up_to_date(workspace, tmp_path, cli, ray_address):
    (workspace / "dvc.yaml").write_text(GRAPH)
    for name in ("own", "added"):
        (workspace / name).write_text(f"{name}\n")
    dvc = [sys.executable, "-m", "dvc"]
    subprocess.run([*dvc, "add", "added"], cwd=workspace, check=True)
    subprocess.run([*dvc, "remote", "add", "-d", "store", tmp_path / "remote"], cwd=workspace, check=True)

    run = cli("run", "--ray", ray_address, cwd=workspace)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout)["stages"] == {"near": "ran", "far": "ran"}
    *inputs, folder = (workspace / "work/far").read_text().splitlines()
    assert inputs == ["near", "own", "added"]
    assert folder != str(workspace)
    assert subprocess.run([*dvc, "status", "--quiet"], cwd=workspace, check=False).returncode == 0
