"""Download a zipped data set, such as DuEE, and unpack it only if its checksum is right."""

import hashlib
import shutil
import tempfile
import zipfile
import zlib
from contextlib import ExitStack
from pathlib import Path, PureWindowsPath
from typing import IO

import requests

from perturblab.core.console import progress
from perturblab.core.errors import InputError
from perturblab.core.files import atomic_path
from perturblab.settings.labels import Download

MAX_MEGABYTES = 2048
MAX_UNPACKED_MEGABYTES = 8192
TIMEOUT_SECONDS = 30


def download_dataset(source: Download, folder: Path) -> list[Path]:
    """Put the archive's JSON files, without their folders, into `folder`."""
    with tempfile.TemporaryFile() as archive:
        checksum = _fetch(str(source.url), archive)
        if checksum != source.sha256:
            raise InputError(f"{source.url} has the SHA-256 {checksum}, not {source.sha256}; nothing was unpacked")
        try:
            return _unpack(archive, str(source.url), folder)
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:  # the last for a password or a rare compression
            raise InputError(f"{source.url} cannot be read as a zip archive: {error}") from None


def _unpack(archive: IO[bytes], url: str, folder: Path) -> list[Path]:
    """Members are copied by hand, so none can be a link or leave the folder, and none yields more than it declares."""
    with zipfile.ZipFile(archive) as zipped, ExitStack() as all_or_none:
        members = _json_members(zipped, url)
        if sum(zipped.getinfo(member).file_size for member in members.values()) > MAX_UNPACKED_MEGABYTES * 2**20:
            raise InputError(f"{url} unpacks to more than {MAX_UNPACKED_MEGABYTES} MB")
        for name, member in members.items():
            draft = all_or_none.enter_context(atomic_path(folder / name))
            with draft.open("wb") as file, zipped.open(member) as packed:
                shutil.copyfileobj(packed, file)
    return [folder / name for name in members]


def _fetch(url: str, archive: IO[bytes]) -> str:
    digest = hashlib.sha256()
    try:
        with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
            response.raise_for_status()
            for chunk in progress(response.iter_content(2**20), "megabytes"):
                digest.update(chunk)
                archive.write(chunk)
                if archive.tell() > MAX_MEGABYTES * 2**20:
                    raise InputError(f"{url} is larger than {MAX_MEGABYTES} MB")
    except requests.RequestException as error:
        reason = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
        advice = "unpack a copy under data/raw and name that folder in labels.datasets"
        raise InputError(f"cannot download {url} ({reason}); try again, or {advice}") from None
    return digest.hexdigest()


def _json_members(zipped: zipfile.ZipFile, url: str) -> dict[str, str]:
    members: dict[str, str] = {}
    for member in zipped.namelist():
        name = PureWindowsPath(member).name  # which knows both separators
        if name.lower().endswith((".json", ".jsonl")) and not name.startswith("."):
            if name in members:
                raise InputError(f"{url} holds two files named {name}")
            members[name] = member
    if not members:
        raise InputError(f"{url} holds no .json or .jsonl file")
    return members
