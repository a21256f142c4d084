"""The flow, on a real Prefect server and a toy graph with the real one's shape."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from flows.local import share_out
from tests.pipeline.conftest import commit, dvc, edit_params, find, wait_until

ROOT = Path(__file__).parents[2]
GRAPH = """
stages:
  left: {cmd: sh left.sh, deps: [left.sh], params: [seed], outs: [work/left]}
  right: {cmd: mkdir -p work && echo right > work/right, outs: [work/right]}
  tables:
    cmd: mkdir -p work/tables/toy metrics && cp work/left metrics/toy.json && cp work/left work/tables/toy/summary.md
    deps: [work/left, work/right]
    outs: [work/tables/toy]
    metrics: [{metrics/toy.json: {cache: false}}]
"""


@pytest.fixture(autouse=True)
def toy_graph(workspace):
    (workspace / "dvc.yaml").write_text(GRAPH)
    set_left(workspace, 1)
    (workspace / "params.yaml").write_text("seed: 1\nschedule: {retries: 0}\n")
    commit(workspace)


def set_left(folder, score):
    (folder / "left.sh").write_text(f"mkdir -p work; echo '{{\"score\": {score}}}' > work/left; echo warning: {score}")


def git(folder, command):
    return subprocess.check_output(["git", *command.split()], cwd=folder, text=True)


def test_runs_become_experiments_that_leave_the_users_work_alone(workspace, api, cli):
    first = json.loads(cli("run", "--jobs", 2, "--record", cwd=workspace).stdout)
    assert first["stages"] == {"left": "ran", "right": "ran", "tables": "ran"}

    set_left(workspace, 3)
    edit_params(workspace, {"seed": 2})
    before = git(workspace, "rev-parse HEAD"), git(workspace, "status --porcelain")
    second = json.loads(cli("run", "--record", cwd=workspace).stdout)
    assert second["stages"] == {"left": "ran", "right": "skipped", "tables": "ran"}
    assert (git(workspace, "rev-parse HEAD"), git(workspace, "status --porcelain")) == before

    compare = [sys.executable, "-m", "dvc", "metrics", "diff", "--json", first["experiment"], second["experiment"]]
    change = json.loads(subprocess.check_output(compare, cwd=workspace))
    assert change == {"metrics/toy.json": {"score": {"old": 1, "new": 3, "diff": 2}}}
    assert ("warning: 3", 30) in {(log["message"], log["level"]) for log in find(api, "logs")}
    [run] = find(api, "flow_runs", {"flow_runs": {"name": {"any_": [second["experiment"]]}}})
    artifacts = {one["key"]: one for one in find(api, "artifacts") if one["flow_run_id"] == run["id"]}
    assert artifacts.keys() == {"toy", "changes"}
    assert all(artifact["description"] for artifact in artifacts.values())
    diff = f"dvc metrics diff {first['experiment']} {second['experiment']}"
    for line in "`seed`: `1` → `2`", "`left.sh`", "`score`: `1` → `3`", diff:
        assert line in artifacts["changes"]["data"]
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


def test_a_run_waits_for_a_manual_repro(workspace, api, cli):
    (workspace / "left.sh").write_text("touch started; until [ -e go ]; do sleep 0.1; done; echo {} > work/left")
    (workspace / "work").mkdir()
    with ThreadPoolExecutor() as pool:
        manual = pool.submit(dvc, workspace, "repro")
        try:
            wait_until((workspace / "started").exists)
            flow = pool.submit(cli, "run", cwd=workspace)
            wait_until(lambda: flow.done() or any("Waiting for the DVC" in log["message"] for log in find(api, "logs")))
        finally:
            (workspace / "go").touch()
    assert manual.result().returncode == 0
    assert set(json.loads(flow.result().stdout)["stages"].values()) == {"skipped"}


def test_two_first_runs_at_once_both_succeed(workspace, cli, monkeypatch):
    for name in ("PREFECT_API_URL", "PREFECT_HOME"):
        monkeypatch.delenv(name)
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: cli("run", cwd=workspace), range(2)))
    assert sorted(json.loads(run.stdout)["stages"]["left"] for run in runs) == ["ran", "skipped"]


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
