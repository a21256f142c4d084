"""When one mention's exercise starts and ends, from its spans, the words around them and the article's date."""

import re
from dataclasses import replace
from datetime import timedelta

from perturblab.events.data.records import Argument
from perturblab.events.exercises.names import Name
from perturblab.events.exercises.passages import END, START, Article, Passage, offset
from perturblab.events.exercises.periods import (
    DAY,
    MONTH,
    NUMBER,
    YEAR,
    Period,
    Tense,
    Viewpoint,
    number,
    read_period,
)
from perturblab.events.labelling.rules.dates import DATE, find_starts

_LOOK_BACK = 600  # characters in which 当天 may find its date
_STILL_NEWS = 40  # days
_DATE = re.compile(rf"(?<![\d年])\d{{1,2}}月\d{{1,2}}(?![\d ]?[\d日号])|{DATE}")  # the press often drops 日
_RANGE = re.compile(
    r"(?<=[\d日号月年旬初底末])\s*(?:至|到|[~～—–－]+)\s*|(?<=[日号月年])-|(?<=\d)-(?=\d{1,2}[日号月])(?<!\d{4}-)"
)
_TWO_MONTHS = re.compile(r"(.*?)([一二三四五六七八九]|\d{1,2}(?=[、，]))[、，]?([二三四五六七八九十]月|\d{1,2}月)")
_PREFIX = re.compile(r"(?:\d{4}|[今去明前])年的?$|(?:\d{1,2}|[上本下]个?)月$")
_FUTURE = re.compile(r"(?<![上中少大名干])将(?![军领士官近])|计划|[定拟]于|拟在|预[计定]|准备|打算|即将")
_PAST = re.compile("曾|已经?[于在]|早在|此前|刚刚|[行加展成束动织]了|[行加]过")
_DURATION = re.compile(
    rf"(?:为期|历时|持续|共计)(?:时间)?[了约为达近]{{0,2}}(?P<count>{NUMBER}|半) ?个?(?P<unit>天|周|星期|月(?!\d))"
    "(?!的?(?:友好|正式)?(?:访问|会议|部署|航行|隔离|巡航))"
)
_DAYS = {"天": 1, "周": 7, "星期": 7, "月": 30}
_ABOUT_EXERCISE = re.compile("演|训")
_CURRENT = re.compile(
    "近日|日前|连日来|这几天|眼下|目前|正[在与同值于]|已经?(?:正式|在[^，]{2,20})?(?:开始|启动|展开|拉开)"
)
_LONG_AGO = re.compile(r"曾|此前|之前|早在|[去前]年|\d{4}年|上个?月|以来")
_LISTED = re.compile(r"[日号][、和与及]$")


def read_times(passage: Passage, name: Name | None) -> tuple[Period | None, Period | None]:
    """The start and the end. Either may follow from the other and a duration, and the start's year from the name."""
    named_year = name.year if name else None
    start = end = None
    for span in passage.nearest_first(START):
        opening, closing = _ends_of_range(span.text)
        view = _viewpoint(passage.article, span, named_year)
        if start := read_period(_prefix(passage.article, span) + opening, view):
            end = read_period(closing, replace(view, not_before=start)) if closing else None
            break
    for span in passage.nearest_first(END):
        view = replace(_viewpoint(passage.article, span, named_year), not_before=_if_precise(start, span))
        opening, closing = _ends_of_range(span.text)
        if stated := read_period(_prefix(passage.article, span) + (closing or opening), view):
            end = stated
            break
    if start and end and (end.last < start.first or (end.precision == YEAR and start.iso.startswith(f"{end.iso}-"))):
        end = None  # it contradicts the start, or adds nothing to it

    if bool(start) != bool(end) and (length := _duration(passage)):
        start, end = start or _moved(end, -1, *length), end or _moved(start, 1, *length)
    if start is None and (current := _from_the_news(passage, end)) and named_year in (None, current.last.year):
        start = current
    if start is None and named_year and not (end and end.first.year != named_year):
        start = Period.of_year(named_year)
    return start, end


