"""Seeded checkpoints and a toy language that train in seconds."""

import json
import random

import numpy as np
import torch
from safetensors.torch import save_file

from perturblab.events.data.records import Argument, Event, Record
from perturblab.settings.events import TrainingSettings

SCHEMA = {"演习": ("国家", "部队", "地点"), "访问": ("国家", "地点")}
COUNTRIES, FORCES, PLACES = ["岚国", "卡国", "苍国", "维国"], ["海军", "空军"], ["银湾", "北港", "东岛"]
VOCABULARY = [
    *["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"],
    *sorted(set("".join([*COUNTRIES, *FORCES, *PLACES, *SCHEMA]) + "在，。今天晴气非常好")),
    *"abcdefghijklmnopqrstuvwxyz0123456789-",
    *[f"##{letter}" for letter in "abcdefghijklmnopqrstuvwxyz0123456789"],
]
QUICK = TrainingSettings(
    epochs=6, batch_size=8, max_tokens=64, learning_rate=5e-3, head_learning_rate=5e-3, evaluations=2
)


def write_checkpoint(folder, model_type="bert", prefix="", vocabulary=VOCABULARY, spread=0.2, **changes):
    """Write a checkpoint in the layout of transformers, and return its weights."""
    config = {
        "model_type": model_type,
        "vocab_size": len(vocabulary),
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "max_position_embeddings": 96,
    } | changes
    size, wide = config["hidden_size"], config["intermediate_size"]
    shapes = {"embeddings.word_embeddings": (len(vocabulary), size), "embeddings.token_type_embeddings": (2, size)}
    if model_type == "bert":
        shapes["embeddings.position_embeddings"] = (config["max_position_embeddings"], size)
    shapes["embeddings.LayerNorm"] = (size,)
    for index in range(config["num_hidden_layers"]):
        layer = {f"attention.{name}": (size, size) for name in ("self.query", "self.key", "self.value", "output.dense")}
        layer |= {"intermediate.dense": (wide, size), "output.dense": (size, wide)}
        layer |= {"attention.output.LayerNorm": (size,), "output.LayerNorm": (size,)}
        shapes |= {f"encoder.layer.{index}.{name}": shape for name, shape in layer.items()}
    generator, weights = np.random.RandomState(0), {}
    for name, shape in shapes.items():
        weights[f"{prefix}{name}.weight"] = generator.normal(len(shape) == 1, spread, shape)
        if not name.endswith("_embeddings"):
            weights[f"{prefix}{name}.bias"] = generator.normal(0, spread, shape[0])
    weights = {name: torch.tensor(weight, dtype=torch.float32) for name, weight in weights.items()}
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.txt").write_text("\n".join(vocabulary) + "\n", encoding="utf-8")
    return weights


def sample_inputs():
    """Two rows, one padded, and longer than NEZHA's reach of 64."""
    ids = torch.tensor(np.random.RandomState(1).randint(1, len(VOCABULARY), (2, 80)))
    return ids, torch.arange(80) < torch.tensor([[80], [33]])


def toy_record(name, clauses):
    """Clauses are (type, country, force, place). In an exercise the country lies inside the force."""
    text, events = "", []
    for kind, country, force, place in clauses:
        subject = country + force if kind == "演习" else country
        arguments = [Argument("国家", country, len(text)), Argument("地点", place, len(text) + len(subject) + 1)]
        if kind == "演习":
            arguments.insert(1, Argument("部队", subject, len(text)))
        text += f"{subject}在{place}{kind}，"
        events.append(Event(kind, kind, len(text) - 3, tuple(arguments)))
    return Record(name, text + "今天晴。", tuple(events))


def toy_records(count, seed=0):
    choose = random.Random(seed).choice
    parts = list(SCHEMA), COUNTRIES, FORCES, PLACES
    clauses = ([tuple(map(choose, parts)) for _ in range(choose([0, 1, 2, 2, 3]))] for _ in range(count))
    return [toy_record(f"{seed}-{index}", of_record) for index, of_record in enumerate(clauses)]
