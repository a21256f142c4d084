import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from perturblab.cli import app
from perturblab.core.errors import InputError
from perturblab.events.models.extractor import Extractor
from perturblab.events.results.evaluation import evaluate
from perturblab.events.scoring import score
from perturblab.events.training.seen import Seen
from perturblab.events.training.trainer import train
from perturblab.settings.events import SystemSettings
from tests.events.tiny import QUICK, SCHEMA, toy_record, toy_records

CARD = {"data": "toy", "labels": "generated"}


def evaluated(folder, test, resamples=0):
    return evaluate(Extractor.load(folder, "cpu"), Seen.read(folder), test, {"system": "span"}, CARD, resamples)


def test_rows_state_the_scores_and_their_basis(span_model):
    test = toy_records(20, seed=5)
    evaluation = evaluated(span_model, test, 50)
    overall, *others = evaluation.rows
    assert overall.values["f1"] == score(test, evaluation.predicted)["char"]["f1"]
    assert overall.values["f1_low"] <= overall.values["f1"] <= overall.values["f1_high"]
    assert (overall.basis.data, overall.basis.weights, overall.basis.samples) == ("toy", "tiny", 20)

    def names(table):
        return {list(row.key.values())[-1] for row in others if row.table == table}

    assert (names("event_roles"), names("event_types")) == (set(SCHEMA["演习"]), set(SCHEMA))
    assert names("event_leaderboards") == {"duee"}
    assert sum(row.values["documents"] for row in others if row.table == "event_lengths") == 20
    assert sum(others[-1].values.values()) == len(evaluation.errors)


def test_a_crf_has_no_score_that_needs_a_trigger(crf_model):
    rows = evaluated(crf_model, [replace(one, extra={"coref_arguments": []}) for one in toy_records(5)]).rows
    assert set(rows[0].values) == {"precision", "recall", "f1", "exact_f1", "event_f1"}
    assert [row.key["measure"] for row in rows if "measure" in row.key] == ["duee", "cmnee_argument_any_trigger"]


def test_a_model_answers_a_leaderboards_test_file(span_model, tmp_path):
    test = toy_records(6, seed=5)
    (tmp_path / "test.json").write_text(json.dumps([{"id": one.id, "text": one.text} for one in test]))
    arguments = ["submission", str(tmp_path / "test.json"), "--model", str(span_model), "--leaderboard", "fndee"]
    submitted = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    assert [one["id"] for one in submitted] == [one.id for one in test]
    assert score(evaluated(span_model, test).predicted, submitted)["cmnee_argument"]["f1"] == 1


def test_texts_that_the_starting_model_saw_leave_the_test(span_model, tmp_path):
    old = next(record for record in toy_records(20) if len(record.events) == 3)
    new = toy_record("new", [("演习", "东东国", "海军", "北北港")])
    settings = QUICK.model_copy(update={"max_steps": 1})
    train(SystemSettings(head="span"), settings, SCHEMA, [new], [new], tmp_path / "model", start=span_model)
    evaluation = evaluated(tmp_path / "model", [old, new])
    assert [record.id for record in evaluation.predicted] == ["new"]
    assert "1 of 2 test texts left out" in evaluation.rows[0].note
    with pytest.raises(InputError, match="1 of 1 test texts left out"):
        evaluated(tmp_path / "model", [old])
