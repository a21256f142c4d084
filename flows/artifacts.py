"""Show the tables and plots of a run in the Prefect UI."""

from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path

from prefect.artifacts import create_image_artifact, create_markdown_artifact

from flows.graph import Stage

TABLES = Path("work/tables")


def publish(stages: Iterable[Stage]) -> None:
    folders = [out for stage in stages for out in stage.outs if out.is_relative_to(TABLES)]
    for path in sorted(path for folder in folders for path in folder.iterdir()):
        key = path.stem.replace("_", "-")
        if path.suffix == ".md":
            create_markdown_artifact(path.read_text(encoding="utf-8"), key=key)
        elif path.suffix == ".png":
            create_image_artifact(f"data:image/png;base64,{b64encode(path.read_bytes()).decode()}", key=f"{key}-plot")
