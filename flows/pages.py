"""Keep each run's report and plots, and serve them on loopback: a browser follows no link from the UI to a file."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from flows.server import STATE
from perturblab.core.errors import InputError

PAGES = STATE / "pages"
KEPT_RUNS = 50
PORT_OFFSET = 100


def keep_pages(run: str, ui_port: int, files: list[Path]) -> dict[Path, str]:
    """Each file's address."""
    (PAGES / run).mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copyfile(file, PAGES / run / file.name)
    for old in sorted(PAGES.iterdir(), key=lambda folder: folder.stat().st_mtime)[:-KEPT_RUNS]:
        shutil.rmtree(old)
    return {file: f"http://127.0.0.1:{ui_port + PORT_OFFSET}/{run}/{file.name}" for file in files}


@contextmanager
def serving_pages(ui_port: int) -> Iterator[None]:
    port = ui_port + PORT_OFFSET
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), partial(_Handler, directory=str(PAGES.absolute())))
    except (OSError, OverflowError):
        raise InputError(f"the reports need port {port}, which is not free; change schedule.port") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self) -> Any:
        # A web page could point a name of its own at this address, and so read the reports.
        if self.headers.get("Host", "").rpartition(":")[0] in ("127.0.0.1", "localhost"):
            return super().send_head()
        return self.send_error(HTTPStatus.FORBIDDEN)

    def log_message(self, *_: Any) -> None:
        pass
