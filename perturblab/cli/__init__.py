"""The `perturblab` command. Commands import the library when they run, so that `--help` starts at once."""

from perturblab.cli import attack, benchmark, exercises, extract, guard, labels, news, workspace
from perturblab.core.console import new_app, run_app
from perturblab.core.startup import share_busy_cores, spare_the_collector

app = new_app("Chinese event extraction and adversarial image detection. Results are JSON on stdout.")
for commands in (workspace, news, labels, extract, exercises, attack, benchmark):
    app.add_typer(commands.app)
app.add_typer(guard.app, name="guard")


def main() -> None:
    spare_the_collector()
    share_busy_cores()
    run_app(app)
