"""Run stages on this machine, sharing its cores and GPUs among the jobs."""

import os
import shutil
import subprocess
from datetime import date
from queue import SimpleQueue

from joblib import cpu_count

from flows.dvc_client import Dvc, Log
from flows.graph import Stage
from flows.processes import Processes


class LocalRunner:
    def __init__(self, processes: Processes, jobs: int, run: str) -> None:
        self._idle: SimpleQueue[Dvc] = SimpleQueue()
        for share in share_out(jobs, cpu_count(only_physical_cores=True), _gpus()):
            self._idle.put(Dvc(processes, share | {"PERTURBLAB_RUN": run}))

    def run(self, stage: Stage, refresh: bool, log: Log) -> None:
        # A new name gives the crawl a new budget of pages, with no edit to the user's params.yaml.
        as_of = {"PERTURBLAB_AS_OF": date.today().isoformat()} if refresh else {}
        self.dvc(["repro", "--single-item", *["--force"] * refresh, stage.name], log, as_of)

    def dvc(self, arguments: list[str], log: Log, env: dict[str, str] | None = None) -> None:
        job = self._idle.get()
        try:
            job.run(arguments, log, env)
        finally:
            self._idle.put(job)


def share_out(jobs: int, cores: int, gpus: list[str]) -> list[dict[str, str]]:
    """Each job's environment. Thread counts are equal, so that a result does not depend on which job made it."""
    if jobs == 1:
        return [{}]
    shares = [{"OMP_NUM_THREADS": str(max(1, cores // jobs))} for _ in range(jobs)]
    for job, share in enumerate(shares if gpus else ()):
        share["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[job % len(gpus) :: jobs])
    return shares


def _gpus() -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [gpu for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu]
    if not shutil.which("nvidia-smi"):
        return []
    # Asking torch would cost seconds of start-up in every run.
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    return [] if listed.returncode else listed.stdout.split()
