import csv
import json
from pathlib import Path

import pytest

from perturblab.core.errors import InputError
from perturblab.events.exercises import ExerciseTable, exercises
from stages import exercises as stage
from tests.events.exercises.marked import JOINT, article, mention

ARTICLES = [
    article("【本报讯】[C:美][C:日]“[N:寒星]”[T:演习][S:8日]在[P:北海道]开始。另据报道。", joint=True, id="a"),
    article("[C:美][C:日][C:澳]将于[S:7月]在[P:=关岛]联合[T:演习]。", joint=True, id="b", url="https://example.org/b"),
    article("[U:俄军]在[P:黑海]举行[T:演习]。", "2023-07-20", id="c"),
    {"id": "d", "text": "今天天气晴。", "event_list": []},
]


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def saved(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_the_shape_of_a_line():
    first, second, _ = json.loads(json.dumps(exercises(ARTICLES)))
    dates = {"start": "2023-05-08", "end": None, "countries": ["JPN", "USA"]}
    sentence = "美日“寒星”演习8日在北海道开始"
    mentions = [{"article": "a", "trigger_start_index": 11, "sentence": sentence, **dates}]
    assert first == {
        "id": first["id"],
        "name": "寒星",
        "type": JOINT,
        **dates,
        "places": ["北海道"],
        "mentions": mentions,
    }
    assert second["mentions"][0]["url"] == "https://example.org/b"


def test_the_stage_writes_tables_by_month_and_by_pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("params.yaml").write_text(json.dumps({"exercises": {"labels": str(saved(Path("mine.jsonl"), ARTICLES))}}))
    stage.main(out := Path("out"))
    months = [(row["month"], row["exercises"], row["joint"], row["undated"]) for row in rows(out / "by_month.csv")]
    assert months == [("2023-05", "1", "1", "0"), ("2023-07", "2", "1", "1")]
    pairs = [" ".join(list(row.values())[:5]) for row in rows(out / "by_pair.csv")]
    assert pairs == ["JPN USA 2 2023-05 2023-07", "AUS JPN 1 2023-07 2023-07", "AUS USA 1 2023-07 2023-07"]
    assert [row["places"] for row in rows(out / "by_month_and_pair.csv")] == ["北海道", *["'=关岛"] * 3]
    assert [row["url"] for row in rows(out / "mentions.csv")] == ["", "https://example.org/b", ""]
    assert [row["month_from"] for row in rows(out / "exercises.csv")] == ["start", "start", "report"]
    assert json.loads((out / "summary.json").read_text())["articles_with_events"] == 3


def test_the_command_labels_by_the_rules(cli, tmp_path):
    texts = saved(tmp_path / "news.jsonl", [{"text": "中俄海军6日在黄海举行联合演习。", "date": "2023/5/7"}])
    result = cli("exercises", texts, "--rules", "-o", tmp_path / "out")
    line = json.loads(result.stdout)
    assert (line["start"], line["countries"], line["places"]) == ("2023-05-06", ["CHN", "RUS"], ["黄海"])
    assert result.stdout == (tmp_path / "out/exercises.jsonl").read_text()


def test_texts_without_labels_give_empty_tables_and_a_hint(tmp_path, caplog):
    ExerciseTable.of([{"text": "海军举行演习。"}]).write(tmp_path)
    assert rows(tmp_path / "by_pair.csv") == []
    assert "--rules" in caplog.text


def test_an_event_without_a_trigger_is_quoted_where_its_arguments_are():
    found = mention("[C:韩国]很重视。[S:8日]，[U:海军]在[P:济州岛]演习。")
    assert (found["trigger_start_index"], found["sentence"]) == (None, "8日，海军在济州岛演习")


def test_exercises_that_a_tagger_pooled_are_parted_by_their_names():
    pooled = "[S:3月]，“[N:寒星]”演习在[P:北海道]举行，各方反应不一。另一场“[N:暖流]”演习[S:8日]在[P:冲绳]开始。"
    lines = [(line["name"], line["start"], line["places"]) for line in exercises([article(pooled)])]
    assert lines == [("寒星", "2023-03", ["北海道"]), ("暖流", "2023-05-08", ["冲绳"])]


def test_a_title_names_the_only_exercise_of_its_article():
    (line,) = exercises([article("[U:俄军]举行[T:演习]。", title="“寒星”演习开幕")])
    assert line["name"] == "寒星"


def test_cmnee_manoeuvres_count_and_other_events_do_not():
    spans = {"Subject": "美日海军", "Date": "5月3日至6日", "Area": "东海"}
    arguments = [{"role": role, "text": text} for role, text in spans.items()]
    events = [
        {"event_type": kind, "trigger": {"text": "演习"}, "arguments": arguments} for kind in ("Manoeuvre", "Deploy")
    ]
    (line,) = exercises([{"text": "美日海军5月3日至6日在东海演习。", "date": "2023-05-10", "event_list": events}])
    assert (line["type"], line["end"], line["countries"]) == (JOINT, "2023-05-06", ["JPN", "USA"])
    assert len(line["mentions"]) == 1


def test_a_repeated_article_counts_once_but_a_reused_id_is_refused():
    assert exercises(ARTICLES * 2) == exercises(ARTICLES)
    with pytest.raises(InputError, match="two different texts have the id 'a'"):
        exercises([ARTICLES[0], ARTICLES[1] | {"id": "a"}])


def test_an_ambiguous_date_is_refused_and_a_missing_one_reported(caplog):
    with pytest.raises(InputError, match=r"record 'a'.*two ways"):
        exercises([ARTICLES[0] | {"date": "05/06/2023"}])
    assert exercises([ARTICLES[0] | {"date": "不详"}])[0]["start"] is None
    assert exercises([ARTICLES[0] | {"date": "0001-01-01"}])[0]["start"] is None
    assert "1 of 1 articles" in caplog.text
