"""Carry weights between the layout of transformers and our network's, accounting for every one."""

import re
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from perturblab.core.errors import InputError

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


def read_weights(folder: Path, slots: dict[str, Tensor], cut_layers: range) -> dict[str, Tensor]:
    """A weight for each slot, in its shape. None may be left over but those of the cut layers."""
    beyond_cut = tuple(f"encoder.layer.{index}." for index in cut_layers)
    weights = {name: weight for name, weight in _encoder_weights(folder).items() if not name.startswith(beyond_cut)}
    arranged = {}
    for name, slot in slots.items():
        sources = _source_names(name)
        shape = (len(slot) // len(sources), *slot.shape[1:])
        for source in sources:
            if source not in weights:
                raise InputError(f"the checkpoint lacks the weight {source}", folder)
            if weights[source].shape != shape:
                raise InputError(f"{source} is {tuple(weights[source].shape)}, but config.json gives {shape}", folder)
        arranged[name] = torch.cat([weights.pop(source) for source in sources]).float()
    if unused := [name for name in weights if not _POSITION_TABLE.search(name)]:
        raise InputError(f"{len(unused)} weights would be left unloaded, such as {unused[0]}", folder)
    return arranged


def as_transformers(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Our network's weights under the names that a checkpoint gives them."""
    named: dict[str, Tensor] = {}
    for name, weight in weights.items():
        sources = _source_names(name)
        named.update(zip(sources, (part.to("cpu", copy=True) for part in weight.chunk(len(sources))), strict=True))
    return named


def _encoder_weights(folder: Path) -> dict[str, Tensor]:
    """Without the pooler and the heads of other tasks."""
    safe, legacy = folder / "model.safetensors", folder / "pytorch_model.bin"
    stored = torch.load(legacy, "cpu", weights_only=True) if legacy.exists() and not safe.exists() else load_file(safe)
    return {
        match[1].replace(".gamma", ".weight").replace(".beta", ".bias"): weight
        for name, weight in stored.items()
        if (match := _ENCODER_WEIGHT.fullmatch(name))
    }


def _source_names(name: str) -> list[str]:
    """The weights of a checkpoint that, joined, make one of ours."""
    match name.split("."):
        case ["layers", index, module, kind]:
            return [f"encoder.layer.{index}.{source}.{kind}" for source in _LAYER_SOURCES[module]]
        case [module, kind]:
            return [f"{source}.{kind}" for source in _SOURCES[module]]
    return _SOURCES[name]
