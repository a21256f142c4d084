"""Teach a NEZHA or RoFormer that was derived from BERT to give BERT's output at every layer, on unlabelled text."""

import json
import logging
import shutil
from collections.abc import Iterable, Iterator
from itertools import chain, cycle, islice
from pathlib import Path

import torch
from filelock import FileLock
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

from perturblab.core.console import progress
from perturblab.core.errors import InputError
from perturblab.core.files import atomic_path
from perturblab.core.fingerprints import code_digest, file_digest, fingerprint
from perturblab.core.runtime import choose_device, has_bfloat16
from perturblab.events.encoders import network
from perturblab.events.encoders.checkpoints import ADAPTED, fetch, is_derived, load_pretrained
from perturblab.events.encoders.tokenizer import Tokenizer, WordPieces
from perturblab.events.encoders.weights import as_transformers
from perturblab.settings.events import AdaptSettings, SystemSettings

logger = logging.getLogger(__name__)

_STEP_TOKENS = 512
_ROWS = (1, 2, 1, 4, 1, 8)
"""A step's tokens are cut into this many rows, in turn, so that both sentences and articles are met."""
_WARMUP = 0.05


def adapt(system: SystemSettings, texts: Iterable[str], folder: Path, cache: Path | None, device: str = "auto") -> None:
    """Write the system's encoder to `folder` as a checkpoint. Systems that are alike share it through `cache`."""
    settings = system.adapt or AdaptSettings()
    if not is_derived(system):
        raise InputError(f"adapt is for a nezha or roformer derived from BERT, which {system.source} does not give")
    student, _, description = load_pretrained(system)
    teacher = load_pretrained(system.model_copy(update={"encoder": "bert"})).encoder
    tokenizer = student.checkpoint.tokenizer
    if not (isinstance(teacher, network.Bert) and isinstance(tokenizer, WordPieces)):
        raise InputError("adapt needs a BERT with a WordPiece vocabulary", system.source)
    assert isinstance(student, network.Transformer)
    ids = list(islice(chain.from_iterable(tokenizer(text).ids for text in texts), settings.steps * _STEP_TOKENS))
    if not ids:
        raise InputError("there is no text to adapt the encoder on")

    def write(target: Path) -> None:
        _imitate(student.to(choose_device(device)), teacher.to(choose_device(device)), ids, settings)
        config = student.checkpoint.config | {"model_type": system.encoder, "num_hidden_layers": len(student.layers)}
        config |= {"embedding_size": student.size, ADAPTED: f"{description}, adapted for {settings.steps} steps"}
        with atomic_path(target) as draft:
            draft.mkdir()
            (draft / "config.json").write_text(json.dumps(config), encoding="utf-8")
            (draft / "vocab.txt").write_text("\n".join(tokenizer.vocabulary) + "\n", encoding="utf-8")
            save_file(as_transformers(student.state_dict()), draft / "model.safetensors")

    if cache is None:
        write(folder)
        return
    files = [file_digest(path) for path in sorted(fetch(system.source).iterdir()) if path.is_file()]
    inputs = files, description, settings.model_dump(), ids, choose_device(device).type, torch.__version__
    shared = cache / fingerprint(*inputs, code_digest(Path(__file__)))
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{shared}.lock"):
        if not shared.exists():
            write(shared)
    with atomic_path(folder) as draft:
        shutil.copytree(shared, draft)


def _imitate(student: network.Transformer, teacher: network.Bert, ids: list[int], settings: AdaptSettings) -> None:
    """Least squares without dropout. The word embeddings stay, since the text holds few of the words."""
    device = teacher.words.device
    student.eval().words.requires_grad_(False)
    teacher.eval().requires_grad_(False)
    optimizer = torch.optim.AdamW([one for one in student.parameters() if one.requires_grad], fused=True)
    batches = _batches(ids, student.checkpoint.tokenizer, teacher.max_tokens or _STEP_TOKENS)
    for step, batch in enumerate(progress(islice(batches, settings.steps), "adapting", settings.steps)):
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            pairs = zip(_outputs(student, batch.to(device)), _outputs(teacher, batch.to(device)), strict=True)
            loss = torch.stack([functional.mse_loss(ours, theirs) for ours, theirs in pairs]).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(student.parameters(), 1.0)
        rate = min((step + 1) / (_WARMUP * settings.steps), 1 - step / settings.steps)
        optimizer.param_groups[0]["lr"] = rate * settings.learning_rate
        optimizer.step()
        optimizer.zero_grad()
        if step in (0, settings.steps - 1):
            logger.info("adapting, step %d: mean squared difference from BERT %.4f", step + 1, loss.item())


def _outputs(encoder: network.Transformer, ids: Tensor) -> Iterator[Tensor]:
    hidden = encoder.enter(encoder.embed(ids))
    for index in range(len(encoder.layers)):
        yield (hidden := encoder.through(slice(index, index + 1), hidden, ids >= 0))


def _batches(ids: list[int], tokenizer: Tokenizer, longest: int) -> Iterator[Tensor]:
    stream = cycle(ids)
    for rows in cycle(_ROWS):
        length = min(_STEP_TOKENS // rows, longest)
        count = _STEP_TOKENS // length
        yield torch.tensor([[tokenizer.first, *islice(stream, length - 2), tokenizer.last] for _ in range(count)])
