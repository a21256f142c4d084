import random
from dataclasses import replace

import pytest

from perturblab.core.errors import InputError
from perturblab.events.data.dealing import deal
from perturblab.events.data.records import Event, Record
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


@pytest.mark.parametrize("keep_machine_labels", [True, False])
def test_corrections_and_new_articles_move_no_article_to_another_split(keep_machine_labels):
    def sides(corpus, machine_type, corrections):
        machine = labelled(corpus, "model", machine_type) if keep_machine_labels else []
        splits = deal(assemble(corpus, machine, [], corrections), {"train": 8, "dev": 1, "test": 1}, 0)
        return {record.id: side for side, records in splits.items() for record in records}

    first_round = labelled([*CORPUS[15:40], article(98)], "human", "B")
    second_round = labelled([*CORPUS[:10], article(99)], "human", "C")
    before, after = sides(CORPUS[:40], "A", first_round), sides(CORPUS, "B", first_round + second_round)
    assert before.items() < after.items()


def test_given_labels_for_another_corpus_are_an_error():
    with pytest.raises(InputError, match="match no article"):
        assemble(CORPUS, [], labelled([article(99)], "model"), [])
