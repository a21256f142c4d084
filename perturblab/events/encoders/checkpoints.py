"""Load a checkpoint in the layout of transformers, by hub name or folder, accounting for every weight."""

import json
import pickle
import re
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import torch
from huggingface_hub import snapshot_download
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from perturblab.core.errors import InputError
from perturblab.events.encoders.network import Encoder, EncoderConfig
from perturblab.events.encoders.tokenizer import SPECIAL_TOKENS, Tokenizer
from perturblab.settings.events import SystemSettings

_VOCABULARY_FILES = ["vocab.txt", "tokenizer.json"]
_WEIGHT_FILES = ["model.safetensors", "pytorch_model.bin"]
_UNREADABLE = OSError, EOFError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError, pickle.UnpicklingError

# Our modules, and the checkpoint's modules that fill them.
_SOURCES = {
    "words": ["embeddings.word_embeddings.weight"],
    "segments": ["embeddings.token_type_embeddings.weight"],
    "positions": ["embeddings.position_embeddings.weight"],
    "norm": ["embeddings.LayerNorm"],
    "project": ["embeddings_project"],
}
_LAYER_SOURCES = {
    "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "mix": ["attention.output.dense"],
    "mix_norm": ["attention.output.LayerNorm"],
    "widen": ["intermediate.dense"],
    "narrow": ["output.dense"],
    "norm": ["output.LayerNorm"],
}
_ENCODER_WEIGHT = re.compile(r"(?:(?:bert|nezha|roformer)\.)?((?:embeddings|encoder)[._].*)")
_POSITION_TABLE = re.compile(r"position_ids|token_type_ids|position_embeddings|positions_encoding|embed_positions")


class Pretrained(NamedTuple):
    encoder: Encoder
    tokenizer: Tokenizer
    description: str


def load_pretrained(system: SystemSettings) -> Pretrained:
    """The system's encoder: the checkpoint's first layers, and from BERT's a derived NEZHA or RoFormer."""
    folder = fetch(system.checkpoint)
    try:
        fields = json.loads((folder / "config.json").read_bytes())
        config, published = EncoderConfig(**fields | {"architecture": system.encoder}), _architecture(fields)
        vocabulary, weights = _read_vocabulary(folder), _read_weights(folder)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{problem['loc'][0]}: {problem['msg']}", folder / "config.json") from None
    except _UNREADABLE as error:
        raise InputError(f"not a readable checkpoint: {_gist(error)}", system.checkpoint) from None

    if published not in ("bert", system.encoder):
        raise InputError(f"a {published} checkpoint cannot serve as encoder {system.encoder}", system.checkpoint)
    if len(vocabulary) > config.vocab_size or not set(SPECIAL_TOKENS) <= set(vocabulary):
        raise InputError("the vocabulary is not a WordPiece vocabulary of these weights", system.checkpoint)
    depth = config.num_hidden_layers
    layers = system.layers or depth
    if layers > depth:
        raise InputError(f"has {depth} layers, but layers is {layers}", system.checkpoint)

    config = config.model_copy(update={"num_hidden_layers": layers})
    beyond_cut = tuple(f"encoder.layer.{index}." for index in range(layers, depth))
    kept = {name: weight for name, weight in weights.items() if not name.startswith(beyond_cut)}
    encoder = Encoder.with_weights(config, _arrange(kept, config, system.checkpoint))

    description = folder.resolve().name if Path(system.checkpoint).is_dir() else system.checkpoint
    if layers < depth:
        description += f", first {layers} of {depth} layers"
    if published != system.encoder:
        description = f"{system.encoder} derived from {description}"
    return Pretrained(encoder, Tokenizer(vocabulary), description)


def fetch(checkpoint: str) -> Path:
    """The checkpoint's folder. The hub is asked only for what its cache lacks."""
    if Path(checkpoint).is_dir():
        return Path(checkpoint)
    for cached, weights in product((True, False), _WEIGHT_FILES):
        try:
            wanted = ["config.json", *_VOCABULARY_FILES, weights]
            folder = Path(snapshot_download(checkpoint, allow_patterns=wanted, local_files_only=cached))
        except Exception as error:  # the hub's client raises those of its HTTP library too
            reason = _gist(error)
            if cached:
                continue
            break
        if (folder / weights).is_file() and any((folder / name).is_file() for name in _VOCABULARY_FILES):
            return folder
        reason = "it lacks weights or a vocabulary"
    raise InputError(f"checkpoint {checkpoint!r} is no folder, and the model hub did not serve it: {reason}")


def _gist(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _architecture(fields: dict[str, Any]) -> str:
    # NEZHA's first releases call themselves BERT.
    return "nezha" if fields.get("use_relative_position") else fields.get("model_type", "bert")


def _read_vocabulary(folder: Path) -> list[str]:
    lines, nested = (folder / name for name in _VOCABULARY_FILES)
    if lines.exists() or not nested.exists():
        return lines.read_text("utf-8-sig").removesuffix("\n").split("\n")
    ids = json.loads(nested.read_bytes())["model"]["vocab"]
    tokens = {index: token for token, index in ids.items()}
    return [tokens.get(index, "") for index in range(max(tokens) + 1)]


def _read_weights(folder: Path) -> dict[str, Tensor]:
    """The encoder's weights, without the pooler and the heads of other tasks."""
    safe, legacy = (folder / name for name in _WEIGHT_FILES)
    stored = torch.load(legacy, "cpu", weights_only=True) if legacy.exists() and not safe.exists() else load_file(safe)
    return {
        match[1].replace(".gamma", ".weight").replace(".beta", ".bias"): weight
        for name, weight in stored.items()
        if (match := _ENCODER_WEIGHT.fullmatch(name))
    }


def _arrange(weights: dict[str, Tensor], config: EncoderConfig, checkpoint: str) -> dict[str, Tensor]:
    with torch.device("meta"):
        wanted = Encoder(config).state_dict()
    arranged = {}
    for name, slot in wanted.items():
        sources = source_names(name)
        shape = (len(slot) // len(sources), *slot.shape[1:])
        for source in sources:
            if source not in weights:
                raise InputError(f"the checkpoint lacks the weight {source}", checkpoint)
            if weights[source].shape != shape:
                raise InputError(
                    f"{source} is {tuple(weights[source].shape)}, but config.json gives {shape}", checkpoint
                )
        arranged[name] = torch.cat([weights.pop(source) for source in sources])
    if unused := [name for name in weights if not _POSITION_TABLE.search(name)]:
        raise InputError(f"{len(unused)} weights would be left unloaded, such as {unused[0]}", checkpoint)
    return arranged


def source_names(name: str) -> list[str]:
    """The weights of a checkpoint that, joined, make one of ours."""
    match name.split("."):
        case ["layers", index, module, kind]:
            return [f"encoder.layer.{index}.{source}.{kind}" for source in _LAYER_SOURCES[module]]
        case [module, kind]:
            return [f"{source}.{kind}" for source in _SOURCES[module]]
    return _SOURCES[name]
