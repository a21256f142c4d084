"""Models and photos for a machine without downloads. Random weights have a network's speed, and nothing else of it."""

from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from transformers import BertConfig, BertModel

from perturblab.core.console import run_script
from perturblab.core.files import write_json
from perturblab.events.data.formats import read_labelled

ARTICLES = Path(__file__).parents[1] / "data/demo/articles.jsonl"


def main(out: Path, layers: int = 12, classifier: str = "resnet50", photos: int = 200) -> None:
    """Write OUT/bert, OUT/classifier.yaml and OUT/photos."""
    torch.manual_seed(0)
    characters = sorted({character for one in read_labelled(ARTICLES) for character in one.text if character.strip()})
    BertModel(BertConfig.from_dict({"vocab_size": 21128, "num_hidden_layers": layers})).save_pretrained(out / "bert")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *characters]
    (out / "bert/vocab.txt").write_text("\n".join(words), encoding="utf-8")

    coarse = np.random.default_rng(0).integers(256, size=(photos, 14, 14, 3), dtype=np.uint8)
    pictures = [Image.fromarray(one).resize((224, 224)) for one in coarse]
    (out / "photos").mkdir()
    for number, picture in enumerate(pictures):
        picture.save(out / f"photos/{number}.png")

    network = timm.create_model(classifier, zero_init_last=False)
    # Without statistics of its own, a deep random network's activations overflow.
    torch.optim.swa_utils.update_bn([torch.randn(4, 3, 224, 224)], network)
    save_file(network.state_dict(), out / "classifier.safetensors")
    write_json(out / "classifier.yaml", {"source": classifier, "files": ".", "weights": "classifier.safetensors"})


if __name__ == "__main__":
    run_script(main)
