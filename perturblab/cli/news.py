"""`perturblab article`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from perturblab.core.console import new_app, print_json
from perturblab.core.errors import InputError

app = new_app()


@app.command()
def article(
    page: Annotated[Path, typer.Argument(help="A saved HTML page, in any encoding.")],
    site: Annotated[str | None, typer.Option(help="Use the selectors of this site in params.yaml.")] = None,
) -> None:
    """Print a news page's title, date and text."""
    from perturblab.news.pages.article import read_article
    from perturblab.settings.load import load_settings

    if site is None:
        print_json(asdict(read_article(page)))
    elif site in (sites := load_settings().news.sites):
        print_json(asdict(read_article(page, sites[site].selectors)))
    else:
        raise InputError(f"news.sites has no {site!r}; it has: {', '.join(sites) or 'nothing'}")
