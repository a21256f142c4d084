"""`perturblab exercises`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from perturblab.core.console import new_app, print_json

app = new_app()


@app.command()
def exercises(
    file: Annotated[Path, Argument(help='Records with a "date" and events, as `extract` and `prelabel` print them.')],
    rules: Annotated[bool, Option("--rules", help="Label the texts by the rules first; needs no model.")] = False,
    out: Annotated[
        Path | None, Option("--out", "-o", help="Also write CSV tables, by month and by pair too, into this folder.")
    ] = None,
) -> None:
    """Merge the mentions of each real exercise; print a line for each, with ISO dates and country codes."""
    from perturblab.events.exercises import ExerciseTable

    table = ExerciseTable.of(file, rules=rules)
    if out:
        table.write(out)
    for line in table.lines:
        print_json(line)
