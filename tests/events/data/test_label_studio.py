import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perturblab.core.errors import InputError
from perturblab.events.data.label_studio.annotations import read_export
from perturblab.events.data.label_studio.tasks import labelling_config, to_task
from perturblab.events.data.records import Argument, Event, Record
from tests.events.exports import export

REAL_EXPORT = Path(__file__).with_name("label_studio_export.json")
"""From Label Studio 1.23.2, in whose editor a script added three places and a relation, and skipped a task."""

ONE_EVENT = Record("1", "🚢🚢海军在北岭演习", (Event("演习", "演习", 7, (Argument("地点", "北岭", 5),)),), "human")
TWO_EVENTS = Record("2", ONE_EVENT.text + "后巡逻", (*ONE_EVENT.events, Event("巡逻", "巡逻", 10)), "human")


def records_in(path, schema=None):
    return [correction.record for correction in read_export(path, schema)]


def test_a_real_export():
    two_events, no_trigger = records_in(REAL_EXPORT)
    assert [(event.trigger, [argument.text for argument in event.arguments]) for event in two_events.events] == [
        ("军演", ["岚西亚", "卡维亚", "3月2日", "银鸥湾"]),
        ("演练", ["3月2日", "岚西亚海军", "白石岛", "云杉级\n护卫舰"]),
    ]
    assert two_events.extra == {"title": "两场演习"}
    (event,) = no_trigger.events
    assert (event.trigger, event.arguments[-1]) == ("", Argument("地点", "青川基地", no_trigger.text.index("青川")))


@st.composite
def labelled_records(draw):
    text = draw(st.text("海军演习a😀𠮷<&", min_size=1, max_size=12))
    spans = st.tuples(st.integers(0, len(text) - 1), st.integers(1, 3)).map(lambda s: (text[s[0] : sum(s)], s[0]))
    arguments = st.builds(lambda role, span: Argument(role, *span), st.sampled_from(["部队", "地点"]), spans)
    events = st.builds(
        lambda name, trigger, found: Event(name, *trigger, tuple(found)),
        st.sampled_from(["演习", "巡逻"]),
        spans | st.just(("", None)),
        st.lists(arguments, max_size=3, unique=True),
    )
    return Record("1", text, tuple(draw(st.lists(events, max_size=3))))


@given(labelled_records())
def test_round_trip(tmp_path_factory, record):
    def unordered(events):
        return sorted(repr((e.type, e.trigger, e.trigger_start, sorted(map(repr, e.arguments)))) for e in events)

    (back,) = records_in(export(tmp_path_factory.getbasetemp() / "round.json", [record]))
    assert unordered(back.events) == unordered(record.events)


def move_spans(by):
    def edit(results):
        for value in (result["value"] for result in results if "value" in result):
            value |= {"start": value["start"] + by, "end": value["end"] + by}
        return results

    return edit


def without_relations(results):
    return [result for result in results if result["type"] != "relation"]


def reversed_relations(results):
    return [one | {"from_id": one["to_id"], "to_id": one["from_id"]} if "to_id" in one else one for one in results]


@pytest.mark.parametrize(
    ("record", "edit"),
    [(ONE_EVENT, move_spans(2)), (ONE_EVENT, without_relations), (TWO_EVENTS, reversed_relations)],
    ids=["utf-16 offsets", "one event needs no relations", "relations in either direction"],
)
def test_other_ways_to_say_the_same(tmp_path, record, edit):
    assert records_in(export(tmp_path / "export.json", [record], edit=edit)) == [record]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (without_relations, "task 2: 地点 '北岭' belongs to no event; draw a relation"),
        (lambda results: results[1:], "task 1: .* mark the event's trigger\n  task 2"),
        (move_spans(1), "task 1: the span '演习' is not at 8 to 10"),
        (lambda results: [results[0] | {"from_name": "label"}], "unknown tag 'label'"),
        (lambda results: results, "task 2: event type '巡逻' is not in the schema"),
    ],
)
def test_tasks_to_mend_are_named(tmp_path, edit, message):
    with pytest.raises(InputError, match=message):
        records_in(export(tmp_path / "export.json", [ONE_EVENT, TWO_EVENTS], edit=edit), {"演习": ("地点",)})


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (to_task(ONE_EVENT, 0.5), "no submitted annotation"),
        ({"text": "演习", "annotation_id": 1}, "not JSON-MIN"),
        ({"data": {"text": "演习", "perturblab_format": 2}}, "upgrade perturblab"),
    ],
)
def test_files_that_are_no_corrections(tmp_path, task, message):
    (tmp_path / "export.json").write_text(json.dumps([task]))
    with pytest.raises(InputError, match=message):
        records_in(tmp_path / "export.json")


def test_the_config_offers_each_label_once_and_escapes_it():
    view = ElementTree.fromstring(labelling_config({"R&D": ("<who>", "when"), "Sale": ("when",)}))
    labels = {group.get("name"): [label.get("value") for label in group] for group in view.iter("Labels")}
    assert labels == {"trigger": ["R&D", "Sale"], "role": ["<who>", "when"]}
