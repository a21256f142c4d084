"""The flow, on a real Prefect server and a toy graph with the real one's shape."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import requests

from flows.local import share_out

ROOT = Path(__file__).parents[2]
GRAPH = """
stages:
  left: {cmd: sh left.sh, deps: [left.sh], outs: [work/left]}
  right: {cmd: mkdir -p work && echo right > work/right, outs: [work/right]}
  tables:
    cmd: mkdir -p work/tables/toy metrics && cp work/left metrics/toy.json && cp work/left work/tables/toy/toy_table.md
    deps: [work/left, work/right]
    outs: [work/tables/toy]
    metrics: [{metrics/toy.json: {cache: false}}]
"""


@pytest.fixture(autouse=True)
def toy_graph(workspace):
    (workspace / "dvc.yaml").write_text(GRAPH)
    set_left(workspace, 1)
    git(workspace, "add -A")
    git(workspace, "-c user.name=t -c user.email=t@example.org commit -qm start")


def set_left(folder, score):
    (folder / "left.sh").write_text(f"mkdir -p work; echo '{{\"score\": {score}}}' > work/left; echo scored {score}")


def git(folder, command):
    return subprocess.check_output(["git", *command.split()], cwd=folder, text=True)


def find(api, kind, query=None):
    return requests.post(f"{api}/{kind}/filter", json=query or {}, timeout=30).json()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def test_runs_become_experiments_that_leave_the_users_work_alone(workspace, api, cli):
    first = json.loads(cli("run", "--jobs", 2, "--record", cwd=workspace).stdout)
    assert first["stages"] == {"left": "ran", "right": "ran", "tables": "ran"}

    set_left(workspace, 3)
    before = git(workspace, "rev-parse HEAD"), git(workspace, "status --porcelain")
    second = json.loads(cli("run", "--record", cwd=workspace).stdout)
    assert second["stages"] == {"left": "ran", "right": "skipped", "tables": "ran"}
    assert (git(workspace, "rev-parse HEAD"), git(workspace, "status --porcelain")) == before

    compare = [sys.executable, "-m", "dvc", "metrics", "diff", "--json", first["experiment"], second["experiment"]]
    change = json.loads(subprocess.check_output(compare, cwd=workspace))
    assert change == {"metrics/toy.json": {"score": {"old": 1, "new": 3, "diff": 2}}}
    assert "scored 3" in {log["message"] for log in find(api, "logs")}
    assert {artifact["key"] for artifact in find(api, "artifacts")} == {"toy-table"}
    tasks = wait_until(lambda: [run for run in find(api, "task_runs") if run["name"] == "tables"])
    assert len(tasks[0]["task_inputs"]["wait_for"]) == 2


def test_a_failed_stage_stops_only_what_depends_on_it(workspace, cli):
    (workspace / "left.sh").write_text("exit 3")
    run = cli("run", cwd=workspace)
    assert run.returncode == 1
    assert run.stderr.splitlines()[-1] == "error: failed stages: left"
    assert "Traceback" not in run.stderr
    assert (workspace / "work/right").exists()
    assert not (workspace / "metrics").exists()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_a_run(workspace, ending):
    (workspace / "left.sh").write_text("touch started; sleep 300")
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    run = subprocess.Popen([sys.executable, "-m", "perturblab", "run"], cwd=workspace, env=env)
    try:
        wait_until((workspace / "started").exists)
        children = psutil.Process(run.pid).children(recursive=True)
    finally:
        run.send_signal(ending)
    assert run.wait(60) != 0
    assert len(children) >= 3
    wait_until(lambda: not any(is_alive(child) for child in children), 30)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_jobs_share_cores_and_gpus():
    assert share_out(1, 8, ["0", "1"]) == [{}]
    assert share_out(3, 2, []) == [{"OMP_NUM_THREADS": "1"}] * 3
    assert [share["CUDA_VISIBLE_DEVICES"] for share in share_out(2, 8, list("0123"))] == ["0,2", "1,3"]
    assert [share["CUDA_VISIBLE_DEVICES"] for share in share_out(3, 8, list("01"))] == ["0", "1", "0"]
