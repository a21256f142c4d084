import csv

import pytest

from perturblab.core.files import atomic_path, write_csv, write_json_lines


def test_an_interrupted_write_leaves_the_old_file_and_no_scratch(tmp_path):
    def values():
        yield {"new": 1}
        raise OSError("No space left on device")

    target = tmp_path / "out.jsonl"
    target.write_text("old")
    with pytest.raises(OSError, match="No space"):
        write_json_lines(target, values())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.jsonl", "old")]


def test_a_folder_replaces_a_folder_whole(tmp_path):
    for name in ("first", "second"):
        with atomic_path(tmp_path / "out") as draft:
            draft.mkdir()
            (draft / name).touch()
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "second"]


def test_a_file_never_replaces_a_folder(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/thesis").touch()
    with pytest.raises(IsADirectoryError):
        write_json_lines(tmp_path / "mine", [{}])
    assert (tmp_path / "mine/thesis").exists()


def test_csv_text_is_no_formula_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "t.csv", ["a", "b", "c"], [{"a": "=1+1", "b": -2.5, "c": '演习,"一"\n二'}])
    with (tmp_path / "t.csv").open(newline="") as file:
        assert list(csv.reader(file))[1] == ["'=1+1", "-2.5", '演习,"一"\n二']
