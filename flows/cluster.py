"""Run heavy stages on a Ray cluster. Code travels with the task and data through the DVC remote."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path
from typing import Any

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect_ray import RayTaskRunner
from prefect_ray.context import remote_options

import stages
from flows.dvc_client import Dvc, Log
from flows.graph import Graph, Stage, adopt_lock_entry, default_remote, lock_entries
from flows.local import LocalRunner
from flows.processes import Processes
from perturblab.core.errors import InputError
from perturblab.core.files import files_under, linked_folders
from perturblab.settings.schedule import ScheduleSettings
from stages.support.stamps import STAMPS, dvc_file_of, stamped_files

ALWAYS_SENT = ("dvc.yaml", "dvc.lock", "params.yaml", ".dvc/config", ".dvcignore", "stages", "plugins", "perturblab")
MAX_SENT_BYTES = 2**28


class ClusterRunner:
    def __init__(self, ray: RayTaskRunner, local: LocalRunner, graph: Graph, settings: ScheduleSettings) -> None:
        self._ray, self._local, self._graph, self._settings = ray, local, graph, settings
        # Prefect pickles its context for the node. The flow's can travel; a stage task's holds local queues.
        self._flow_context = copy_context()

    def run(self, stage: Stage, refresh: bool, log: Log) -> None:
        # dvc.yaml does not name an own model's files; the stamps do.
        stamps = (dep for dep in stage.deps if dep.is_relative_to(STAMPS))
        stamped = [path for stamp in stamps for path in stamped_files(stamp) if _is_inside(path)]
        added = {str(file) for path in stamped if (file := dvc_file_of(path))} - set(stage.added_data)
        if added:
            self._local.dvc(["commit", "--force", *added], log)
        inputs = [*stage.upstream, *stage.added_data, *added]
        if inputs:
            self._local.dvc(["push", *inputs], log)
        files, links = self._bundle(stage, [*stage.deps, *stamped], [*stage.added_data, *added])
        parameters = {"name": stage.name, "inputs": inputs, "files": files, "links": links, "remote": default_remote()}
        future = self._flow_context.copy().run(self._submit, stage, parameters)
        adopt_lock_entry(stage.name, future.result())
        self._local.dvc(["pull", "--force", stage.name], log)

    def _submit(self, stage: Stage, parameters: dict[str, Any]) -> Any:
        with remote_options(num_cpus=self._settings.cluster_cores, num_gpus=self._settings.cluster_gpus):
            return self._ray.submit(run_on_node.with_options(name=f"{stage.name} on Ray"), parameters)

    def _bundle(self, stage: Stage, read: list[Path], added: list[str]) -> tuple[dict[str, bytes], list[str]]:
        """The files that the remote does not carry, and the linked folders among them."""
        carried = [out for name in stage.upstream for out in self._graph[name].outs]
        carried += [Path(name).with_suffix("") for name in added]
        own = [
            path
            for path in filter(_is_inside, read)
            if not any(path.is_relative_to(out) or out.is_relative_to(path) for out in carried)
        ]
        roots = [*map(Path, (*ALWAYS_SENT, *added)), *own]
        files = {file for root in roots for file in files_under(root, follow_links=True)}
        if sum(file.stat().st_size for file in files) > MAX_SENT_BYTES:
            raise InputError(f"{stage.name} reads over {MAX_SENT_BYTES:,} bytes outside DVC; `dvc add` its data")
        links = {str(link) for root in own for link in linked_folders(root)}
        return {str(file): file.read_bytes() for file in files}, sorted(links)


def _is_inside(path: Path) -> bool:
    """Paths outside the workspace must be on each node."""
    return not (path.is_absolute() or ".." in path.parts)


@contextmanager
def connect(address: str, local: LocalRunner, graph: Graph, settings: ScheduleSettings) -> Iterator[ClusterRunner]:
    if not default_remote():
        raise InputError("a cluster needs a DVC remote that every node can reach: `dvc remote add -d NAME URL`")
    environment = {"py_modules": [str(Path(__file__).parent), str(Path(stages.__file__).parent)]}
    with RayTaskRunner(address=address, init_kwargs={"runtime_env": environment, "log_to_driver": False}) as ray:
        yield ClusterRunner(ray, local, graph, settings)


@task(cache_policy=NO_CACHE, persist_result=False)
def run_on_node(
    name: str, inputs: list[str], files: dict[str, bytes], links: list[str], remote: tuple[str, str]
) -> dict[str, Any]:
    """Rebuild the workspace in a scratch folder, run one stage there, and return its entry of dvc.lock."""
    with tempfile.TemporaryDirectory(prefix="perturblab-") as folder, Processes() as processes:
        workspace = Path(folder, "workspace")
        for number, link in enumerate(links):  # as real folders, they would change DVC's hash
            (target := Path(folder, str(number))).mkdir()
            (workspace / link).parent.mkdir(parents=True, exist_ok=True)
            (workspace / link).symlink_to(target)
        for path, content in files.items():
            (workspace / path).parent.mkdir(parents=True, exist_ok=True)
            (workspace / path).write_bytes(content)
        (workspace / ".dvc/config.local").write_text("[core]\nno_scm = true\n", encoding="utf-8")
        dvc = Dvc(processes, {}, workspace)
        setup = [["remote", "modify", "--local", remote[0], "url", remote[1]], *[["pull", *inputs]] * bool(inputs)]
        for command in [*setup, ["repro", "--single-item", "--force", name], ["push", name]]:
            dvc.run(command, get_run_logger())
        return lock_entries(workspace)[name]
