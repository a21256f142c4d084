import random
from dataclasses import replace

import pytest

from perturblab.core.errors import InputError
from perturblab.events.data.formats import read_records
from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.data.splitting import split_by_lot
from perturblab.events.labelling.jsee import assemble


def article(number):
    rng = random.Random(number)
    text = "".join(chr(0x4E00 + rng.randrange(3000)) for _ in range(60))
    return Record(str(number), text, extra={"url": f"/{number}"})


def labelled(records, source, event_type="A"):
    return [Record(record.id, record.text, (Event(event_type),), source) for record in records]


CORPUS = [article(number) for number in range(60)]


def test_corrections_win_over_given_labels_which_win_over_machine_labels():
    given = [replace(record, id=f"g{record.id}", text=f" {record.text}") for record in labelled(CORPUS[:2], "model")]
    jsee = assemble(CORPUS, labelled(CORPUS[2::-1], "rules"), given, labelled(CORPUS[:1], "human"))
    assert [(record.id, record.label_source, record.extra["url"]) for record in jsee] == [
        ("0", "human", "/0"),
        ("1", "model", "/1"),
        ("2", "rules", "/2"),
    ]
    assert jsee[1].text == given[1].text


def test_a_correction_survives_any_change_to_its_article():
    corrections = labelled(CORPUS[:3], "human")
    corpus = [replace(CORPUS[0], text=CORPUS[0].text + "（完）"), replace(article(99), id="1")]
    jsee = assemble(corpus, labelled(corpus, "rules"), [], corrections)
    assert [record.text for record in jsee if record.label_source == "human"] == [one.text for one in corrections]
    assert len({record.id for record in jsee}) == len(jsee) == 4


def test_neither_corrections_nor_a_new_prelabeller_move_an_article_to_another_split():
    def sides(machine_type, corrections):
        jsee = assemble(CORPUS, labelled(CORPUS, "model", machine_type), [], corrections)
        splits = split_by_lot(jsee, {"train": 8, "dev": 1, "test": 1}, 0)
        return {record.id: side for side, records in splits.items() for record in records}

    assert sides("A", []) == sides("B", labelled(CORPUS[15:40], "human", "C"))


def test_given_labels_for_another_corpus_are_an_error():
    with pytest.raises(InputError, match="match no article"):
        assemble(CORPUS, [], labelled([article(99)], "model"), [])


@pytest.mark.parametrize("text", [CORPUS[0].text, "岚西亚海军今天在银鸥湾举行演习"])
def test_a_corrected_article_without_an_id_stands_once_after_an_edit(text):
    edited = text[:7] + "了" + text[7:]
    corpus = [*read_records([edited]), *CORPUS[1:5]]
    old, new = (labelled(read_records([version]), "human", name) for version, name in [(text, "B"), (edited, "C")])
    for corrections, expected in [(old, (text, "B")), (old + new, (edited, "C"))]:
        first, *others = assemble(corpus, labelled(corpus, "rules"), [], corrections)
        assert (first.text, first.events[0].type) == expected
        assert [record.label_source for record in others] == ["rules"] * 4


def test_a_correction_keeps_the_aliases_that_label_studio_drops():
    def with_unit(*aliases):
        return [replace(CORPUS[0], events=(Event("A", arguments=(Argument("部队", CORPUS[0].text[:4], 0, aliases),)),))]

    assert assemble(CORPUS, [], with_unit("海军"), with_unit())[0].events == with_unit("海军")[0].events
