"""Clean sets, pair sets and PNG exports that version 0.1.0 wrote."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from perturblab.core.errors import InputError
from perturblab.vision.attacks.pairs import attack
from perturblab.vision.data.pair_set import PairSet
from perturblab.vision.data.png_export import export_png
from perturblab.vision.models.load import load_classifier

RELEASED = Path(__file__).parents[2] / "released" / "pair_sets"


@pytest.mark.parametrize("name", ["colour", "grey"])
def test_sets_open_with_the_same_answers(name):
    expected = json.loads((RELEASED / "answers.json").read_text())[name]
    pairs, model = PairSet(RELEASED / name / "pairs"), load_classifier(RELEASED / f"{name}.yaml")
    pairs.clean.check_model(model)
    assert pairs.summary() | {"requested": 2} == expected["figures"]
    assert pairs.adversarial().sum(dtype=float) == pytest.approx(expected["pixel_sum"])
    assert model.logits(pairs.originals()).argmax(1).tolist() == pairs.labels.tolist() == expected["labels"]
    assert model.logits(pairs.adversarial()).argmax(1).tolist() == expected["adversarial_labels"]
    np.testing.assert_allclose(model.logits(pairs.clean.images), pairs.clean.logits, atol=1e-5)


def test_an_old_clean_set_takes_new_attacks_in_the_models_channels_only():
    assert len(attack(RELEASED / "colour.yaml", PairSet(RELEASED / "colour").clean, "cw_l2", strength=5)) == 5
    with pytest.raises(InputError, match="in colour, and the model has one channel"):
        attack(RELEASED / "grey.yaml", PairSet(RELEASED / "grey").clean, "cw_l2", strength=5)
    with pytest.raises(InputError, match="another model"):
        attack(RELEASED / "grey.yaml", PairSet(RELEASED / "colour").clean, "cw_l2", strength=5)


def test_an_old_export_is_replaced_around_the_users_files(tmp_path):
    out = shutil.copytree(RELEASED / "colour" / "png", tmp_path / "png")
    (out / "adversarial" / "00001-mine.png").write_text("mine")
    pairs = attack(RELEASED / "colour.yaml", PairSet(RELEASED / "colour").clean, "cw_l2,eight_bit", strength=5, pairs=1)
    export_png(pairs, out)
    assert [path.name[:6] for path in sorted((out / "clean").iterdir())] == ["00000-"]
    assert sorted((out / "adversarial").iterdir())[1].read_text() == "mine"
