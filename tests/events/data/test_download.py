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
        for name in [
            "DuEE_1_0/train.json",
            "../dev.json",
            "..\\TEST.JSON",
            "__MACOSX/DuEE_1_0/._train.json",
            "DuEE_1_0/License.pdf",
        ]:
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
    unpacked = {str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.rglob("*.[jJ]*")}
    assert unpacked == {
        "out/train.json": "DuEE_1_0/train.json",
        "out/dev.json": "../dev.json",
        "out/TEST.JSON": "..\\TEST.JSON",
    }


@pytest.mark.parametrize(("change", "message"), [({"sha256": "0" * 64}, "SHA-256"), ({"file": "gone"}, "HTTP 404")])
def test_a_failed_download_leaves_nothing(source, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        download.download_dataset(source(**change), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_size_limit(source, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "MAX_MEGABYTES", 0)
    with pytest.raises(InputError, match="larger than"):
        download.download_dataset(source(), tmp_path / "out")


def test_the_limit_on_what_unpacks(source, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "MAX_UNPACKED_MEGABYTES", 0)
    with pytest.raises(InputError, match="unpacks to more than"):
        download.download_dataset(source(), tmp_path / "out")


def test_a_damaged_member_leaves_no_other_behind(source, tmp_path):
    damaged = (tmp_path / "data.zip").read_bytes().replace(b"../dev.json../dev.json", b"../dev.json../bad.json")
    (tmp_path / "data.zip").write_bytes(damaged)
    with pytest.raises(InputError, match="cannot be read as a zip archive: Bad CRC"):
        download.download_dataset(source(sha256=hashlib.sha256(damaged).hexdigest()), tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())
