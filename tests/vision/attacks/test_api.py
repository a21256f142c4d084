"""`perturblab.attack`, with built-in attacks and the user's own."""

import gc
import logging
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import perturblab as pl
from perturblab.core.errors import InputError
from perturblab.settings.attacks import AttackSettings, named_attacks
from perturblab.vision.data.pair_set import PairSet

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"


class Shift(pl.Attack):
    def __init__(self, model, share: float = 1.0):
        super().__init__(model)
        self.share = share

    def __call__(self, images, labels, strength):
        return images.add_(self.share * strength * torch.randn_like(images).sign())


def test_a_set_without_a_folder_lasts_as_long_as_it_is_used(convnet, photos, tmp_path):
    pairs = pl.attack(convnet, str(photos), "apgd", pairs=9, strength=4 / 255)
    assert (len(pairs), pairs.name, pairs.strength) == (9, "apgd", 4 / 255)
    assert all((photos / name).is_file() for name in pairs.names)
    adversarial, clean, folder = pairs.adversarial(), pairs.clean, pairs.folder
    assert np.all(convnet.logits(adversarial).argmax(1).numpy() != pairs.labels)
    pairs.save(tmp_path / "kept")
    pl.attack(convnet, clean, "fgsm_linf", pairs=2, strength=0.1, out=tmp_path / "more")
    del pairs, clean
    gc.collect()
    assert not folder.parent.exists()
    assert np.array_equal(PairSet(str(tmp_path / "kept")).adversarial(), adversarial)
    assert len(PairSet(tmp_path / "more")) == 2


def test_arrays_with_their_labels(convnet, clean):
    images, labels = torch.tensor(clean.images[:20]) / 255, torch.tensor(clean.labels[:20])
    labels[0] = (labels[0] + 1) % 6
    pairs = pl.attack(convnet, images.permute(0, 2, 3, 1), "cw_l2", labels=labels, strength=9)
    assert sorted(map(int, pairs.names)) == list(range(1, 20))
    assert np.array_equal(pairs.originals(), images[list(map(int, pairs.names))])
    with pytest.raises(InputError, match="not yet normalised"):
        pl.attack(convnet, images - 0.5, "cw_l2")
    with pytest.raises(InputError, match="20 images needs a list of 20 labels"):
        pl.attack(convnet, images, "cw_l2", labels=labels[1:])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_example_attack_from_python(convnet, clean, monkeypatch, mode):
    assert len((EXAMPLES / "my_attack.py").read_text().splitlines()) < 40
    monkeypatch.chdir(EXAMPLES)
    with mode():
        ours = pl.attack(convnet, clean, "my_attack:Momentum", pairs=20, steps=1)
    fgsm = pl.attack(convnet, clean, "fgsm_linf", pairs=20)
    assert ours.strength == fgsm.strength
    np.testing.assert_allclose(ours.adversarial(), fgsm.adversarial(), atol=1e-6)


def test_a_class_an_object_and_their_mistakes(convnet, clean, caplog):
    by_class = pl.attack(convnet, clean, Shift, pairs=5, strength=0.4, share="0.5")
    by_object = pl.attack(convnet, clean, Shift(convnet, 0.5), pairs=5, strength=0.4)
    assert by_class.name == "Shift"
    assert np.array_equal(by_class.adversarial(), by_object.adversarial())
    np.testing.assert_allclose(by_class.norms["linf"], 0.2, rtol=1e-5)
    for options, message in [
        ({"shares": 1}, "unknown option shares; did you mean share"),
        ({"share": "much"}, "share: Input should be a valid number"),
        ({"targeted": True}, "does not take `targeted`"),
        ({"norm": "l2"}, "has the norm 'linf'"),
        ({"strength": 8}, "8/255"),
    ]:
        with pytest.raises(InputError, match=message):
            pl.attack(convnet, clean, Shift, **{"strength": 0.1} | options)
    logging.getLogger("perturblab.vision.attacks.attacker").addHandler(caplog.handler)
    with pytest.raises(InputError, match="none of 140"):
        pl.attack(convnet, clean, Shift, strength=0.1, share=3)
    assert "exceed the strength" in caplog.text


