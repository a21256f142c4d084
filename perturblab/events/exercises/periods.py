"""Read one Chinese time expression, such as 6日, 下周 or 去年8月, as the days that it may mean."""

import re
import unicodedata
from calendar import monthrange
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from dateutil.relativedelta import relativedelta

YEAR, MONTH, DAY = 4, 7, 10
"""A precision is the length of its ISO date."""

Tense = Literal["past", "future"] | None

NUMBER = r"\d{1,4}|[〇零一二两三四五六七八九十]{1,4}"
_DIGITS = str.maketrans("〇零一二两三四五六七八九", "001223456789")
_OFFSETS = {"大前": -3, "前": -2, "上上": -2, "去": -1, "昨": -1, "上": -1, "今": 0, "本": 0, "这": 0}
_OFFSETS |= {"明": 1, "下": 1, "来": 1, "后": 2, "下下": 2}
_SINCE_LAST_DATE = {"前一": -1, "上一": -1, "当": 0, "同": 0, "同一": 0, "该": 0, "次": 1, "翌": 1, "第二": 1}
_LAST = "|".join(sorted(_SINCE_LAST_DATE, key=len, reverse=True))
_UNITS = {"年": "years", "月": "months", "周": "weeks", "星期": "weeks", "天": "days", "日": "days"}

_NUMERIC = re.compile(r"(?<!\d)(\d{4})[-/.](\d{1,2})(?:[-/.](\d{1,2}))?(?!\d)")
_YEAR = re.compile(
    rf"(?P<number>(?:1[89]|20)\d\d(?![\d年]?代)|[一二][〇零一二三四五六七八九]{{3}})|(?P<last>{_LAST})年|"
    r"(?P<offset>大前|[前去今本明来后])年|^年[内初中底末]"
)
_MONTH = re.compile(
    rf"(?P<number>\d{{1,2}}|十[一二]?|[一二三四五六七八九])(?:[、,或]?(?P<second>(?<=\D)\d{{1,2}}|[二三四五六七八九十]))?月|"
    rf"(?P<last>{_LAST})个?月|(?P<offset>上上|下下|[上本这下])个?月|^月[内初中底末]"
)
_DAY = re.compile(rf"(?<!\d)(?P<number>{NUMBER})[日号]|(?<=月)(?P<bare>\d{{1,2}})(?![\d时点:])|^(?P<alone>\d{{1,2}})$")
_NAMED_DAY = re.compile(rf"(?P<last>{_LAST})[天日晚]|(?P<offset>大前|[前昨今本明后])[天日晚早晨夜]")
_WEEK = re.compile(r"(?P<offset>上上|下下|[上本这下])?个?(?:周|星期|礼拜)(?P<day>[一二三四五六日天末])?")
_AGO = re.compile(rf"(?P<count>{NUMBER})个?多?(?P<unit>年|月|周|星期|天)[多以之]?(?P<side>[前后])")
_PARTS_OF_MONTH = {"上旬|月份?初": (1, 10), "中旬|月中": (11, 20), "下旬|月份?[底末]": (21, 31)}
_PARTS_OF_YEAR = {
    "年初|一季度": (1, 3), "上半年": (1, 6), "下半年": (7, 12), "年[底末]|四季度": (10, 12), "二季度": (4, 6),
    "三季度": (7, 9), "年中": (5, 8), "春": (2, 5), "夏": (6, 8), "秋": (9, 11),
}  # fmt: skip
_HOLIDAYS = {"元旦": "1月", "国庆节?": "10月", "五一": "5月"}


@dataclass(frozen=True, slots=True)
class Period:
    """A time between `first` and `last`, and how the table writes it."""

    first: date
    last: date
    iso: str
    inferred: bool = False
    """The text dates the news, as by 近日, and not the exercise itself."""

    @classmethod
    def around(cls, day: date, precision: int, slack: int = 0) -> "Period":
        return cls(day - timedelta(slack), day + timedelta(slack), day.isoformat()[:precision])

    @classmethod
    def of_year(cls, year: int, first_month: int = 1, last_month: int = 12) -> "Period":
        return cls(date(year, first_month, 1), date(year, last_month, monthrange(year, last_month)[1]), f"{year:04}")

    @classmethod
    def of_month(cls, year: int, month: int, first_day: int = 1, last_day: int = 31) -> "Period":
        last = date(year, month, min(last_day, monthrange(year, month)[1]))
        return cls(date(year, month, first_day), last, last.isoformat()[:MONTH])

    @property
    def precision(self) -> int:
        return len(self.iso)


@dataclass(frozen=True, slots=True)
class Viewpoint:
    """What an expression leaves unsaid."""

    today: date | None
    tense: Tense = None
    last_date: Period | None = None
    """The date before it in the text, which 当天 and 同年 refer to."""
    year: int | None = None
    """The year that the text is speaking of, if not the present one."""
    not_before: Period | None = None
    """The start, when an end is read."""


def read_period(expression: str, view: Viewpoint) -> Period | None:
    """None if the expression is no date, an impossible one, or relative to something unknown."""
    text = "".join(unicodedata.normalize("NFKC", expression).split())
    text = _NUMERIC.sub(lambda match: f"{match[1]}年{match[2]}月{match[3] or ''}", text)
    for holiday, month in _HOLIDAYS.items():
        text = text if "月" in text else re.sub(holiday, month, text)
    with suppress(ValueError, OverflowError):  # 2月30日
        return _ago(text, view) or _calendar_date(text, view) or _named_day(text, view) or _week(text, view)
    return None


