"""Find or start the Prefect server. Prefect reads its settings on import, so import it only inside `prefect_api`."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import requests
from filelock import FileLock, Timeout

from flows.processes import Processes
from perturblab.core.errors import InputError
from perturblab.core.files import write_text
from perturblab.core.fingerprints import fingerprint

STATE = Path(".prefect")
SERVING = STATE / "serve.lock"
STARTING = STATE / "start.lock"
RUNNING = STATE / "run.lock"
SERVED_URL = STATE / "serve.url"
LOG = STATE / "server.log"
START_SECONDS = 300
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "RAY_USAGE_STATS_ENABLED": "0",
}


@contextmanager
def prefect_api(serve_on: int | None = None) -> Iterator[str]:
    """Use PREFECT_API_URL, else the server of this workspace's `serve`, else one that lasts for the block."""
    os.environ.update(NO_TELEMETRY)
    STATE.mkdir(exist_ok=True)
    with ExitStack() as stack:
        already_served = _is_served()
        if serve_on:
            if already_served:
                raise InputError("`perturblab serve` is already running in this workspace")
            SERVED_URL.unlink(missing_ok=True)
            stack.enter_context(FileLock(SERVING))
        if not (url := os.environ.get("PREFECT_API_URL")):
            os.environ["PREFECT_HOME"] = str(STATE.absolute())
            os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))}"
            if already_served and SERVED_URL.exists():
                url = SERVED_URL.read_text(encoding="utf-8")
            else:
                with FileLock(STARTING):  # the first server makes the database
                    url = _start_server(stack.enter_context(Processes()), serve_on)
            if serve_on:
                write_text(SERVED_URL, url)
            os.environ["PREFECT_API_URL"] = url
        stack.callback(_send_pending)
        yield url


def workspace_tag() -> str:
    """Tells this workspace's runs from others on a shared server."""
    return f"workspace-{fingerprint(socket.gethostname(), str(Path.cwd()))[:8]}"


def _send_pending() -> None:
    """Logs and task states are sent in the background, and the server may be about to end."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all()
    EventsWorker.drain_all()


def _is_served() -> bool:
    try:
        with FileLock(SERVING, blocking=False):
            return False
    except Timeout:
        return True


def _start_server(processes: Processes, serve_on: int | None) -> str:
    try:
        with socket.create_server(("127.0.0.1", serve_on or 0)) as probe:
            port = probe.getsockname()[1]
    except OSError:
        raise InputError(f"port {serve_on} is in use; change schedule.port in params.yaml") from None
    origin = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    if not serve_on:
        command += ["--no-ui", "--no-scheduler", "--no-late-runs"]
    # By default any web page that the user opens may call the API, and so start commands.
    env = {"PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"{origin},http://localhost:{port}", "PREFECT_UI_API_URL": "/api"}
    with LOG.open("w", encoding="utf-8") as log:
        server = processes.start(command, log, env)
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        with suppress(requests.RequestException):
            requests.get(f"{origin}/api/health", timeout=5).raise_for_status()
            return f"{origin}/api"
        with suppress(subprocess.TimeoutExpired):
            server.wait(0.2)
            break
    raise InputError("the Prefect server did not start; its log says why", LOG)
