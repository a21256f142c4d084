import random

import pytest

from benchmarks.exercise_merging import articles
from perturblab.events.exercises import exercises, merging
from tests.events.exercises.marked import article

OPENING = "[C:法国]与[C:印度]的“[N:银色海豚-2023]”[T:演习][S:5月8日]在[P:孟买外海]开始。"


@pytest.mark.parametrize(
    ("marked", "date", "same"),
    [
        ("“[N:银色海豚—2023]”[T:演习]已经落幕。", "2023-11-01", True),
        ("[S:去年]的“[N:银豚]”[T:演习]有[C:法国]参加。", "2024-03-01", True),
        ("[C:法][C:印]“[N:银白海豚]”[T:军演]进入第二阶段。", "2023-05-14", True),
        ("[C:法][C:印]两国海军[S:8日]起联合[T:演练]反潜。", "2023-05-11", True),
        ("[C:日本]和[C:印度]都参加了“[N:银色海豚]”[T:演习]。", "2023-06-01", True),
        ("[C:法][C:印]“[N:银色海豚-2021]”[T:演习]规模较小。", "2023-05-11", False),
        ("[C:法][C:印]“[N:银色海豚]”[T:演习][S:4月2日]开始。", "2024-04-03", False),
        ("[C:越南]与[C:印度]的“[N:银色海豚-2023]”[T:演习][S:11月2日]开始。", "2023-11-03", False),
        ("[C:法][C:印]两国[S:8月8日]在[P:孟买外海]联合[T:演习]。", "2023-08-09", False),
        ("[C:美][C:日]两国[S:5月8日]在[P:冲绳]联合[T:演习]。", "2023-05-10", False),
        ("[C:法][C:印]“[N:沙漠骑士]”[T:演习][S:9日]在[P:焦特布尔]开始。", "2023-05-10", False),
    ],
)
def test_what_counts_as_the_same_exercise(marked, date, same):
    lines = exercises([article(OPENING, "2023-05-09", True), article(marked, date, True)])
    assert len(lines) == (1 if same else 2)


def test_unnamed_drills_of_one_country_need_a_common_place_or_unit():
    drills = [
        "[U:俄黑海舰队][S:8日]在[P:克里米亚]举行[T:演习]。",
        "据报道，[S:5月8日][P:克里米亚半岛]有[U:俄军]的[T:演练]。",
        "[U:俄东部军区][S:8日]在[P:萨哈林岛]举行[T:演习]。",
    ]
    lines = exercises([article(marked, id=str(number)) for number, marked in enumerate(drills)])
    assert sorted([one["article"] for one in line["mentions"]] for line in lines) == [["0", "1"], ["2"]]


def test_two_events_of_one_article_stay_apart():
    twice = "[U:俄军][S:8日]在[P:黑海]举行[T:演习]。 | [U:俄军][S:8日]还在[P:黑海]举行另一场[T:演习]。"
    assert len({line["id"] for line in exercises([article(twice)])}) == 2


def test_a_row_takes_the_dates_that_most_mentions_give():
    reports = [
        ("“[N:寒星]”[T:演习]将于[S:4月]举行。", "2023-03-01"),
        ("“[N:寒星]”[T:演习][S:5月8日]至[E:19日]举行。", "2023-05-08"),
        ("[S:12日]，“[N:寒星]”[T:演习]进行实弹射击。", "2023-05-13"),
        ("“[N:寒星]”[T:演习]于[S:今年5月]举行。", "2023-07-01"),
    ]
    (line,) = exercises([article(*report) for report in reports])
    assert (line["start"], line["end"]) == ("2023-05-08", "2023-05-19")


def owners(records):
    return {one["article"]: line["id"] for line in exercises(records) for one in line["mentions"]}


def test_neither_later_articles_nor_their_order_change_an_id():
    records = list(articles(240, days=60))
    final = owners(records)
    assert len(set(final.values())) < 100
    for day in ("2015-01-10", "2015-02-01", "2015-02-20"):
        assert owners([one for one in records if one["date"] <= day]).items() <= final.items()
    assert owners(random.Random(0).sample(records, len(records))) == final
    assert final.items() <= owners([*records, records[0] | {"id": "0 again", "date": None}]).items()


def test_a_named_exercise_keeps_its_id_when_another_article_of_the_first_day_arrives():
    first, other = article(OPENING, joint=True, id="b"), article(f"据悉，{OPENING}", joint=True, id="a")
    assert owners([first])["b"] == owners([first, other])["b"]


def test_comparisons_for_each_mention_are_bounded(monkeypatch):
    calls = []
    monkeypatch.setattr(merging, "evidence", lambda *_: calls.append(1) or 0)
    exercises([article("[U:俄军][S:8日]举行[T:演习]。", id=str(number)) for number in range(400)])
    assert len(calls) < 400 * 30  # all against all would be 400 * 200


@pytest.mark.parametrize(("source", "countries"), [("rules", ["FRA", "IND"]), ("human", ["FRA", "IND", "PAK"])])
def test_a_country_that_the_rules_find_in_one_of_many_articles_is_left_out(source, countries):
    texts = [f"[C:法国]与[C:印度]{third}参加“[N:寒星]”[T:演习]。" for third in ("", "", "", "及[C:巴基斯坦]")]
    (line,) = exercises([article(text, joint=True, id=str(n), label_source=source) for n, text in enumerate(texts)])
    assert line["countries"] == countries


@pytest.mark.parametrize("name", ["第3场", "是一次罕见的联合军事", "演习"])
def test_what_is_no_name_names_no_row(name):
    assert exercises([article(f"“[N:{name}]”[T:演习]。")])[0]["name"] is None