def _ends_of_range(text: str) -> tuple[str, str]:
    """A whole range may stand in one span: 5月3日至9日, 3至5月, 四五月."""
    if months := _TWO_MONTHS.fullmatch(text):
        return f"{months[1]}{months[2]}月", months[3]
    opening, closing = [*_RANGE.split(text, maxsplit=1), ""][:2]
    if closing and opening[-1].isdigit() and (unit := re.match(r"\d+([日号月年])", closing)):
        opening += unit[1]
    return opening, closing


def _prefix(article: Article, span: Argument) -> str:
    """The year or month that a span cut too short has left just before it."""
    match = _PREFIX.search(article.text, max(0, offset(span) - 6), offset(span))
    return match[0] if match and match[0].rstrip("的")[-1] not in span.text else ""


def _if_precise(start: Period | None, end: Argument) -> Period | None:
    """A bare day follows on a start that has a month; a month, on any start."""
    return start if start and (start.precision >= MONTH or "月" in end.text) else None


def _viewpoint(article: Article, span: Argument, named_year: int | None) -> Viewpoint:
    position, today = offset(span), article.date
    sentence = article.sentence_at(position)
    at, after = position - sentence.start, position - sentence.start + len(span.text)
    # A date that stands alone before a comma belongs to the next clause.
    clause = sentence.clause_after(after) or sentence.clause_after(after + 1)
    tense = _tense(sentence.clause_before(at), clause, sentence.text[:at])
    last_date = None
    for match in _DATE.finditer(article.text, max(0, position - _LOOK_BACK), position):
        period = read_period(match[0], Viewpoint(today))
        if period and (period.precision == DAY or not re.search("[天日晚]", span.text)):
            last_date = period

    year = named_year if named_year and not (today and named_year > today.year) else None
    if tense != "future":
        for earlier in find_starts(sentence) if "年" in sentence.text else ():
            if (
                earlier.end <= position
                and "年" in earlier.text
                and (period := read_period(earlier.text, Viewpoint(today)))
            ):
                year = year or period.first.year
    listed = _LISTED.search(article.text, max(0, position - 2), position)  # 7月4日、17日
    return Viewpoint(today, tense, last_date, year, not_before=last_date if listed else None)


def _tense(*nearest_first: str) -> Tense:
    for words in nearest_first:
        if _FUTURE.search(words):
            return "future"
        if _PAST.search(words):
            return "past"
    return None


def _duration(passage: Passage) -> tuple[int, bool] | None:
    """The number of days, and whether the text counts them exactly."""
    for sentence in passage.article.sentences if passage.alone else passage.sentences:
        if (match := _DURATION.search(sentence.text)) and _ABOUT_EXERCISE.search(sentence.text):
            try:
                count = 0.5 if match["count"] == "半" else number(match["count"])
            except ValueError:
                continue
            if 1 <= (days := round(count * _DAYS[match["unit"]])) <= 366:
                return days, match["unit"] == "天" and not re.search("[约近]", match[0])
    return None


def _moved(known: Period | None, direction: int, days: int, exact: bool) -> Period | None:
    if known is None or known.precision < DAY or not 1 < known.first.year < 9999:
        return None
    day = known.first + timedelta(direction * (days - 1))
    return Period.around(day, DAY) if exact else Period.around(day, MONTH, slack=2)


def _from_the_news(passage: Passage, end: Period | None) -> Period | None:
    """The month of an exercise that the text presents as current: 正在, 近日, or the day of a statement on it."""
    today, sentence = passage.article.date, passage.sentence
    before = sentence.text[: passage.position - sentence.start]
    if today is None or _FUTURE.search(before + passage.clause) or _LONG_AGO.search(before):
        return None
    periods = (read_period(match[0], Viewpoint(today)) for match in _DATE.finditer(sentence.text))
    days = [period.first for period in periods if period and period.precision == DAY]
    if days and not end:
        day = days[-1]
    elif _CURRENT.search(sentence.text):
        day = today - timedelta(2)
    else:
        return None
    if not 0 <= (today - day).days <= _STILL_NEWS or (end and (end.precision < DAY or end.last < today)):
        return None
    return Period(day - timedelta(5), day, day.isoformat()[:MONTH], inferred=True)
