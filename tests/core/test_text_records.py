import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perturblab.core.errors import InputError
from perturblab.core.text_records import read_text_records

TEXTS = st.lists(st.text('演习a,;\t|"\n ', max_size=8).map("海军{}。".format), min_size=1, max_size=4)


def read(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return list(read_text_records(tmp_path / name))


@settings(derandomize=True)
@given(TEXTS, st.sampled_from(",;\t|"), st.sampled_from(["", "一月的报道\n\n"]), st.sampled_from(["a.csv", "a.txt"]))
def test_every_way_of_saving_a_table_reads_the_same(tmp_path_factory, texts, separator, title, name):
    table = io.StringIO()
    csv.writer(table, delimiter=separator).writerows([["ID", " Text"], *enumerate(texts), ["", ""]])
    records = read(tmp_path_factory.getbasetemp(), name, title + table.getvalue())
    assert [record for _, record in records] == [{"id": str(n), "text": text} for n, text in enumerate(texts)]


def test_rows_know_their_lines(tmp_path):
    records = read(tmp_path, "a.csv", 'Title\nid,text,date\n1,"甲\n乙",\n\n2,,2025\n')
    assert records == [(3, {"id": "1", "text": "甲\n乙"}), (6, {"id": "2", "date": "2025", "text": ""})]


def test_one_column_keeps_its_commas_and_a_cell_may_be_long(tmp_path):
    limit = csv.field_size_limit()
    records = read(tmp_path, "a.csv", f'text\na, b\n"c, d"\n{"e" * 200_000}')
    assert [record["text"] for _, record in records] == ["a, b", "c, d", "e" * 200_000]
    assert csv.field_size_limit() == limit


def test_plain_text_gives_a_record_a_line(tmp_path):
    records = read(tmp_path, "a.txt", "[本报讯]海军演习。\n\nIt has pictures, text, and sound\n")
    assert records == [(1, {"text": "[本报讯]海军演习。"}), (3, {"text": "It has pictures, text, and sound"})]


def test_json_is_known_under_any_name(tmp_path):
    assert read(tmp_path, "a.txt", '[\n{"text": "甲"}]') == [(2, {"text": "甲"})]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "id,body\n1,a\n", 'no column is named "text".*id,body'),
        ("a.csv", "id,text\n1,a\n2,b,c\n", "a.csv:3: more cells"),
        ("a.csv", 'id,text\n1,"a\n2,b\n', "a.csv:2: a quotation mark"),
        ("a.csv", "Text,text\na,b\n", "two columns"),
        ("a.jsonl", "海军演习", "a.jsonl:1: invalid JSON"),
        ("a.html", "<!DOCTYPE html><p>a", "a web page"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, text)
