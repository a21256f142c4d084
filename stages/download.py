"""Download one data set, check it against its checksum and unpack it."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.events.data.download import download_dataset
from perturblab.settings.load import load_settings


def main(name: str, out: Path) -> None:
    download_dataset(load_settings().labels.downloads[name], out)


if __name__ == "__main__":
    run_script(main)
