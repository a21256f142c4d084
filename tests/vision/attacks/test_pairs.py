import copy
import csv
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from pydantic import ValidationError

from perturblab.core.errors import InputError
from perturblab.settings.vision import AttackSettings, TuningSettings
from perturblab.vision.attacks.attacker import Attacker, build_attack
from perturblab.vision.attacks.pairs import make_pair_set
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.data.pair_set import NORMS, PairSet
from perturblab.vision.data.png_export import export_png
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.preprocessing import Preprocessing


def predictions(convnet, pixels):
    return convnet.network(torch.tensor(pixels)).argmax(1).numpy()


def check(pairs, convnet):
    """Judge the pairs again, with the unfolded network."""
    adversarial, originals = pairs.adversarial(), pairs.originals()
    assert np.array_equal(predictions(convnet, originals), pairs.labels)
    assert np.array_equal(predictions(convnet, adversarial), pairs.adversarial_labels)
    assert np.all(pairs.adversarial_labels != pairs.labels)
    assert 0 <= adversarial.min() <= adversarial.max() <= 1
    sizes = np.linalg.norm((adversarial - originals).reshape(len(pairs), -1), NORMS[pairs.norm], axis=1)
    np.testing.assert_allclose(sizes, pairs.norms[pairs.norm], rtol=1e-4)
    assert sizes.max() <= pairs.strength * 1.0001
    assert len(set(pairs.clean_indices)) == len(pairs)
    assert not pairs.clean.tuning[pairs.clean_indices].any()
    still_wrong = predictions(convnet, np.rint(adversarial * 255) / 255) != pairs.labels
    assert np.all(still_wrong[pairs.survives_8bit])
    assert np.mean(still_wrong == pairs.survives_8bit) > 0.9


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("method", ["fgsm_linf", "bim_linf", "pgd_linf", "pgd_l2", "pgd_l1", "cw_linf", "cw_l2"])
def test_every_attack_gives_tuned_checked_pairs(convnet, clean, tmp_path, method, device):
    pairs = make_pair_set(copy.deepcopy(convnet).to(device), clean, AttackSettings(method=method), 90, tmp_path)
    check(pairs, convnet)
    values = pairs.row("m", method).values
    assert values["pairs"] == 90
    assert 0.8 <= values["success_rate"] <= 0.99
    assert pairs.attempted == np.sum(~clean.tuning[: pairs.clean_indices[-1] + 1])


@pytest.mark.parametrize("method", ["fgsm_linf", "pgd_l1", "pgd_l2", "cw_linf", "cw_l2"])
def test_eight_bit_sets_stay_adversarial_as_png_files(convnet, clean, tmp_path, method):
    pairs = make_pair_set(convnet, clean, AttackSettings(method=method, eight_bit=True), 20, tmp_path / "pairs")
    check(pairs, convnet)
    assert pairs.attempted < 28
    assert export_png(pairs, tmp_path / "png") == 20
    for row in csv.DictReader((tmp_path / "png" / "pairs.csv").read_text().splitlines()):
        files = [Image.open(tmp_path / "png" / side / row["filename"]) for side in ("clean", "adversarial")]
        before, after = predictions(convnet, np.float32(files).transpose(0, 3, 1, 2) / 255)
        assert before == int(row["label"]) != after


def test_fgsm_is_one_signed_step(convnet, clean, tmp_path):
    pairs = make_pair_set(convnet, clean, AttackSettings(method="fgsm_linf", strength="8/255"), 5, tmp_path)
    images = torch.tensor(pairs.originals(), requires_grad=True)
    torch.nn.functional.cross_entropy(convnet.network(images), torch.tensor(pairs.labels)).backward()
    np.testing.assert_allclose(
        pairs.adversarial(), (images.detach() + 8 / 255 * images.grad.sign()).clip(0, 1), atol=1e-6
    )


def test_bim_makes_no_needless_pass(convnet, clean):
    passes = []
    attacker = Attacker(build_attack(convnet, AttackSettings(method="bim_linf")), clean)
    with convnet.register_forward_hook(lambda _module, _inputs, logits: passes.append(len(logits))):
        attacker.run(np.arange(5), 0.01)
    assert sum(passes) == 5 * (10 + 1)


@pytest.mark.parametrize(("method", "norm"), [("DeepFool", "l2"), ("MomentumIterativeMethod", "linf")])
def test_other_art_attacks_by_name(convnet, clean, tmp_path, method, norm):
    attack = AttackSettings(method=method, norm=norm, options={"max_iter": 8})
    pairs = make_pair_set(convnet, clean, attack, 10, tmp_path, TuningSettings(images=20))
    check(pairs, convnet)
    assert len(pairs) == 10 > pairs.attempted / 2


