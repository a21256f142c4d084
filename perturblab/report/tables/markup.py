"""A table as plain text, Markdown or LaTeX. Names from users' data stay text in each."""

import re

from tabulate import tabulate

from perturblab.report.tables.table import Table

_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&#~$!]|(?<![^\W_])_|_(?![^\W_])")


def as_text(table: Table) -> str:
    """For a terminal: only the main columns."""
    cells, footnotes = table.for_reading()
    kept = {*table.rows[0].key, *table.entry.main_values, "samples", "notes"}
    narrow = [{column: text for column, text in row.items() if column in kept} for row in cells]
    body = tabulate(narrow, "keys", disable_numparse=True)
    return "\n".join([table.entry.title, body, *footnotes]) + "\n"


def as_markdown(table: Table, notice: str) -> str:
    cells, footnotes = table.for_reading()
    escaped = [{_markdown(column): _markdown(text) for column, text in row.items()} for row in cells]
    body = tabulate(escaped, "keys", "github", disable_numparse=True)
    notes = [_markdown(text) for text in (table.entry.caption, *footnotes, notice) if text]
    return "\n\n".join([f"### {_markdown(table.entry.title)}", body, *notes]) + "\n"


def as_latex(table: Table, notice: str) -> str:
    """A booktabs table, then its notes as a second one."""
    cells, footnotes = table.for_reading()
    notes = [[text] for text in (table.entry.title, table.entry.caption, *footnotes, notice) if text]
    body = tabulate(cells, "keys", "latex_booktabs", disable_numparse=True)
    legend = tabulate(notes, tablefmt="latex").replace("{tabular}{l}", r"{tabular}{p{\linewidth}}", 1)
    return f"{body}\n\n{legend}\n"


def _markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))
