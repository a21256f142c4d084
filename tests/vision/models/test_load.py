import copy
import sys
from types import ModuleType

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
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


@pytest.mark.parametrize("line", ["from parts.limit import LIMIT", "LIMIT = __import__('parts.limit').limit.LIMIT"])
def test_the_fingerprint_covers_every_local_module(own, line, monkeypatch):
    monkeypatch.setitem(sys.modules, "parts", callers := ModuleType("parts"))
    (own / "net.py").write_text(f"{line}\n" + CODE.replace("outputs))", "outputs), nn.Hardtanh(-LIMIT, LIMIT))"))
    (own / "parts").mkdir()
    models = []
    for limit in (2, 3):
        (own / "parts" / "limit.py").write_text(f"LIMIT = {limit}")
        models.append(load_classifier(own / "model.yaml"))
        assert models[-1](torch.ones(1, 3, 4, 4)).max() == limit
    assert not models[1].matches(models[0].fingerprint)
    (own / "unrelated.py").write_text("x = 1")
    assert load_classifier(own / "model.yaml").matches(models[1].fingerprint)
    assert sys.modules["parts"] is callers


def test_the_fingerprint_covers_the_arguments_of_a_published_model(tmp_path):
    save_file(timm.create_model("test_resnet", num_classes=2).state_dict(), tmp_path / "w.safetensors")
    spec = {"source": "test_resnet", "files": tmp_path, "weights": "w.safetensors", "classes": ["a", "b"]}
    plain, changed = (load_classifier(ModelSpec(**spec, arguments=given)) for given in ({}, {"act_layer": "gelu"}))
    assert not changed.matches(plain.fingerprint)


def test_a_class_list_in_gbk(own):
    (own / "classes.txt").write_bytes("海豹\n狐狸\n".encode("gbk"))
    assert load_classifier(own / "model.yaml").class_names == ["海豹", "狐狸"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_a_network_in_memory_is_left_as_it_was(device):
    layers = [nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()]
    network = nn.Sequential(*layers, nn.utils.weight_norm(nn.Linear(16, 3))).to(device, torch.float64)
    before = copy.deepcopy(network.state_dict())
    options = {"input_size": 4, "mean": (0.5, 0.5, 0.5), "std": np.ones(3), "classes": ["a", "b", "c"]}
    model = load_classifier(nn.DataParallel(network), **options)
    logits = model(images := torch.rand(2, 3, 4, 4, device=device))
    assert all(layer.training for layer in network.modules())
    assert all(weight.requires_grad and weight.is_contiguous() for weight in network.parameters())
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    torch.testing.assert_close(logits, network.eval()(images.double() - 0.5).float())

    assert load_classifier(network, **options).matches(model.fingerprint)
    network[2] = nn.GELU()
    assert not load_classifier(network, **options).matches(model.fingerprint)
    network[0].weight.data.zero_()  # training goes on
    assert torch.equal(model(images), logits)
    with pytest.raises(InputError, match="needs input_size, mean and std"):
        load_classifier(network)


@pytest.mark.parametrize(
    "spec",
    [
        {"source": "convnextv2_atto.fcmae"},
        {"source": "vit_base_patch32_clip_224.openai"},
        {"source": "resnet18.a1_in1k", "arguments": {"num_classes": 10}},
    ],
)
def test_weights_without_a_head_are_refused(spec):
    with pytest.raises(InputError, match="no trained classifier head"):
        load_classifier(ModelSpec(**spec))


def test_a_timm_network_in_memory_brings_its_preprocessing_and_needs_a_head():
    assert load_classifier(timm.create_model("test_resnet", num_classes=3)).input_shape == (3, 160, 160)
    with pytest.raises(InputError, match="no trained classifier head"):
        load_classifier(timm.create_model("test_resnet", num_classes=0))


@pytest.mark.parametrize(
    ("processor", "options"),
    [
        ("ViTImageProcessor", {"size": {"height": 32, "width": 32}}),
        ("ConvNextImageProcessor", {"size": {"shortest_edge": 32}, "crop_pct": 0.875}),
        ("BitImageProcessor", {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}}),
    ],
)
def test_a_hugging_face_classifier_agrees_with_transformers(tmp_path, monkeypatch, processor, options):
    import transformers

    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.ViTConfig(**shape, image_size=32, patch_size=8, id2label={0: "seal", 1: "fox, vixen"})
    network, processor = (
        transformers.ViTForImageClassification(config).eval(),
        getattr(transformers, processor)(**options),
    )
    network.save_pretrained(tmp_path), processor.save_pretrained(tmp_path)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: tmp_path)
    model = load_classifier("someone/tiny")
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)).resize((80, 60))
    expected, pixels = (
        processor(photo, return_tensors="pt").pixel_values,
        model.pixels(model.preprocessing(photo)[None]),
    )
    torch.testing.assert_close(model.normalise(pixels), expected, atol=0.04, rtol=0)
    torch.testing.assert_close(model(pixels), network(expected).logits, atol=1e-3, rtol=0)
    assert model.classes[1] == ("fox, vixen", "fox", "vixen")

    network.vit.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no trained classifier head"):
        load_classifier("someone/tiny")


def test_which_hub_files_a_name_stands_for(tmp_path):
    def repositories(source, **fields):
        return [repository for repository, _ in ModelSpec(source=source, **fields).hub_files]

    assert repositories("resnet18") == repositories("timm/resnet18.a1_in1k") == ["timm/resnet18.a1_in1k"]
    assert repositories("google/vit-base-patch16-224") == ["google/vit-base-patch16-224"]
    assert repositories("hf-hub:someone/net") == ["someone/net"]
    assert not repositories("resnet18", weights="w.pt", files=tmp_path)
    assert not any(map(repositories, ["mobilenet_v2", "resnet50.IMAGENET1K_V1", "legacy_xception.tf_in1k"]))


def test_a_timm_model_in_a_hub_repository_of_its_own(tmp_path, monkeypatch):
    network = timm.create_model("test_resnet", num_classes=2).eval()
    timm.models.save_for_hf(network, tmp_path, {"label_names": ["seal", "fox"]}, safe_serialization=True)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: tmp_path)
    model, images = load_classifier("hf-hub:someone/net"), torch.rand(1, 3, 160, 160)
    torch.testing.assert_close(model(images), network(model.normalise(images)), atol=1e-4, rtol=0)
    assert model.class_names == ["seal", "fox"]
