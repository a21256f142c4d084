import json
import random
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from perturblab.core.errors import InputError
from perturblab.events.data.label_studio.tasks import to_tasks
from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.labelling import order
from perturblab.events.labelling.keywords import Keywords
from perturblab.events.labelling.prelabel import Prelabeller, about_exercises, still_open
from perturblab.events.models.extractor import Extractor
from tests.events.tiny import toy_records

EXERCISE = Record("1", "3月2日，岚西亚海军在银鸥湾举行代号为“海燕-2025”的军事演习。", label_source="human")
WEATHER = Record("2", "今日天气晴朗。", (Event("天气"),))
TRADE = {"收购": ("买方", "卖方"), "Merger": ("buyer",)}


def ids(records):
    return [record.id for record in records]


def test_rule_labels_replace_others_and_a_text_on_another_subject_comes_last():
    prelabeller = Prelabeller()
    exercise, weather = prelabeller.label([WEATHER, EXERCISE])
    assert (weather.events, weather.label_source, exercise.label_source) == ((), "rules", "rules")
    (event,) = exercise.events
    assert {argument.role for argument in event.arguments} <= set(prelabeller.schema[event.type])
    assert list(about_exercises([WEATHER, EXERCISE])) == [EXERCISE]


def test_a_model_drafts_as_it_extracts_and_must_fit_the_schema(span_model):
    records = toy_records(12, seed=5)
    labelled = Prelabeller(span_model, "cpu").label(records)
    extracted = Extractor.load(span_model, "cpu").extract_records(records)
    assert sorted(labelled, key=lambda one: one.id) == sorted(extracted, key=lambda one: one.id)
    with pytest.raises(InputError, match="the schema lacks the event type"):
        Prelabeller(span_model, "cpu", schema=TRADE)


def test_trigger_words_draft_one_event_each():
    keywords = Keywords(triggers={"收购": ("收购", "收购要约"), "Merger": ("merge",)})
    (record,) = Prelabeller(schema=TRADE, keywords=keywords).draft(["甲发出收购要约，Merged emerge merged"])
    assert [(one.type, one.trigger, one.trigger_start) for one in record.events] == [
        ("收购", "收购要约", 3),
        ("Merger", "Merged", 8),
    ]
    assert record.label_source == "keywords"


def test_keywords_come_from_the_schema_file_and_from_options(tmp_path):
    entry = {"event_type": "收购", "role_list": [], "keywords": "股权，公司", "triggers": ["收购"]}
    (tmp_path / "schema.json").write_text(json.dumps(entry))
    assert Keywords.read(tmp_path / "schema.json", ["C++"], ["收购=并购, 买下"]) == Keywords(
        ("C++", "股权", "公司"), {"收购": ("收购", "并购", "买下")}
    )
    assert [Keywords(("C++",)).is_on_topic(text) for text in ("用c++写", "用C写")] == [True, False]
    for option, message in [("收购", "TYPE=WORD"), ("出售=卖", "no schema file lists the event type '出售'")]:
        with pytest.raises(InputError, match=message):
            Keywords.read(tmp_path / "schema.json", triggers=[option])


def test_the_order_favours_doubt_and_passes_over_repeats():
    texts = ["甲公司收购乙厂", "甲公司收购乙厂。", "丙集团并购丁店", "戊银行买下己行"]
    confidences = [0.5, 0.5, 0.6, 0.99]
    marks = [order.doubts([Event("收购", "收购", 3, confidence=sure)]) for sure in confidences]
    assert order.teaching_order(texts, marks)[-1] in (0, 1)
    assert order.teaching_order(texts[2:], marks[2:]) == [0, 1]


def test_labelled_wording_ranks_the_texts_in_which_nothing_was_drafted():
    deal = Record("a", "甲公司宣布收购乙厂", (Event("收购", "收购", 5, (Argument("买方", "甲公司"),)),))
    labelled = [deal, Record("b", "护士在病房值夜班")]
    assert order.teaching_order(["医生在病房值了一整夜的班", "丙公司宣布收购丁店"], [[], []], labelled) == [1, 0]


def test_lazy_picking_equals_plain_greedy():
    rng = np.random.default_rng(0)
    offers, commonness, costs = rng.random((30, 12)) ** 4, rng.random(12), 1 + rng.random(30)
    covered, expected = np.zeros(12), []
    for _ in range(30):
        gains = (np.log1p(covered + offers) - np.log1p(covered)) @ commonness / costs
        gains[expected] = -1
        expected.append(int(gains.argmax()))
        covered += offers[expected[-1]]
    assert order._pick(csr_array(offers), commonness, np.zeros(12), costs) == expected


def test_tasks_are_distinct_texts_whose_scores_never_tie():
    tasks = to_tasks([EXERCISE, Record("blank", " "), replace(EXERCISE, id="copy"), Record("3", "晴")])
    assert [(task["data"]["record_id"], task["predictions"][0]["score"]) for task in tasks] == [("1", 0), ("3", 0.5)]


def test_neither_labelled_texts_nor_reprints_of_held_out_ones_are_open():
    rng = random.Random(0)
    records = [Record(name, "".join(chr(0x4E00 + rng.randrange(3000)) for _ in range(60))) for name in "abc"]
    reprint = Record("d", records[1].text + "（转载）")
    assert ids(still_open([*records, reprint], records[:1], records[1:2])) == ["c"]
