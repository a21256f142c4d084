"""Dates as news sites write them."""

import re
from datetime import date

_YEAR_FIRST = re.compile(r"(?<!\d)(\d{4})\s*[-/.年]\s*(\d{1,2})\s*[-/.月]\s*(\d{1,2})(?!\d)")


def find_date(text: str) -> str | None:
    """The first date written year first, such as 2025/1/6 or 2025年1月6日, as 2025-01-06."""
    match = _YEAR_FIRST.search(text)
    try:
        return date(*map(int, match.groups())).isoformat() if match else None
    except ValueError:
        return None
