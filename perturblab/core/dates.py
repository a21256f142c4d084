"""Dates as news sites and spreadsheets write them."""

import re
from datetime import UTC, date, datetime
from typing import Any

from dateutil import parser

_YEAR_FIRST = re.compile(r"(?<!\d)(\d{4})\s*[-/.年]\s*(\d{1,2})\s*[-/.月]\s*(\d{1,2})(?!\d)")
_SHORT_CHINESE_YEAR = re.compile(r"(?<!\d)(?=[0-4]\d年)")
_PANDAS_DAY = re.compile(r"\d{12,13}")  # to_json writes a day as the milliseconds from 1970 to its midnight
_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_COMPACT = re.compile(r"(?:19|20)\d{6}")


def find_date(text: str) -> str | None:
    """The first date written year first, such as 2025/1/6 or 2025年1月6日, as 2025-01-06."""
    match = _YEAR_FIRST.search(text)
    try:
        return date(*map(int, match.groups())).isoformat() if match else None
    except ValueError:
        return None


def normalise_date(text: str) -> str:
    """A full date in any spelling as 2025-01-06, and other text as it is. Raises ValueError if it reads two ways."""
    if year_first := find_date(_SHORT_CHINESE_YEAR.sub("20", text)):
        return year_first
    if _PANDAS_DAY.fullmatch(text) and not int(text) % 86_400_000:
        return datetime.fromtimestamp(int(text) / 1000, UTC).date().isoformat()
    orders: list[dict[str, Any]] = [{}]
    if not (_MONTH_NAME.search(text) or _COMPACT.match(text)):
        orders += [{"dayfirst": True}, {"yearfirst": True}]
    try:
        # Two defaults show up a missing day, month or year.
        if parser.parse(text, default=datetime(1, 1, 1), ignoretz=True).date() != _parse(text):
            return text
        readings = sorted({_parse(text, **order).isoformat() for order in orders})
    except (ValueError, OverflowError):
        return text
    if len(readings) > 1:
        raise ValueError(
            f"the date {text!r} can be read two ways ({' or '.join(readings)}); write it year first, as in 2025-01-06"
        )
    return readings[0]


def _parse(text: str, **order: Any) -> date:
    return parser.parse(text, default=datetime(3, 3, 3), ignoretz=True, **order).date()
