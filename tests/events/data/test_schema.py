import pytest

from perturblab.core.errors import InputError
from perturblab.events.data.schema import read_schema, write_schema


def test_round_trip_keeps_the_order(tmp_path):
    schema = {"演习": ("地点", "部队"), "停战": ()}
    write_schema(tmp_path / "schema.jsonl", schema)
    assert list(read_schema(tmp_path / "schema.jsonl").items()) == list(schema.items())


def test_roles_may_be_plain_names(tmp_path):
    (tmp_path / "schema.json").write_text('[{"event_type": "Visit", "role_list": ["Host", {"role": "Guest"}]}]')
    assert read_schema(tmp_path / "schema.json") == {"Visit": ("Host", "Guest")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no event types"),
        ('{"event_type": "A"}', ":1: role_list"),
        ('{"event_type": "A", "role_list": []}\n' * 2, ":2: event type 'A' is listed twice"),
    ],
)
def test_bad_schemas(tmp_path, text, message):
    (tmp_path / "schema.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_schema(tmp_path / "schema.json")