def number(text: str) -> int:
    """Arabic or Chinese numerals: 23, 二十三 and 二〇一九."""
    tens, ten, ones = text.translate(_DIGITS).rpartition("十")
    return 10 * int(tens or 1) + int(ones or 0) if ten else int(ones)


def _ago(text: str, view: Viewpoint) -> Period | None:
    if not (view.today and (match := _AGO.search(text))) or re.search(r"\d{4}|\d月", text):
        return None
    unit, count = _UNITS[match["unit"]], number(match["count"]) * (-1 if match["side"] == "前" else 1)
    day = view.today + relativedelta(**{unit: count})  # type: ignore[arg-type]
    precision, slack = {"years": (YEAR, 180), "months": (MONTH, 15), "weeks": (MONTH, 3), "days": (DAY, 0)}[unit]
    return Period.around(day, precision, slack)


def _calendar_date(text: str, view: Viewpoint) -> Period | None:
    said_year, said_month, said_day = _YEAR.search(text), _MONTH.search(text), _DAY.search(text)
    year = month = None
    if said_year:
        year = number(said_year["number"]) if said_year["number"] else _shifted(said_year, "years", view).year
    if said_month and said_month["number"]:
        month = number(said_month["number"])
    elif said_month:
        shifted = _shifted(said_month, "months", view)
        year, month = shifted.year, shifted.month
    if year and not month:
        return Period.of_year(year, *_part(text, _PARTS_OF_YEAR))
    if not (month or said_day):
        part = _part(text, _PARTS_OF_YEAR)
        return Period.of_year(view.today.year, *part) if part and view.today else None

    base = view.not_before.first if view.not_before else view.today
    if year and month:
        months = [(year, month)]
    elif month:
        years = {*(range(base.year - 1, base.year + 2) if base else ()), *([view.year] if view.year else ())}
        months = [(candidate, month) for candidate in sorted(years)]
    else:
        nearby = [base + relativedelta(months=step) for step in (-1, 0, 1)] if base else []
        months = [(day.year, day.month) for day in nearby]
    if said_day:
        day = number(said_day[said_day.lastgroup or 0])
        readings = [Period.around(date(*one, day), DAY) for one in months if day <= monthrange(*one)[1]]
    else:
        readings = [Period.of_month(*one, *_part(text, _PARTS_OF_MONTH)) for one in months]
    return _likeliest(readings, view, within_year=bool(month))


def _shifted(said: re.Match[str], unit: str, view: Viewpoint) -> date:
    """去年 counts from today, and 次年 from the date before it in the text."""
    origin, step = view.today, _OFFSETS.get(said["offset"], 0)
    if said["last"]:
        last = view.last_date
        known = last and last.precision >= {"years": YEAR, "months": MONTH, "days": DAY}[unit]
        origin, step = last.first if last and known else view.today, _SINCE_LAST_DATE[said["last"]]
    if origin is None:
        raise ValueError("relative to an unknown date")
    return origin + relativedelta(**{unit: step})  # type: ignore[arg-type]


def _part(text: str, parts: dict[str, tuple[int, int]]) -> tuple[int, ...]:
    return next((bounds for pattern, bounds in parts.items() if re.search(pattern, text)), ())


def _likeliest(readings: Iterable[Period], view: Viewpoint, within_year: bool = False) -> Period | None:
    """Of the dates that 6日 or 8月 may mean, the nearest in the direction that the sentence looks."""

    def cost(reading: Period) -> float:
        if view.not_before:
            return (reading.last - view.not_before.first).days % 10_000  # an end before its start comes last
        if view.today is None:
            return 0
        ahead, behind = (reading.first - view.today).days, (view.today - reading.last).days
        if ahead > 0:
            days = ahead * {"future": 1, None: 2, "past": 12}[view.tense]
        else:
            # News of a plan is often printed a few days after the start.
            days = behind + 8 * max(0, behind - (30 if within_year else 4)) * (view.tense == "future")
        if within_year and reading.first.year == view.year:
            return min(days, 45)  # only a date of the last few weeks beats the year that the text speaks of
        return days * (0.7 if within_year and reading.first.year == view.today.year else 1)

    return min(readings, key=cost, default=None)


def _named_day(text: str, view: Viewpoint) -> Period | None:
    said = _NAMED_DAY.search(text)
    return Period.around(_shifted(said, "days", view), DAY) if said else None


def _week(text: str, view: Viewpoint) -> Period | None:
    said = _WEEK.search(text)
    if not (said and view.today and (said["offset"] or said["day"])):
        return None
    monday = view.today - timedelta(view.today.weekday())
    if not said["day"]:
        monday += timedelta(weeks=_OFFSETS[said["offset"]])
        # A week that straddles two months belongs to today's, or else to that of most of its days.
        named = view.today if _OFFSETS[said["offset"]] == 0 else monday + timedelta(3)
        return Period(monday, monday + timedelta(6), named.isoformat()[:MONTH])
    weekday = {"末": 5, "天": 6}.get(said["day"], "一二三四五六日".find(said["day"]))
    weeks = [_OFFSETS[said["offset"]]] if said["offset"] else [-1, 0, 1]
    days = [monday + timedelta(weekday, weeks=week) for week in weeks]
    if said["day"] == "末":
        return _likeliest((Period(day, day + timedelta(1), day.isoformat()[:MONTH]) for day in days), view)
    if view.tense == "future" and len(days) > 1:
        days = [day for day in days if day >= view.today]
    return _likeliest((Period.around(day, DAY) for day in days), view)
