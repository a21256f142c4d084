import json

import pytest
from typer.testing import CliRunner

from perturblab.cli import app
from perturblab.core.errors import InputError

TEXT = "🚢3月2日，岚西亚海军在银鸥湾举行代号为“海燕-2025”的军事演习。"


def run(*args):
    result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    return result.stdout


@pytest.fixture
def texts(tmp_path):
    path = tmp_path / "新闻 稿.json"
    path.write_text(json.dumps([{"id": 1, "text": TEXT}, {"id": 2, "text": "今日天气晴朗。"}]))
    return path


def test_prelabel_check_and_score(texts, tmp_path):
    labelled = tmp_path / "labelled.jsonl"
    labelled.write_text(run("prelabel", texts), encoding="utf-8")
    counts = json.loads(run("check", labelled))
    assert (counts["documents"], counts["events"], counts["label_sources"]) == (2, 1, {"rules": 2})
    scores = json.loads(run("score", labelled, labelled, "--resamples", 10))
    assert (scores["char"]["f1"], scores["exact"]["f1_high"]) == (1, 1)
    assert "rule-made" in scores["note"]


def test_tasks_go_to_label_studio_and_come_back(texts, tmp_path):
    (task,) = json.loads(run("prelabel", texts, "--exercises", "--tasks", "--config", tmp_path / "config.xml"))
    assert "演习名称" in (tmp_path / "config.xml").read_text(encoding="utf-8")
    (tmp_path / "export.json").write_text(json.dumps([task | {"annotations": task["predictions"]}]))
    record = json.loads(run("convert", tmp_path / "export.json"))
    spans = {argument["role"]: argument["argument_start_index"] for argument in record["event_list"][0]["arguments"]}
    assert (record["id"], spans["演习名称"]) == ("1", TEXT.index("海燕"))


def test_a_wrong_offset_is_one_message(cli, tmp_path):
    event = {"event_type": "演习", "trigger": "演习", "trigger_start_index": 0, "arguments": []}
    (tmp_path / "bad.jsonl").write_text("\n" + json.dumps({"id": "a", "text": TEXT, "event_list": [event]}))
    result = cli("check", "bad.jsonl", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("error: bad.jsonl:2: trigger '演习'")
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.txt", f"{TEXT}\n"),
        ("table.csv", f"Text;data\n{TEXT};2025\n"),
        ("pretty.json", json.dumps({"text": TEXT}, indent=2, ensure_ascii=False)),
        ("own_field.jsonl", json.dumps({"text": TEXT, "data": {"page": 3}}, ensure_ascii=False)),
    ],
)
def test_texts_are_read_as_people_save_them(tmp_path, name, content, encoding):
    (tmp_path / name).write_text(content, encoding=encoding, newline="\r\n")
    assert json.loads(run("check", tmp_path / name))["documents"] == 1
    for command in ("convert", "prelabel"):
        record = json.loads(run(command, tmp_path / name))
        assert (record["text"], "data" in record) == (TEXT, "data" in content)


def test_check_counts_and_names_an_argument_that_is_a_category(tmp_path, caplog):
    event = {"event_type": "演习", "arguments": [{"role": "阶段", "argument": "已结束"}]}
    (tmp_path / "a.json").write_text(json.dumps([{"text": TEXT, "event_list": [event]}, {"text": "晴"}]))
    counts = json.loads(run("check", tmp_path / "a.json"))
    assert (counts["documents"], counts["events"], counts["not_in_text"]) == (2, 1, {"阶段": 1})
    assert "can learn them, such as 阶段 '已结束'" in caplog.text


def test_check_refuses_another_tools_labels(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{"text": "晴", "spans": []}, {"text": TEXT, "spans": [{"start": 1}]}]))
    with pytest.raises(InputError, match=r"'spans' looks like .* DuEE and CMNEE/FNDEE .* Label Studio"):
        run("check", tmp_path / "a.json")


def test_score_tests_runs_against_another_system_and_lists_errors(texts, tmp_path):
    gold, nothing, errors = (tmp_path / f"{name}.jsonl" for name in ("gold", "nothing", "errors"))
    gold.write_text(run("prelabel", texts), encoding="utf-8")
    nothing.write_text(run("convert", texts), encoding="utf-8")
    scores = json.loads(run("score", gold, nothing, gold, "--against", gold, "--errors", errors))
    assert (scores["char"]["f1"], scores["against"]["difference"]) == (0.5, -0.5)
    assert {json.loads(line)["kind"] for line in errors.read_bytes().splitlines()} == {"missed"}
    with pytest.raises(InputError, match="is an input"):
        run("score", gold, nothing, "--errors", gold)
    submitted = json.loads(run("submission", gold, "--leaderboard", "fndee"))
    assert {one["id"]: len(one["event_list"]) for one in submitted} == {"1": 1, "2": 0}


def test_rounds_of_tasks_for_a_schema_of_ones_own(tmp_path):
    schema, texts, rounds = tmp_path / "schema.json", tmp_path / "news.txt", tmp_path / "rounds"
    rounds.mkdir()
    schema.write_text(json.dumps({"event_type": "收购", "role_list": ["买方"]}))
    texts.write_text("乙公司裁员\n今日晴\n甲公司收购丙厂\n丁公司并购了戊店\n", encoding="utf-8")

    def tasks(*options):
        common = "--schema", schema, "--labelled", rounds, "--tasks", "--config", tmp_path / "config.xml"
        return json.loads(run("prelabel", texts, *common, *options))

    assert [task["predictions"][0]["result"] for task in tasks()] == [[]] * 4
    keywords = "--keyword", "公司", "--trigger", "收购=收购,并购"
    first = tasks(*keywords, "--limit", 2)
    assert {task["predictions"][0]["result"][0]["value"]["text"] for task in first} == {"收购", "并购"}
    assert not any(task["predictions"][0]["result"] for task in tasks(*keywords, "--blank"))
    (rounds / "1.json").write_text(json.dumps([task | {"annotations": task["predictions"]} for task in first]))
    assert [task["data"]["text"] for task in tasks(*keywords)] == ["乙公司裁员"]
    assert json.loads(run("check", rounds))["types"] == {"收购": 2}