def test_a_shortfall_is_stated_and_not_padded(convnet, clean, tmp_path):
    pairs = make_pair_set(convnet, clean, AttackSettings(method="fgsm_linf", strength=0.005), 500, tmp_path)
    check(pairs, convnet)
    assert pairs.attempted == 140
    assert f"Only {len(pairs)} of 500 pairs: of 200 images, 60 are kept apart" in pairs.note


def test_a_rate_out_of_reach_is_stated(convnet, clean, tmp_path):
    timid = AttackSettings(method="bim_linf", options={"max_iter": 1, "eps_step": 0.005})
    pairs = make_pair_set(convnet, clean, timid, 5, tmp_path)
    assert "90% success is out of reach" in pairs.note
    assert pairs.strength < 0.01


def test_an_interrupted_run_resumes_to_the_same_bytes(convnet, clean, tmp_path, monkeypatch):
    attack = AttackSettings(method="pgd_l2")
    make_pair_set(convnet, clean, attack, 100, tmp_path / "whole")
    run, attacked = Attacker.run, []

    def interrupted(self, indices, strength):
        if (tmp_path / "resumed" / "shard-00000.npy").exists() and not attacked:
            attacked.append(-1)
            raise KeyboardInterrupt
        attacked.extend(indices if attacked else [])
        return run(self, indices, strength)

    monkeypatch.setattr(Attacker, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        make_pair_set(convnet, clean, attack, 100, tmp_path / "resumed")
    with pytest.raises(InputError, match="unfinished"):
        PairSet(tmp_path / "resumed")
    pairs = make_pair_set(convnet, clean, attack, 100, tmp_path / "resumed")
    assert len(attacked) - 1 == pairs.attempted - 64
    whole, resumed = (
        {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()} for name in ("whole", "resumed")
    )
    assert whole == resumed


def test_other_settings_start_afresh(convnet, clean, tmp_path):
    make_pair_set(convnet, clean, AttackSettings(method="fgsm_linf", strength=0.05), 100, tmp_path)
    check(make_pair_set(convnet, clean, AttackSettings(method="fgsm_linf", strength=0.01), 3, tmp_path), convnet)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["pairs.json", "shard-00000.npy"]


def test_sets_move_together_and_notice_a_changed_clean_set(convnet, clean, tmp_path):
    shutil.copytree(clean.folder, tmp_path / "a" / "clean")
    attack = AttackSettings(method="fgsm_linf", strength=0.05)
    make_pair_set(convnet, CleanSet(tmp_path / "a" / "clean"), attack, 3, tmp_path / "a" / "pairs")
    moved = (tmp_path / "a").rename(tmp_path / "b")
    check(PairSet(moved / "pairs"), convnet)
    header = moved / "clean" / "clean.json"
    header.write_text(header.read_text().replace(clean.fingerprint, "other"))
    with pytest.raises(InputError, match="clean set has changed"):
        PairSet(moved / "pairs")


def test_another_models_clean_set_is_refused(convnet, clean, tmp_path):
    other = Classifier(convnet.network, Preprocessing((16, 16), std=(0.5, 0.5, 0.5)))
    with pytest.raises(InputError, match="another model"):
        make_pair_set(other, clean, AttackSettings(method="cw_l2"), 3, tmp_path)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"method": "fgsm"}, "unknown attack 'fgsm'"),
        ({"method": "DeepFool"}, "together with a norm"),
        ({"method": "DeepFoal", "norm": "l2"}, "nearest names are DeepFool"),
        ({"method": "cw_l2", "norm": "l1"}, "not an l1 attack"),
        ({"method": "bim_linf", "strength": 8}, "8/255"),
        ({"method": "bim_linf", "strength": "1/0"}, "a number or a fraction"),
        ({"method": "bim_linf", "strength": 1e-9}, "none of 140 images"),
        ({"method": "bim_linf", "options": {"eps": 1}}, "eps is not an option"),
        ({"method": "bim_linf", "options": {"steps": 1}}, "unknown option steps"),
        ({"method": "cw_l2", "options": {"max_iter": 0}}, "max_iter: Input should be greater than 0"),
    ],
)
def test_mistakes_in_an_attack_are_named(convnet, clean, tmp_path, fields, message):
    with pytest.raises((InputError, ValidationError), match=message):
        make_pair_set(convnet, clean, AttackSettings(**fields), 3, tmp_path)
