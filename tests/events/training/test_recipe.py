"""Adaptation, teachers, frozen layers, averaging, and what is chosen on the dev split."""

from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from perturblab.core.errors import InputError
from perturblab.events.data.records import Record
from perturblab.events.encoders import network
from perturblab.events.encoders.checkpoints import load_pretrained
from perturblab.events.models.exercise_head import ExerciseHead
from perturblab.events.models.extractor import Extractor
from perturblab.events.models.head import Task
from perturblab.events.scoring import score
from perturblab.events.training import adaptation, trainer
from perturblab.events.training.assembly import assemble, rival_types
from perturblab.events.training.learner import Learner
from perturblab.events.training.seen import Seen
from perturblab.events.training.systems import train
from perturblab.events.training.teacher import Lesson, Teacher
from perturblab.settings.events import EventSettings, FgmSettings, SystemSettings
from tests.events.tiny import QUICK, SCHEMA, toy_record, toy_records

RECORDS, DEV = toy_records(24), toy_records(8, seed=1)


@pytest.fixture
def run(checkpoint, tmp_path):
    def run(name="model", system="bert_crf", records=RECORDS, dev=DEV, **settings):
        return train(
            system, records, tmp_path / name, dev=dev, **QUICK.model_dump() | {"checkpoint": checkpoint} | settings
        )

    return run


def scripted(monkeypatch, *scores):
    """Stand-in dev scores; returns those that are left."""
    left = list(scores)
    monkeypatch.setattr(trainer, "best_threshold", lambda *_: (left.pop(0), 0.0))
    return left


@pytest.mark.parametrize("name", ["nezha", "roformer"])
def test_adapting_brings_a_derived_encoder_close_to_its_bert_once(checkpoint, tmp_path, monkeypatch, name):
    system = SystemSettings(encoder=name, checkpoint=str(checkpoint), adapt={"steps": 40, "learning_rate": 3e-3})
    texts = [record.text for record in toy_records(2000)]
    adaptation.adapt(system, texts, tmp_path / "one", tmp_path / "cache")
    systems = system.model_copy(update={"encoder": "bert"}), system, system.on_adapted(tmp_path / "one")
    bert, derived, adapted = map(load_pretrained, systems)
    ids = torch.tensor([[2, *bert.encoder.checkpoint.tokenizer("".join(one.text for one in DEV)).ids[:90], 3]])
    wanted, before, after = (one.encoder.eval().read(ids, ids >= 0) for one in (bert, derived, adapted))
    assert (after - wanted).norm() < 0.97 * (before - wanted).norm()
    assert adapted.description == f"{name} derived from tiny, adapted for 40 steps"

    monkeypatch.setattr(adaptation, "_imitate", lambda *_: pytest.fail("adapted again"))
    other = system.model_copy(update={"head": "span", "fgm": FgmSettings()})
    adaptation.adapt(other, [*texts, "新的"], tmp_path / "two", tmp_path / "cache")
    with pytest.raises(pytest.fail.Exception):
        adaptation.adapt(other, texts[1:], tmp_path / "three", tmp_path / "cache")


