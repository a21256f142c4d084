import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from perturblab.core.errors import InputError
from perturblab.events.data import download
from perturblab.settings.labels import Download


@pytest.fixture
def source(tmp_path):
    """A loopback server with an archive in DuEE's layout."""
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        for name in ["DuEE_1_0/train.json", "../dev.json", "__MACOSX/DuEE_1_0/._train.json", "DuEE_1_0/License.pdf"]:
            archive.writestr(name, name)
    checksum = hashlib.sha256((tmp_path / "data.zip").read_bytes()).hexdigest()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield lambda file="data.zip", sha256=checksum: Download(
            url=f"http://127.0.0.1:{server.server_port}/{file}", sha256=sha256.upper()
        )
        server.shutdown()


def test_only_the_json_files_are_unpacked_and_only_into_the_folder(source, tmp_path):
    download.download_dataset(source(), tmp_path / "out")
    unpacked = {str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.rglob("*.json")}
    assert unpacked == {"out/train.json": "DuEE_1_0/train.json", "out/dev.json": "../dev.json"}


@pytest.mark.parametrize(("change", "message"), [({"sha256": "0" * 64}, "SHA-256"), ({"file": "gone"}, "HTTP 404")])
def test_a_failed_download_leaves_nothing(source, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        download.download_dataset(source(**change), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_size_limit(source, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "MAX_MEGABYTES", 0)
    with pytest.raises(InputError, match="larger than"):
        download.download_dataset(source(), tmp_path / "out")
