from dataclasses import replace

import pytest

from perturblab.core.errors import InputError
from perturblab.events.data.corrections import read_corrections
from perturblab.events.data.formats import write_records
from perturblab.events.data.records import Event, Record
from tests.events.exports import export

SCHEMA = {"演习": ()}
FIRST = Record("1", "海军演习", (Event("演习", "演习", 2),), "human")
SECOND = Record("2", "空军休整", (), "human")


def test_the_newest_correction_wins_but_keeps_its_place(tmp_path):
    emptied = replace(FIRST, events=())
    export(tmp_path / "a.json", [emptied], day=3)
    export(tmp_path / "b.json", [SECOND], day=2)
    export(tmp_path / "c.json", [FIRST], day=1)
    (tmp_path / "README.md").write_text("notes")
    assert read_corrections(tmp_path, SCHEMA) == [emptied, SECOND]


def test_duee_files_are_corrections_too(tmp_path):
    write_records(tmp_path / "typed.jsonl", [replace(FIRST, label_source=None), replace(SECOND, label_source="model")])
    assert [record.label_source for record in read_corrections(tmp_path, SCHEMA)] == ["human", "model"]


def test_a_conflict_without_dates_is_not_guessed_at(tmp_path):
    export(tmp_path / "export.json", [FIRST])
    write_records(tmp_path / "typed.jsonl", [replace(FIRST, events=())])
    with pytest.raises(InputError, match=r"typed\.jsonl: '1' is corrected differently in export\.json"):
        read_corrections(tmp_path, SCHEMA)


def test_an_export_in_another_format_is_not_passed_over(tmp_path):
    (tmp_path / "export.csv").write_text("id,text")
    with pytest.raises(InputError, match="export as JSON"):
        read_corrections(tmp_path, SCHEMA)
