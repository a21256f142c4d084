"""A run's answers on one screen of a terminal."""

import textwrap
from collections.abc import Sequence

from perturblab.report.page.news import News
from perturblab.report.page.tracks import Track
from perturblab.report.tables.answers import Answer

COLUMNS, LINES = 80, 24


def as_text(heading: Sequence[str], tracks: Sequence[Track], news: News, footer: str) -> str:
    """With as much detail as fits."""
    for detail in (3, 2, 1, 0):
        lines = [line for text in heading for line in _wrapped(text)]
        for track in tracks:
            if track.answers:
                lines += ["", f"{track.answers[0].question} ({track.made})"]
                lines += [line for answer in track.answers for line in _answer_lines(answer, detail)]
        if sentences := news.sentences():
            lines += ["", *_wrapped(f"News: {' '.join(sentences)}")]
        if len(lines) < LINES - 1:
            break
    if len(lines) >= LINES - 1:
        lines[LINES - 3 :] = ["  ..."]
    return "\n".join([*lines, "", footer]) + "\n"


def _answer_lines(answer: Answer, detail: int) -> list[str]:
    head = f"{answer.subject}: {answer.winner} {answer.result}"
    if not detail:
        return ["  " + textwrap.shorten(head, COLUMNS - 2, placeholder="...")]
    lines = _wrapped(f"{head}; {answer.doubt}" if answer.doubt else head, 2)
    others = [f"{row[0].text} {row[1].text}" for row in answer.narrow_ranking.rows[1:]]
    if detail > 1 and others:
        lines.append("    " + textwrap.shorten(f"then {', '.join(others)}", COLUMNS - 4, placeholder=" ..."))
    if detail > 2:
        lines += _wrapped(f"papers: {answer.papers}", 4)
    return lines


def _wrapped(text: str, indent: int = 0) -> list[str]:
    return textwrap.wrap(text, COLUMNS, initial_indent=" " * indent, subsequent_indent=" " * (indent + 2))
