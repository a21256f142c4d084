import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn

from perturblab.core.errors import InputError
from perturblab.settings.vision import ModelSpec
from perturblab.vision.attacks.carlini import CarliniL2
from perturblab.vision.models.load import load_classifier

CODE = "from torch import nn\ndef build(outputs):\n    return nn.Sequential(nn.Flatten(), nn.Linear(48, outputs))\n"
CARD = """source: net:build
arguments: {outputs: 2}
weights: weights.pt
classes: classes.txt
input_size: 4
mean: [0.5, 0.5, 0.5]
std: [0.5, 0.5, 0.5]
"""


@pytest.fixture
def own(tmp_path):
    folder = tmp_path / "我的 model"
    folder.mkdir()
    (folder / "net.py").write_text(CODE)
    (folder / "model.yaml").write_text(CARD)
    (folder / "classes.txt").write_bytes("\ufeff猫\r\n\r\ndog\r\n".encode())
    state = {"module.1.weight": torch.ones(2, 48), "module.1.bias": torch.tensor([0.0, 1.0])}
    torch.save({"epoch": 3, "state_dict": state}, folder / "weights.pt")
    return folder


def test_own_model_from_a_training_checkpoint(own):
    classifier = load_classifier(str(own / "model.yaml"))
    assert classifier(torch.ones(1, 3, 4, 4)).tolist() == [[48, 49]]
    assert classifier.classes == [("猫",), ("dog",)]
    assert classifier.description == "net:build with weights.pt"
    assert not (own / "__pycache__").exists()


def test_changed_code_is_loaded_and_changes_the_fingerprint(own):
    before = load_classifier(str(own / "model.yaml"))
    (own / "net.py").write_text(CODE.replace("outputs))", "outputs), nn.Hardtanh(-2, 2))"))
    after = load_classifier(str(own / "model.yaml"))
    assert after(torch.ones(1, 3, 4, 4)).tolist() == [[2, 2]]
    assert after.fingerprint != before.fingerprint


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("net:build", "nets:build", "No module named 'nets'"),
        ("outputs: 2", "outputs: 3", "weights do not fit"),
        ("weights.pt", "absent.pt", "absent.pt: no such file"),
        ("weights.pt", "net.py", "not a file of plain tensors"),
        ("classes.txt", "[a, b, c]", "2 outputs, but 3 classes"),
        ("input_size: 4", "input_sise: 4", "input_sise"),
        ("input_size: 4", "", "needs weights, input_size, mean and std"),
        ("mean: [0.5", "mean: [124", "divide them by 255"),
        ("mean: [", "mean: [[", "invalid YAML"),
    ],
)
def test_mistakes_in_an_own_model_are_named(own, old, new, message):
    (own / "model.yaml").write_text(CARD.replace(old, new))
    with pytest.raises(InputError, match=message):
        load_classifier(str(own / "model.yaml"))


def test_a_pickled_model_is_not_unpickled(own):
    torch.save(nn.Linear(1, 1), own / "weights.pt")
    with pytest.raises(InputError, match="state_dict"):
        load_classifier(str(own / "model.yaml"))


@pytest.mark.parametrize(("name", "hint"), [("resnet5o", "resnet50"), ("resnet50.tv_in2k", "tv_in1k"), ("", "source")])
def test_unknown_names_get_suggestions(name, hint):
    with pytest.raises(InputError, match=hint):
        load_classifier(name)


def test_a_failed_download_is_one_message(monkeypatch):
    def refuse(*_arguments, **_options):
        raise ConnectionError("no route\nmore detail")

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    with pytest.raises(InputError, match=r"did not serve 'timm/resnet18\.a1_in1k': no route$"):
        load_classifier("resnet18")


def test_a_fine_tuned_torchvision_model(tmp_path):
    network = torchvision.models.squeezenet1_1(num_classes=2).eval()
    torch.save(network.state_dict(), tmp_path / "w.pth")
    classifier = load_classifier(ModelSpec(source="squeezenet1_1", files=tmp_path, weights="w.pth", classes=["a", "b"]))
    photo = torchvision.transforms.functional.to_pil_image(torch.rand(3, 240, 300))
    expected = network(torchvision.models.SqueezeNet1_1_Weights.DEFAULT.transforms()(photo)[None])
    torch.testing.assert_close(classifier.logits(classifier.preprocessing(photo)[None]), expected)


@pytest.mark.parametrize(
    ("name", "layer", "shape"),
    [
        ("resnet101.tv_in1k", "layer2", (512, 28, 28)),
        ("legacy_xception.tf_in1k", "block3.rep.3", (728, 37, 37)),
        ("mobilenetv1_100.ra4_e3600_r224_in1k", "blocks.2", (256, 28, 28)),
    ],
)
def test_the_papers_architectures_with_random_weights(tmp_path, name, layer, shape):
    torch.manual_seed(0)
    network = timm.create_model(name)
    for norm in (module for module in network.modules() if isinstance(module, nn.BatchNorm2d)):
        norm.momentum = 1.0
        nn.init.uniform_(norm.weight, 0.2, 0.4)
    with torch.no_grad():
        network(torch.randn(2, 3, 64, 64))
    save_file(network.state_dict(), tmp_path / "model.safetensors")
    classifier = load_classifier(ModelSpec(source=name, files=tmp_path, weights="model.safetensors", input_size=48))
    assert classifier.tap(torch.rand(1, *network.pretrained_cfg["input_size"]), layer)[1].shape[1:] == shape
    assert classifier.folded is not classifier.network
    assert classifier.classes[1][::2] == ("n01443537", "goldfish")
    logits = classifier(image := torch.rand(1, 3, 48, 48))
    adversarial = CarliniL2(classifier, refine_iter=1)(image, logits.argmax(1))
    assert classifier.logits(adversarial).argmax() != logits.argmax()
