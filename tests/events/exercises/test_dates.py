from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perturblab.events.exercises.periods import Viewpoint, read_period
from tests.events.exercises.marked import mention

WEDNESDAY = "2023-05-10"


@pytest.mark.parametrize(
    ("expression", "iso"),
    [
        ("6日", "2023-05-06"),
        ("28日", "2023-04-28"),
        ("５月 ８日上午", "2023-05-08"),
        ("五月二十一日", "2023-05-21"),
        ("二〇一九年十二月", "2019-12"),
        ("2021/3/4", "2021-03-04"),
        ("2021-03-04", "2021-03-04"),
        ("去年8月", "2022-08"),
        ("前年", "2021"),
        ("明年春季", "2024"),
        ("今年年底", "2023"),
        ("年内", "2023"),
        ("上个月中旬", "2023-04"),
        ("下月3日", "2023-06-03"),
        ("本月晚些时候", "2023-05"),
        ("下周", "2023-05"),
        ("下周一", "2023-05-15"),
        ("上周五", "2023-05-05"),
        ("星期二", "2023-05-09"),
        ("昨天", "2023-05-09"),
        ("三天前", "2023-05-07"),
        ("两个月前", "2023-03"),
        ("五年前", "2018"),
        ("去年国庆节期间", "2022-10"),
        ("2月30日", None),
        ("13月", None),
        ("1990年代", None),
        ("不久后", None),
    ],
)
def test_an_expression_is_as_precise_as_its_words(expression, iso):
    assert mention(f"[S:{expression}]，海军举行[T:演习]。", WEDNESDAY)["start"] == iso


@pytest.mark.parametrize(
    ("marked", "today", "start", "end"),
    [
        ("[S:30日]，海军举行了[T:演习]。", "2024-01-02", "2023-12-30", None),
        ("[T:演习]将于[S:1月]举行。", "2023-11-20", "2024-01", None),
        ("[T:演习]将于[S:11月]举行。", "2023-02-01", "2023-11", None),
        ("海军曾在[S:7月]举行[T:演习]。", "2023-05-10", "2022-07", None),
        ("[T:演习]定于[S:3日]开始。", "2023-05-20", "2023-06-03", None),
        ("[T:演习]于[S:12月28日]至[E:3日]举行。", "2023-12-29", "2023-12-28", "2024-01-03"),
        ("[T:演习]于[S:去年11月]至[E:2月]举行。", "2023-05-10", "2022-11", "2023-02"),
        ("[T:演习]于[S:4月3]至[E:9日]举行。", WEDNESDAY, "2023-04-03", "2023-04-09"),
        ("[T:演习]于[S:4月3日至9日]举行。", WEDNESDAY, "2023-04-03", "2023-04-09"),
        ("[T:演习]于[S:3-6日]举行。", WEDNESDAY, "2023-05-03", "2023-05-06"),
        ("[T:演习]将在[S:今年七八月]举行。", WEDNESDAY, "2023-07", "2023-08"),
        ("为期5天的[T:演习][S:8日]开始。", WEDNESDAY, "2023-05-08", "2023-05-12"),
        ("为期十天的[T:演习][E:3日]结束。", WEDNESDAY, "2023-04-24", "2023-05-03"),
        ("为期两周的[T:演习][S:5月25日]开始。", "2023-05-26", "2023-05-25", "2023-06"),
        ("[T:演习][S:8日]开始，舰队随后进行为期3天的访问。", WEDNESDAY, "2023-05-08", None),
        ("军方4月30日宣布，[T:演习][S:当天]开始。", "2023-05-02", "2023-04-30", None),
        ("该旅2016年组建，[S:次年]首次参加[T:演习]。", WEDNESDAY, "2017", None),
        ("该舰4月2日、[S:21日]两次出海，第二次是[T:演习]。", "2023-05-22", "2023-04-21", None),
        ("“[N:寒星-2019]”[T:演习]于[S:9月4日]开幕。", WEDNESDAY, "2019-09-04", None),
        ("该旅参加过“[N:寒星-2019]”[T:演习]。", WEDNESDAY, "2019", None),
        ("“[N:寒星-24]”[T:演习]将于[S:10月]举行。", WEDNESDAY, "2023-10", None),
        ("海军2020年[S:6月]举行[T:演习]。", WEDNESDAY, "2020-06", None),
        ("海军正在北部海域举行[T:演习]。", WEDNESDAY, "2023-05", None),
        ("海军此前举行过一次[T:演习]。", WEDNESDAY, None, None),
        ("军方9日说，海军将举行[T:演习]。", WEDNESDAY, None, None),
        ("[T:演习]于[S:2021年5月3日]至[E:9日]举行。", None, "2021-05-03", "2021-05-09"),
        ("[T:演习]于[S:5月3日]至[E:9日]举行。", None, None, None),
        ("[S:去年]的[T:演习]。", None, None, None),
    ],
)
def test_the_sentence_settles_what_a_date_leaves_open(marked, today, start, end):
    found = mention(marked, today)
    assert (found["start"], found["end"]) == (start, end)


@given(st.dates(date(1990, 1, 1), date(2090, 1, 1)), st.integers(0, 14), st.integers(0, 27))
def test_any_recent_range_is_found_again_from_its_bare_days(start, delay, length):
    end = start + timedelta(length)
    found = mention(f"[S:{start.day}日]至[E:{end.day}日]的[T:演习]。", (start + timedelta(delay)).isoformat())
    assert (found["start"], found["end"]) == (start.isoformat(), end.isoformat())


@given(st.text("0123年月日号周一二十〇两上下去明当天前后个末初-/至", max_size=10), st.none() | st.dates())
def test_no_text_breaks_the_reader(text, today):
    period = read_period(text, Viewpoint(today))
    assert period is None or (period.first <= period.last and len(period.iso) in (4, 7, 10))
