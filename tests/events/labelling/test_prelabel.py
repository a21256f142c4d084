from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.labelling.prelabel import Prelabeller, about_exercises, certainty
from perturblab.events.models.extractor import Extractor
from tests.events.tiny import toy_records

EXERCISE = Record("1", "3月2日，岚西亚海军在银鸥湾举行代号为“海燕-2025”的军事演习。", label_source="human")
WEATHER = Record("2", "今日天气晴朗。", (Event("天气"),))


def test_rule_labels_replace_others_and_come_least_certain_first():
    prelabeller = Prelabeller()
    weather, exercise = prelabeller.label([EXERCISE, WEATHER])
    assert (weather.events, weather.label_source, exercise.label_source) == ((), "rules", "rules")
    (event,) = exercise.events
    assert {argument.role for argument in event.arguments} <= set(prelabeller.schema[event.type])
    assert certainty(weather) < certainty(exercise)


def test_certainty_is_the_mean_confidence():
    arguments = Argument("地点", "北岭", confidence=0.5), Argument("部队", "海军")
    assert certainty(Record("1", "", (Event("演习", arguments=arguments, confidence=1.0),))) == 0.75


def test_only_articles_that_mention_an_exercise_are_picked():
    assert list(about_exercises([WEATHER, EXERCISE])) == [EXERCISE]


def test_a_model_labels_as_it_extracts_and_puts_its_doubts_first(span_model):
    records = toy_records(12, seed=5)
    labelled = Prelabeller(span_model, "cpu").label(records)
    extractor = Extractor.load(span_model, "cpu")
    assert {record.id: record.events for record in labelled} == {
        record.id: record.events for record in extractor.extract_records(records)
    }
    assert {record.label_source for record in labelled} == {"model"}
    assert certainty(labelled[0]) == min(map(certainty, labelled)) < certainty(labelled[-1])