def test_an_edited_plugin_does_not_resume_the_old_pairs(convnet, clean, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edited_attack.py").write_text(
        "import perturblab as pl, torch\nfrom edited_share import SHARE\nclass A(pl.Attack):\n"
        "    def __call__(self, x, y, strength):\n        return x + SHARE * strength * torch.randn_like(x).sign()\n"
    )
    for share in (1, 0.5):
        Path("edited_share.py").write_text(f"SHARE = {share}")
        pairs = pl.attack(convnet, clean, "edited_attack:A", pairs=2, strength=0.4, out="out")
        np.testing.assert_allclose(pairs.norms["linf"], 0.4 * share, rtol=1e-5)
        del sys.modules["edited_attack"], sys.modules["edited_share"]


def test_the_callers_random_streams_go_on(convnet, clean):
    def draws(work):
        random.seed(5), np.random.seed(5), torch.manual_seed(5)
        work()
        return random.random(), np.random.rand(), torch.rand(1).item()

    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Dropout())
    assert draws(lambda: pl.attack(convnet, clean, "pgd_linf", pairs=3)) == draws(list)
    assert draws(lambda: pl.load_classifier(network, input_size=2, mean=[0.5], std=[1])) == draws(list)


def test_importing_leaves_the_home_folder_and_the_log_alone(tmp_path):
    script = """
import logging, os, sys
logging.basicConfig(filename="log", filemode="w")
import perturblab as pl
pl.attack, pl.load_classifier
assert "art" not in sys.modules and os.listdir() == ["log"]
import perturblab.vision.attacks.toolbox
logging.warning("still open")
"""
    env = {"HOME": str(tmp_path), "PYTHONPATH": str(EXAMPLES.parents[1])}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, check=True)
    assert "still open" in (tmp_path / "log").read_text()


def test_the_form_of_the_command_line():
    attack = AttackSettings.parse("apgd, strength=4/255,targeted,max-iter=20,surrogates=[a,b],step=1/2,loss=dlr")
    assert (attack.method, attack.strength, attack.targeted, attack.surrogates) == ("apgd", 4 / 255, True, ["a", "b"])
    assert attack.options == {"max_iter": 20, "step": 0.5, "loss": "dlr"}
    family = named_attacks(["cw_l2", "standard,max_iter=2"])["transfer"]
    assert (family.eight_bit, family.raise_strength, family.options) == (True, True, {"decay": 1, "max_iter": 2})
    assert AttackSettings(method="apgd", strength="0.1 / 255").strength == 0.1 / 255
    assert not AttackSettings.parse("standard/eot,strength=2/255").raise_strength
    assert AttackSettings(method="AutoAttack", norm="linf").method == "autoattack"
    with pytest.raises(InputError, match="name one family of the suite"):
        AttackSettings.parse("standard")


def test_a_model_that_was_loaded_for_inference_can_be_attacked(convnet, photos):
    with torch.inference_mode():
        model = pl.load_classifier(convnet.network, input_size=16, mean=[0] * 3, std=[1] * 3)
        assert len(pl.attack(model, photos, "apgd", pairs=2, strength=0.1)) == 2


def test_a_model_without_a_gradient_is_named_and_open_to_square(convnet, photos):
    class Opaque(torch.nn.Sequential):
        def forward(self, images):
            return super().forward(images).detach()

    model = pl.load_classifier(Opaque(convnet.network), input_size=16, mean=[0] * 3, std=[1] * 3)
    with pytest.raises(InputError, match="gives no gradient"):
        pl.attack(model, photos, "pgd_linf", strength=0.1)
    assert len(pl.attack(model, photos, "square", pairs=2, strength=0.1, queries=50)) == 2


@pytest.mark.parametrize(
    ("method", "norm"),
    [("cw_linf_original", "linf"), ("cw_l2_original,max_iter=15,learning_rate=0.01,targeted", "l2")]
    + [(f"{name},norm=l2,queries=50", "l2") for name in ("square", "autoattack")],
)
def test_the_other_named_attacks(convnet, clean, method, norm):
    pairs = pl.attack(convnet, clean, method, pairs=3, strength=0.5 if norm == "linf" else 2)
    assert (len(pairs), pairs.norm) == (3, norm)
    assert np.all(convnet.network(torch.tensor(pairs.adversarial())).argmax(1).numpy() != pairs.labels)
