"""Read a checkpoint in the layout of transformers, by hub name or folder, and build a system's encoder on it."""

import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub.errors import StrictDataclassError
from pydantic import ValidationError
from safetensors import SafetensorError

from perturblab.core import hub
from perturblab.core.errors import InputError, explain
from perturblab.events.encoders.automodel import auto_config, quiet_transformers
from perturblab.events.encoders.base import Checkpoint, Encoder
from perturblab.events.encoders.tokenizer import FastTokenizer, Tokenizer, WordPieces
from perturblab.settings.events import BERT, CHECKPOINT_FILES, ENCODERS, Plugins, SystemSettings, named_class

ADAPTED = "perturblab_weights"
"""The field of an adapted checkpoint's config.json that says what its weights are."""

_OUR_NETWORKS = ("bert", "nezha", "roformer")
_UNREADABLE = (
    *(OSError, EOFError, ValueError, KeyError, TypeError, RuntimeError),
    *(SafetensorError, pickle.UnpicklingError, StrictDataclassError),
)


class Pretrained(NamedTuple):
    encoder: Encoder
    name: str
    """The encoder's, with `auto` settled."""
    description: str


def load_pretrained(system: SystemSettings, plugins: Plugins = (), attention_dropout: bool = True) -> Pretrained:
    """The system's encoder: the checkpoint's first layers, and from BERT's a derived NEZHA or RoFormer."""
    folder = fetch(system.source)
    with _readable(system.source):
        config = _read_config(folder) | ({} if attention_dropout else {"attention_probs_dropout_prob": 0.0})
        tokenizer = _read_tokenizer(folder, config)
        name = _choose_encoder(system, _architecture(config), tokenizer)
        if len(tokenizer) > config.get("vocab_size", len(tokenizer)):
            raise InputError("the vocabulary is larger than that of these weights", system.source)
        checkpoint = Checkpoint(config, tokenizer, system.layers, folder)
        kind = named_class(ENCODERS, name, [*plugins, name])
        encoder = ENCODERS.build(kind, checkpoint, **system.encoder_options)

    origin = folder.resolve().name if Path(system.source).is_dir() else system.source
    description = str(config.get(ADAPTED, origin))
    depth = config.get("num_hidden_layers")
    if system.layers not in (None, depth):
        description += f", first {system.layers}{f' of {depth}' if depth else ''} layers"
    if name in _OUR_NETWORKS and name != _architecture(config):
        description = f"{name} derived from {description}"
    elif name not in ENCODERS.builtins:
        description = f"{name} on {description}"
    return Pretrained(encoder, name, description)


def is_derived(system: SystemSettings) -> bool:
    """Whether the system makes a NEZHA or a RoFormer of a BERT."""
    with _readable(system.source):
        return system.encoder in ("nezha", "roformer") and _architecture(_read_config(fetch(system.source))) == "bert"


def fetch(checkpoint: str) -> Path:
    if Path(checkpoint).is_dir():
        return Path(checkpoint)
    try:
        return hub.fetch(checkpoint, CHECKPOINT_FILES)
    except InputError as error:
        advice = "" if checkpoint == BERT else f"; name another checkpoint, such as {BERT}"
        raise InputError(f"checkpoint {checkpoint!r} is no folder, and {error}{advice}") from None


@contextmanager
def _readable(checkpoint: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise InputError(f"config.json: {explain(error)}", checkpoint) from None
    except _UNREADABLE as error:
        gist = str(error).strip().partition("\n")[0]
        raise InputError(f"not a readable checkpoint: {gist}", checkpoint) from None


def _read_config(folder: Path) -> dict[str, Any]:
    return {**json.loads((folder / "config.json").read_bytes())}


def _architecture(config: dict[str, Any]) -> str:
    # NEZHA's first releases call themselves BERT.
    return "nezha" if config.get("use_relative_position") else config.get("model_type", "bert")


def _choose_encoder(system: SystemSettings, published: str, tokenizer: Tokenizer) -> str:
    """`bert` takes in BERT's relatives, such as RoBERTa, so that a system may change just its checkpoint."""
    if system.encoder in ("auto", "bert") and published not in ("nezha", "roformer"):
        return "bert" if published == "bert" and isinstance(tokenizer, WordPieces) else "transformers"
    if system.encoder in _OUR_NETWORKS and published not in ("bert", system.encoder):
        raise InputError(f"a {published} checkpoint cannot serve as encoder {system.encoder}", system.source)
    return published if system.encoder == "auto" else system.encoder


def _read_tokenizer(folder: Path, config: dict[str, Any]) -> Tokenizer:
    lines, nested = folder / "vocab.txt", folder / "tokenizer.json"
    if _architecture(config) in _OUR_NETWORKS:
        if lines.exists() or not nested.exists():
            return WordPieces(lines.read_text("utf-8-sig").removesuffix("\n").split("\n"))
        if (model := json.loads(nested.read_bytes())["model"]).get("type", "WordPiece") == "WordPiece":
            tokens = {index: token for token, index in model["vocab"].items()}
            return WordPieces([tokens.get(index, "") for index in range(max(tokens) + 1)])

    from transformers import AutoTokenizer

    with quiet_transformers():
        options: dict[str, Any] = {"config": auto_config(config), "trust_remote_code": False, "local_files_only": True}
        published = AutoTokenizer.from_pretrained(folder, **options)
    if not hasattr(published, "backend_tokenizer"):
        raise InputError("the checkpoint has no fast tokenizer, and no other gives offsets", folder)
    if len(published) <= len(published.all_special_ids):
        raise InputError("the checkpoint lacks its tokenizer's files, such as tokenizer.json", folder)
    first = next((one for one in (published.cls_token_id, published.bos_token_id) if one is not None), None)
    last = next((one for one in (published.sep_token_id, published.eos_token_id) if one is not None), None)
    if first is None or last is None:
        raise InputError("the tokenizer has no tokens for the start and the end of a text", folder)
    return FastTokenizer(published.backend_tokenizer.to_str(), first, last)
