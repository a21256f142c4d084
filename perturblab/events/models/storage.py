"""A model folder, which needs nothing outside it: extractor.json describes the model beside its weights."""

import json
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, PositiveInt
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from perturblab.core.errors import InputError
from perturblab.core.versions import check_version
from perturblab.events.encoders.base import Checkpoint
from perturblab.events.encoders.tokenizer import FastTokenizer, Tokenizer, WordPieces
from perturblab.events.models.model import EventModel, ModelConfig
from perturblab.settings.events import ENCODERS, Plugins, named_class

VERSION = 2
MANIFEST, WEIGHTS, TOKENIZER, SEEN = "extractor.json", "model.safetensors", "tokenizer.json", "seen.safetensors"


class _Manifest(BaseModel):
    version: int
    model: ModelConfig
    checkpoint: dict[str, Any]
    layers: PositiveInt | None
    special_ids: tuple[int, int]
    vocabulary: list[str] | None
    """None where tokenizer.json holds it."""


def check_replaceable(folder: Path) -> None:
    """Refuse a destination that holds anything but an earlier model."""
    if folder.is_file() or (folder.exists() and not (folder / MANIFEST).is_file() and any(folder.iterdir())):
        raise InputError("exists and is not a model folder; choose another place", folder)
    ours = {MANIFEST, WEIGHTS, TOKENIZER, SEEN, ".DS_Store"}
    if others := sorted(path.name for path in folder.glob("*") if path.name not in ours):
        raise InputError(f"holds {others[0]} beside a model, which would be lost; move it, or choose a place", folder)


def write_model(folder: Path, model: EventModel) -> None:
    folder.mkdir()
    tokenizer, checkpoint = model.tokenizer, model.encoder.checkpoint
    if isinstance(tokenizer, FastTokenizer):
        (folder / TOKENIZER).write_text(tokenizer.definition, encoding="utf-8")
    manifest = _Manifest(
        version=VERSION,
        model=model.config,
        checkpoint=checkpoint.config,
        layers=checkpoint.layers,
        special_ids=(tokenizer.first, tokenizer.last),
        vocabulary=tokenizer.vocabulary if isinstance(tokenizer, WordPieces) else None,
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    # Copies, because safetensors refuses tied weights.
    weights = {name: weight.to("cpu", copy=True).contiguous() for name, weight in model.state_dict().items()}
    save_file(weights, folder / WEIGHTS)


def read_model(folder: Path, plugins: Plugins = ()) -> EventModel:
    """Of heads and encoders that are not built in, only `plugins` are run."""
    if not (folder / MANIFEST).is_file():
        raise InputError(f"not a model folder: it has no {MANIFEST}", folder)
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        manifest = _Manifest(
            **_from_first(fields) if check_version(fields["version"], VERSION, folder) == 1 else fields
        )
        checkpoint = Checkpoint(manifest.checkpoint, _read_tokenizer(folder, manifest), manifest.layers)
        kind = named_class(ENCODERS, manifest.model.encoder, plugins)
        with torch.random.fork_rng(devices=[]):  # new modules draw their first weights
            encoder = ENCODERS.build(kind, checkpoint, **manifest.model.encoder_options)
            model = EventModel(encoder, manifest.model, plugins)
        model.load_state_dict(load_file(folder / WEIGHTS), assign=True)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(f"the model is damaged: {' '.join(str(error).split())[:200]}", folder) from None
    return model.eval()


def _read_tokenizer(folder: Path, manifest: _Manifest) -> Tokenizer:
    if manifest.vocabulary is None:
        return FastTokenizer((folder / TOKENIZER).read_text("utf-8"), *manifest.special_ids)
    return WordPieces(manifest.vocabulary)


def _from_first(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew only our own network, and its CRF head paid no heed to the threshold."""
    architecture = fields["encoder"]["architecture"]
    model = fields["model"] | {"encoder": architecture} | ({"threshold": 0} if fields["model"]["head"] == "crf" else {})
    checkpoint = fields["encoder"] | {"model_type": architecture}
    return fields | {"model": model, "checkpoint": checkpoint, "layers": None, "special_ids": (0, 0)}
