import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perturblab.core.errors import InputError
from perturblab.core.json_records import read_json_records

OBJECTS = st.lists(st.dictionaries(st.text(max_size=3), st.text(max_size=8) | st.integers(), max_size=3), max_size=5)


@given(OBJECTS, st.sampled_from(["lines", None, 2]), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_every_way_of_saving_reads_the_same(tmp_path_factory, objects, layout, newline, bom):
    lines = "\n\n".join(json.dumps(one, ensure_ascii=False) for one in objects)
    text = lines if layout == "lines" else json.dumps(objects, ensure_ascii=False, indent=layout)
    path = tmp_path_factory.getbasetemp() / "records.json"
    path.write_text(f"\n{text}\n", encoding="utf-8-sig" if bom else "utf-8", newline=newline)
    assert [one for _, one in read_json_records(path)] == objects


def test_array_items_know_their_lines(tmp_path):
    (tmp_path / "a.json").write_text('\n[\n{"a":\n1},\n\n{"b": 2}]')
    assert [line for line, _ in read_json_records(tmp_path / "a.json")] == [3, 6]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{}\n\n{"a": }\n', "a.json:3: invalid JSON"),
        (b'\n[{},\n{"a" 1}]', "a.json:3: invalid JSON"),
        (b"[{},\n{}", "a.json:2: invalid JSON"),
        (b"[{}]\n[{}]", "Extra data"),
        (b"{}\n7\n", "a.json:2: expected a JSON object"),
    ],
)
def test_bad_files_are_named_with_their_line(tmp_path, content, message):
    (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(InputError, match=message):
        list(read_json_records(tmp_path / "a.json"))


def test_objects_may_span_lines_and_nan_is_an_empty_cell(tmp_path):
    (tmp_path / "a.json").write_text('{\n "a": [\n  1\n ]\n}\n\n{\n "b": NaN\n}\n')
    assert list(read_json_records(tmp_path / "a.json")) == [(1, {"a": [1]}), (7, {"b": None})]
