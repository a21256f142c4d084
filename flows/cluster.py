"""Run heavy stages on a Ray cluster. Code travels with the task and data through the DVC remote."""

import io
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path
from typing import Any

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect_ray import RayTaskRunner
from prefect_ray.context import remote_options

from flows.dvc_client import Dvc
from flows.graph import Graph, Stage, adopt_lock_entry, has_remote, lock_entry
from flows.local import LocalRunner
from flows.processes import Processes
from perturblab.core.errors import InputError
from perturblab.settings.schedule import ScheduleSettings

ALWAYS_SENT = ("dvc.yaml", "dvc.lock", "params.yaml", ".dvc/config", ".dvcignore", "stages", "perturblab")
MAX_SENT_BYTES = 2**28


class ClusterRunner:
    def __init__(self, ray: RayTaskRunner, local: LocalRunner, graph: Graph, settings: ScheduleSettings) -> None:
        self._ray, self._local, self._graph, self._settings = ray, local, graph, settings
        # Prefect pickles its context for the node. The flow's can travel; a stage task's holds local queues.
        self._flow_context = copy_context()

    def run(self, stage: Stage, refresh: bool, log: Callable[[str], None]) -> None:
        inputs = [*stage.upstream, *stage.added_data]
        if inputs:
            self._local.dvc(["push", *inputs], log)
        future = self._flow_context.copy().run(self._submit, stage, inputs)
        adopt_lock_entry(stage.name, future.result())
        self._local.dvc(["pull", "--force", stage.name], log)

    def _submit(self, stage: Stage, inputs: list[str]) -> Any:
        parameters = {"name": stage.name, "inputs": inputs, "bundle": self._bundle(stage)}
        with remote_options(num_cpus=self._settings.cluster_cores, num_gpus=self._settings.cluster_gpus):
            return self._ray.submit(run_on_node.with_options(name=f"{stage.name} on Ray"), parameters)

    def _bundle(self, stage: Stage) -> bytes:
        """All that the stage reads and the remote does not carry. Paths outside the workspace must be on each node."""
        carried = [out for name in stage.upstream for out in self._graph[name].outs]
        carried += [Path(name).with_suffix("") for name in stage.added_data]
        own = [
            dep
            for dep in stage.deps
            if not (dep.is_absolute() or ".." in dep.parts)
            and not any(dep.is_relative_to(out) or out.is_relative_to(dep) for out in carried)
        ]
        roots = [*map(Path, ALWAYS_SENT), *map(Path, stage.added_data), *own]
        files = {path for root in roots for path in (root, *root.rglob("*")) if path.is_file()}
        if sum(path.stat().st_size for path in files) > MAX_SENT_BYTES:
            raise InputError(f"{stage.name} reads over {MAX_SENT_BYTES:,} bytes outside DVC; `dvc add` its data")
        bundle = io.BytesIO()
        with tarfile.open(fileobj=bundle, mode="w", dereference=True) as archive:
            for path in sorted(files):
                if "__pycache__" not in path.parts:
                    archive.add(path)
        return bundle.getvalue()


@contextmanager
def connect(address: str, local: LocalRunner, graph: Graph, settings: ScheduleSettings) -> Iterator[ClusterRunner]:
    if not has_remote():
        raise InputError("a cluster needs a DVC remote that every node can reach: `dvc remote add -d NAME URL`")
    environment = {"py_modules": [str(Path(__file__).parent)]}
    with RayTaskRunner(address=address, init_kwargs={"runtime_env": environment, "log_to_driver": False}) as ray:
        yield ClusterRunner(ray, local, graph, settings)


@task(cache_policy=NO_CACHE, persist_result=False)
def run_on_node(name: str, inputs: list[str], bundle: bytes) -> dict[str, Any]:
    """Rebuild the workspace in a scratch folder, run one stage there, and return its entry of dvc.lock."""
    log = get_run_logger().info
    with tempfile.TemporaryDirectory(prefix="perturblab-") as folder, Processes() as processes:
        workspace = Path(folder)
        with tarfile.open(fileobj=io.BytesIO(bundle)) as archive:
            archive.extractall(workspace, filter="data")
        (workspace / ".dvc/config.local").write_text("[core]\nno_scm = true\n", encoding="utf-8")
        dvc = Dvc(processes, {}, workspace)
        pull = [["pull", *inputs]] if inputs else []
        for command in [*pull, ["repro", "--single-item", "--force", name], ["push", name]]:
            dvc.run(command, log)
        return lock_entry(name, workspace)