def test_train_adapts_on_its_own_texts_by_default(run):
    assert "adapted for 2 steps" in run(system="roformer_fc", adapt={"steps": 2}, max_steps=1).model.config.weights


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ({"encoder": "roformer", "adapt": {}}, "set events.unlabelled"),
        ({"encoder": "bert", "adapt": {}}, "adapt is for the encoders nezha and roformer"),
        ({"fgm": {}, "training": {"frozen_layers": 1}}, "choose one of the two"),
        ({"training": {"epoch": 1}}, "epoch"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_stage(system, message):
    with pytest.raises(ValueError, match=message):
        EventSettings(systems={"one": system})


def test_a_student_learns_from_its_teachers_labels(run, span_model, tmp_path):
    unlabelled = [record.text + "。" for record in toy_records(300, seed=6)]
    student = run(records=RECORDS[:3], teacher=span_model, unlabelled=unlabelled, epochs=4)
    alone = run("alone", records=RECORDS[:3], epochs=4)
    taught, untaught = (score(DEV, one.extract_records(DEV))["char"]["f1"] for one in (student, alone))
    assert taught > untaught + 0.3
    assert Seen.read(tmp_path / "model").inherited == Seen.read(span_model).own


def test_a_teacher_labels_no_copy_of_a_held_out_text(span_model):
    texts = ["岚国海军在北港演习，", "卡国空军在东岛演习，", "维国海军在银湾演习，", "苍国空军在北港演习，"]
    teacher = Teacher(span_model, [f"今天晴。{text}" for text in texts], 1, [Record("test", texts[0])])
    with teacher.lesson([Record("dev", texts[1])], "cpu", ()) as lesson:
        assert [one.text[4:] for one in lesson.records] == texts[2:3]


def test_a_student_of_the_teachers_width_comes_close_to_its_features(run, span_model, monkeypatch):
    texts = [record.text + "。" for record in toy_records(60, seed=6)]
    teacher = Extractor.load(span_model).model.eval()
    batch = teacher.batch(teacher.windows(DEV[0].text)[1])

    def distance(name):
        student = run(name, teacher=span_model, unlabelled=texts, epochs=3).model.eval()
        return (student.encoder.read(batch.ids, batch.mask) - teacher.encoder.read(batch.ids, batch.mask)).norm()

    imitating = distance("imitating")
    monkeypatch.setattr(Lesson, "model_to_imitate", lambda *_: None)
    assert imitating < 0.8 * distance("told")


def test_frozen_layers_stay_and_remembering_them_changes_nothing(run, checkpoint, tmp_path, monkeypatch):
    run(frozen_layers=1, epochs=2)
    monkeypatch.setattr(network, "_REMEMBERED_VALUES", 0)
    run("forgetful", frozen_layers=-1, epochs=2)
    start, kept, again = (
        load_file(f / "model.safetensors") for f in (checkpoint, tmp_path / "model", tmp_path / "forgetful")
    )
    torch.testing.assert_close(kept, again, atol=0, rtol=0)
    pairs = ((f"encoder.layers.{n}.widen.weight", f"encoder.layer.{n}.intermediate.dense.weight") for n in (0, 1))
    assert [torch.equal(kept[ours], start[theirs]) for ours, theirs in pairs] == [True, False]
    with pytest.raises(InputError, match="frozen_layers is 3"):
        run(frozen_layers=3)


def test_pieces_join_into_their_window(checkpoint):
    system = SystemSettings(checkpoint=str(checkpoint), piece_tokens=16)
    model, windows = assemble(system, QUICK, SCHEMA, RECORDS)
    batch = model.batch(windows)
    assert batch.ids.shape[1] <= 16 < batch.places.shape[1]
    for window, places in zip(windows, batch.places, strict=True):
        assert batch.ids.flatten()[places[places >= 0]].tolist() == [2, *window.ids, 3]


def test_the_average_follows_its_formula_and_leaves_the_weights_alone(checkpoint):
    settings = QUICK.model_copy(update={"averaging": 0.15})
    model, windows = assemble(SystemSettings(checkpoint=str(checkpoint)), settings, SCHEMA, RECORDS)
    learner, weight = Learner(model, settings, None, "cpu"), model.head.emit.weight
    expected = weight.detach().clone()
    for step, kept in ((1, 0.1), (2, 0.15)):
        learner.step(windows, 1.0)
        learner.update_average(step)
        expected = kept * expected + (1 - kept) * weight.detach()
    last = weight.detach().clone()
    with learner.averaged():
        torch.testing.assert_close(weight.detach(), expected)
    assert torch.equal(weight, last)


def test_training_stops_when_dev_stops_rising(run, monkeypatch):
    left = scripted(monkeypatch, 0.3, 0.2, 0.4, 0.1, 0.39, 0.9)
    run(evaluations=6, patience=2)
    assert left == [0.9]


def test_the_best_fgm_on_dev_is_kept_and_a_finished_one_is_not_trained_again(run, tmp_path, monkeypatch):
    variants = {"fgm": [None, {"epsilon": 0.1, "clean_loss": True}, {}], "evaluations": 1, "max_steps": 2}
    scripted(monkeypatch, 0.3, 0.6)
    with pytest.raises(IndexError):
        run(**variants)
    scripted(monkeypatch, 0.5)
    assert run(**variants).model.config.weights.endswith("l2 step of 0.1, with the clean loss")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    scripted(monkeypatch, 0.5)
    run("alone", **variants | {"fgm": variants["fgm"][1]})
    torch.testing.assert_close(*(load_file(tmp_path / name / "model.safetensors") for name in ("model", "alone")))


@pytest.mark.parametrize(
    ("skip", "tries", "reach"),
    [(True, [0.696], (1, 2)), (True, [0.69, 0.7], None), (True, [0.69, 0.69], "off"), (0.02, [0.69], (1, 2))],
)
def test_a_model_skips_only_where_dev_shows_no_loss(run, monkeypatch, skip, tries, reach):
    scripted(monkeypatch, 0.7, *tries)
    assert getattr(run(skip=skip, evaluations=1, max_steps=1).model.config.skipping, "reach", "off") == reach


@pytest.mark.parametrize(("lead", "expected"), [(0.004, 0.35), (0.05, 0.1)])
def test_among_thresholds_that_do_alike_the_one_nearest_half_the_f1_wins(span_model, monkeypatch, lead, expected):
    scores = iter([0.7 + lead, *[0.7] * 4])
    monkeypatch.setattr(trainer, "score", lambda *_: {"char": {"f1": next(scores)}})
    assert trainer.best_threshold(Extractor.load(span_model).model, DEV, [0.1, 0.2, 0.35, 0.5, 0.6])[1] == expected


def at_sea(records):
    """The type of an exercise now follows from its force, which the trigger does not show."""

    def typed(event):
        return (
            replace(event, type="海上" if "海军" in event.arguments[1].text else "空中")
            if event.type == "演习"
            else event
        )

    return [replace(record, events=tuple(map(typed, record.events))) for record in records]


def test_the_event_head_gives_each_trigger_one_type_and_skips_what_dev_allows(run):
    settings = {"head": "event", "threshold": "dev", "skip": True, "piece_tokens": 24, "averaging": 0.9, "epochs": 4}
    extractor = run(records=at_sea(toy_records(128)), dev=at_sea(toy_records(16, seed=1)), **settings)
    assert extractor.model.config.rivals == (("海上", "空中"),)
    assert extractor.model.config.skipping.triggers == ["演习", "访问"]
    test = at_sea(toy_records(40, seed=2))
    found = extractor.extract_records(test)
    assert score(test, found)["trigger"]["f1"] > 0.9
    triggers = [(one.id, event.trigger_start) for one in found for event in one.events if event.type != "访问"]
    assert len(set(triggers)) == len(triggers)
    assert extractor.model.windows("岚国海军在北港。")[1] == []


def test_the_event_head_tells_rival_types_apart_without_triggers(run):
    def bare(records):
        return [
            replace(one, events=tuple(replace(event, trigger="", trigger_start=None) for event in one.events))
            for one in at_sea(records)
        ]

    extractor = run(records=bare(toy_records(200)), dev=bare(DEV), head="event", epochs=4)
    found = extractor.extract_records(bare(toy_records(30, seed=2)))
    assert {"海上", "空中"} <= {event.type for one in found for event in one.events}


def test_types_that_share_a_trigger_are_no_rivals():
    (record,) = at_sea([toy_record("one", [("演习", "岚国", "海军", "北港")])])
    schema = dict.fromkeys(["海上", "空中"], SCHEMA["演习"]) | {"访问": SCHEMA["访问"]}
    assert rival_types(schema, [record]) == (("海上", "空中"),)
    assert rival_types(schema, [replace(record, events=(*record.events, replace(record.events[0], type="空中")))]) == ()


def test_the_exercise_head_is_told_the_layout_and_what_the_rules_find(checkpoint):
    head, text = ExerciseHead(Task(8, SCHEMA)), "晴，晴。\n美国和日本在关岛举行演习。"
    tokens = load_pretrained(SystemSettings(checkpoint=str(checkpoint))).encoder.checkpoint.tokenizer(text)
    hints = dict(zip((start for start, _ in tokens.offsets), head.hints(text, tokens), strict=True))
    assert {start: hint & 7 for start, hint in hints.items() if hint & 7} == {2: 1, 5: 7}
    assert "".join(text[start] for start, hint in hints.items() if hint >> 3) == "美国日本关岛演习"
