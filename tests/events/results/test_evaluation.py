import pytest

from perturblab.core.errors import InputError
from perturblab.events.results.evaluation import evaluate
from perturblab.events.scoring import score
from perturblab.events.training.trainer import train
from perturblab.settings.events import SystemSettings
from tests.events.tiny import QUICK, SCHEMA, toy_record, toy_records

CARD = {"data": "toy", "labels": "generated"}


def test_rows_state_the_scores_and_their_basis(span_model):
    test = toy_records(20, seed=5)
    predicted, (overall, *roles) = evaluate(span_model, test, {"system": "span"}, CARD, 50, "cpu")
    assert overall.values["f1"] == score(test, predicted)["char"]["f1"]
    assert overall.values["f1_low"] <= overall.values["f1"] <= overall.values["f1_high"]
    assert (overall.basis.data, overall.basis.weights, overall.basis.samples) == ("toy", "tiny", 20)
    assert {row.key["role"] for row in roles} == set(SCHEMA["演习"])


def test_a_crf_has_no_trigger_score(crf_model):
    values = evaluate(crf_model, toy_records(5), {}, CARD, 0, "cpu")[1][0].values
    assert set(values) == {"precision", "recall", "f1", "exact_f1", "event_f1"}


def test_texts_that_the_starting_model_saw_leave_the_test(span_model, tmp_path):
    old = next(record for record in toy_records(20) if len(record.events) == 3)
    new = toy_record("new", [("演习", "东东国", "海军", "北北港")])
    settings = QUICK.model_copy(update={"max_steps": 1})
    train(SystemSettings(head="span"), settings, SCHEMA, [new], [new], tmp_path / "model", start=span_model)
    predicted, rows = evaluate(tmp_path / "model", [old, new], {}, CARD, 0, "cpu")
    assert [record.id for record in predicted] == ["new"]
    assert "1 of 2 test texts left out" in rows[0].note
    with pytest.raises(InputError, match="1 of 1 test texts left out"):
        evaluate(tmp_path / "model", [old], {}, CARD, 0, "cpu")
