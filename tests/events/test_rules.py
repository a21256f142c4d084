import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.rule_labels import half_of, measure
from perturblab.events.data.formats import read_labelled
from perturblab.events.labelling.rules import label_text, mentions_exercise
from perturblab.events.labelling.rules.sentences import split_sentences

DATA = Path(__file__).parents[2] / "data"
JOINT, NATIONAL = "军事-多国联合军演", "军事-军事演习"
ROLES = {
    entry["event_type"]: {role["role"] for role in entry["role_list"]}
    for entry in map(json.loads, (DATA / "schemas" / "jsee.jsonl").read_text("utf-8").splitlines())
}
REPORT = (
    "智利和秘鲁于5月3日至9日在阿里卡附近海域举行“南风-2031”联合演习，旨在提高海上搜救能力。"
    "智利海军第二舰队派出两艘23型护卫舰和一架P-3巡逻机参演。"
)


def spans(event, role):
    return [argument.text for argument in event.arguments if argument.role == role]


def assert_well_formed(text, events):
    for event in events:
        assert event.trigger
        assert text.startswith(event.trigger, event.trigger_start)
        assert 0 <= event.confidence <= 1
        assert len({(argument.role, argument.text) for argument in event.arguments}) == len(event.arguments)
        for argument in event.arguments:
            assert argument.role in ROLES[event.type]
            assert argument.text
            assert argument.text == argument.text.strip()
            assert text.startswith(argument.text, argument.start)
            assert 0 <= argument.confidence <= 1


def test_a_report_fills_every_role():
    (event,) = label_text(REPORT)
    assert (event.type, event.trigger) == (JOINT, "演习")
    assert [(argument.role, argument.text) for argument in event.arguments] == [
        ("国家", "智利"),
        ("国家", "秘鲁"),
        ("开始时间", "5月3日"),
        ("结束时间", "9日"),
        ("地点", "阿里卡附近海域"),
        ("演习名称", "南风-2031"),
        ("目的", "提高海上搜救能力"),
        ("部队", "智利海军第二舰队"),
        ("装备", "23型护卫舰"),
        ("装备", "P-3巡逻机"),
    ]


@pytest.mark.parametrize(
    ("text", "role", "expected"),
    [
        ("美韩两国举行联合军演。", "国家", ["美", "韩"]),
        ("俄罗斯和白俄罗斯举行联合演习。", "国家", ["俄罗斯", "白俄罗斯"]),
        ("法国海军在印度洋举行演习。", "国家", []),
        ("据报社4月2日报道，挪威陆军将于4月8日举行演习。", "开始时间", ["4月8日"]),
        ("挪威陆军４月８日举行演习。", "开始时间", ["４月８日"]),
        ("挪威陆军近日举行了为期两周的演习。", "开始时间", []),
        ("挪威陆军举行的演习于6月2日结束。", "结束时间", ["6月2日"]),
        ("挪威陆军举行的演习于6月2日结束。", "开始时间", []),
        ("挪威陆军举行代号为冰原的演习。", "演习名称", ["冰原"]),
        ("挪威陆军参加了冰原-2031实兵演习。", "演习名称", ["冰原-2031"]),
        ("挪威陆军举行大规模实弹演习。", "演习名称", []),
        ("希腊海军在爱琴海和地中海举行演习。", "地点", ["爱琴海", "地中海"]),
        ("希腊海军举行演习，出动“海风”号护卫舰。", "装备", ["“海风”号护卫舰"]),
        ("英国皇家海军举行演习。英国海军在演习中救起两人。", "部队", ["英国皇家海军"]),
    ],
)
def test_role(text, role, expected):
    (event,) = label_text(text)
    assert spans(event, role) == expected


def test_one_country_makes_a_national_exercise():
    assert [event.type for event in label_text("波兰陆军与波兰空军3月1日举行演习。")] == [NATIONAL]


def test_each_code_name_is_an_event_with_its_own_arguments():
    first, second = label_text("芬兰陆军3月1日举行“雪松”演习。瑞典和丹麦4月2日举行“海雾”联合演习。")
    assert (first.type, spans(first, "演习名称"), spans(first, "开始时间")) == (NATIONAL, ["雪松"], ["3月1日"])
    assert (second.type, spans(second, "演习名称"), spans(second, "开始时间")) == (JOINT, ["海雾"], ["4月2日"])


def test_a_repeated_name_is_one_event():
    assert len(label_text("芬兰陆军举行“雪松-2031”演习。“雪松”演习每年举行。")) == 1


@pytest.mark.parametrize("text", ["", " \n", "海军试射了一枚导弹。", "该机曾多次参加演习。", "部队要坚持从严训练。"])
def test_no_exercise(text):
    assert label_text(text) == []


def test_offsets_count_characters():
    prefix = "🚢 Ｎｅｗｓ\ud83d\r\n"
    (plain,), (shifted,) = label_text(REPORT), label_text(prefix + REPORT)
    assert shifted.arguments == tuple(replace(one, start=one.start + len(prefix)) for one in plain.arguments)


def test_an_exercise_is_found_at_the_end_of_a_long_text():
    (event,) = label_text("天气晴朗。" * 20_000 + REPORT)
    assert spans(event, "演习名称") == ["南风-2031"]


def test_rules_never_read_an_unbounded_sentence():
    pieces = [sentence.text for sentence in split_sentences("在演习" * 1000)]
    assert "".join(pieces) == "在演习" * 1000
    assert max(map(len, pieces)) <= 400


PIECES = [
    *"在的与、，。“”号 \n-😀\u3000",
    "演习",
    "举行",
    "美韩",
    "海军",
    "5月3日",
    "至",
    "F-16",
    "驱逐舰",
    "旨在",
    "代号为",
    "海域",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=60).map("".join))
def test_any_text_gives_well_formed_events(text):
    text = f"海军举行演习，{text}"
    assert_well_formed(text, label_text(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [("两国举行军演", True), ("开展联合搜救训练", True), ("球队恢复训练", False), ("军舰来访", False)],
)
def test_filter(text, expected):
    assert mentions_exercise(text) is expected


def test_demo_articles():
    articles = list(read_labelled(DATA / "demo" / "articles.jsonl"))
    for article in articles:
        assert_well_formed(article.text, label_text(article.text))
    figures = measure(articles)
    assert figures["char"]["f1"] > 0.6
    assert figures["kept_by_filter"] >= 0.98 * figures["documents_with_events"]


def test_real_articles_that_the_rules_were_not_written_from(real_data):
    held_out = [one for one in read_labelled(real_data / "jsee" / "labelled.json") if half_of(one) == "held_out"]
    assert measure(held_out)["char"]["f1"] >= 0.5
