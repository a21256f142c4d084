"""Dates as news sites write them."""

import re
from datetime import date, datetime

from dateutil import parser

_YEAR_FIRST = re.compile(r"(?<!\d)(\d{4})\s*[-/.年]\s*(\d{1,2})\s*[-/.月]\s*(\d{1,2})(?!\d)")


def find_date(text: str) -> str | None:
    """The first date written year first, such as 2025/1/6 or 2025年1月6日, as 2025-01-06."""
    match = _YEAR_FIRST.search(text)
    try:
        return date(*map(int, match.groups())).isoformat() if match else None
    except ValueError:
        return None


def normalise_date(text: str) -> str:
    """A full date in any spelling as 2025-01-06, and other text as it is. Raises ValueError if it reads two ways."""
    if year_first := find_date(text):
        return year_first
    try:
        # Two defaults show up a missing day, month or year.
        parsed, other = (parser.parse(text, default=datetime(n, n, n), ignoretz=True).date() for n in (1, 3))
    except (ValueError, OverflowError):
        return text
    if parsed != other:
        return text
    if not text.startswith(str(parsed.year)) and parsed != parser.parse(text, dayfirst=True, ignoretz=True).date():
        raise ValueError(f"the date {text!r} can be read two ways; write it year first, as in 2025-01-06")
    return parsed.isoformat()
