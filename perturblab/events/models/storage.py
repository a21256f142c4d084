"""A model folder: extractor.json describes the model, and model.safetensors holds its weights."""

import json
from pathlib import Path

import torch
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from perturblab.core.errors import InputError
from perturblab.events.encoders.network import Encoder, EncoderConfig
from perturblab.events.encoders.tokenizer import Tokenizer
from perturblab.events.models.model import EventModel, ModelConfig

VERSION = 1
MANIFEST, WEIGHTS = "extractor.json", "model.safetensors"


class _Manifest(BaseModel):
    version: int
    model: ModelConfig
    encoder: EncoderConfig
    vocabulary: list[str]


def check_replaceable(folder: Path) -> None:
    """Refuse a destination that holds anything but an earlier model."""
    if folder.exists() and not (folder / MANIFEST).is_file() and (folder.is_file() or any(folder.iterdir())):
        raise InputError("exists and is not a model folder; choose another place", folder)


def write_model(folder: Path, model: EventModel) -> None:
    folder.mkdir()
    manifest = _Manifest(
        version=VERSION, model=model.config, encoder=model.encoder.config, vocabulary=model.tokenizer.vocabulary
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    save_file({name: weight.cpu() for name, weight in model.state_dict().items()}, folder / WEIGHTS)


def read_model(folder: Path) -> EventModel:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"not a model folder: it has no {MANIFEST}", folder)
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields["version"] > VERSION:
            raise InputError(
                f"the model has format {fields['version']}, newer than {VERSION}; upgrade perturblab", folder
            )
        manifest, weights = _Manifest(**fields), load_file(folder / WEIGHTS)
        encoder = Encoder.with_weights(manifest.encoder, _under("encoder.", weights))
        model = EventModel(encoder, Tokenizer(manifest.vocabulary), manifest.model)
        model.head.load_state_dict(_under("head.", weights))
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(f"the model is damaged: {' '.join(str(error).split())[:200]}", folder) from None
    return model.eval()


def _under(prefix: str, weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): weight for name, weight in weights.items() if name.startswith(prefix)}
