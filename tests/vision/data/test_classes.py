import numpy as np
import pytest

from perturblab.vision.data.classes import ClassNames, mismatch

NAMES = ClassNames(
    [("n00000007", "tiger cat, tabby", "tiger cat", "tabby"), ("n00000008", "crane"), ("n00000009", "crane")], 3
)


@pytest.mark.parametrize("label", ["0", "000", "0.0", "N00000007", "n00000007_cat", "n00000007 1 2 3 4", "Tiger_Cat"])
def test_spellings_of_one_class(label):
    assert NAMES.index(label) == 0


@pytest.mark.parametrize(
    ("label", "message"), [("crane", "classes 1 and 2"), ("3", "count from 1"), ("9", "0 to 2"), ("-1", "not a class")]
)
def test_labels_that_are_not_one_class(label, message):
    with pytest.raises(ValueError, match=message):
        NAMES.index(label)


def test_a_numeric_class_name_is_a_name():
    assert ClassNames([("1",), ("10",), ("2",)], 3).index("2") == 2


def test_the_cause_of_a_low_accuracy_is_named():
    random = np.random.default_rng(0)
    truth = random.integers(1, 999, 200)
    predictions = np.where(random.random(200) < 0.8, truth, 0)
    assert mismatch(truth, predictions) is None
    assert "count from 1" in mismatch(truth + 1, predictions)
    assert "one too low" in mismatch(truth - 1, predictions)
    assert "another class order" in mismatch(random.permutation(1000)[truth], predictions)
    assert "renumbered" in mismatch(np.array([0, 3, 4, 1, 2])[truth % 5], truth % 5)
    assert mismatch(truth % 5, np.where(random.random(200) < 0.3, truth % 5, 0)) is None  # just a weak model
