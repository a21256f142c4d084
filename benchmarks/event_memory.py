"""Peak memory of extraction over few and many documents, and of training at the paper's settings."""

import multiprocessing
import os
import re
import resource
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.measure import record
from perturblab.core.console import run_script
from perturblab.core.files import write_json_lines
from perturblab.events.data.formats import read_labelled
from perturblab.events.data.records import Record
from perturblab.events.data.schema import read_schema
from perturblab.settings.events import FgmSettings, SystemSettings, TrainingSettings

ARTICLES, SCHEMA = Path("data/demo/articles.jsonl"), Path("data/schemas/jsee.jsonl")


def main(few: int = 1000, many: int = 100_000, layers: int = 12, model: Path | None = None) -> None:
    """Documents are the demo's sentences. Without --model, a narrow one is trained, to read them all in a minute."""
    sentences = [sentence for one in read_labelled(ARTICLES) for sentence in re.findall(r"[^。]+。", one.text)]
    figures: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder, texts = Path(scratch), Path(scratch, "texts.jsonl")
        if model is None:
            _peak_megabytes(_train_narrow, folder, model := folder / "narrow")
        for count in (few, many):
            write_json_lines(texts, ({"text": text} for text in islice(cycle(sentences), count)))
            figures[f"extraction_of_{count}_megabytes"] = _peak_megabytes(_extract, texts, model)
        figures[f"training_{layers}_layers_megabytes"] = _peak_megabytes(_train_largest, folder / "largest", layers)
    record("event_memory", figures)


def _peak_megabytes(work: Callable[..., None], *arguments: Any) -> int:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_measured, (work, *arguments))


def _measured(work: Callable[..., None], *arguments: Any) -> int:
    work(*arguments)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)


def _extract(texts: Path, model: Path) -> None:
    from perturblab.cli.extract import extract

    with Path(os.devnull).open("w", encoding="utf-8") as nowhere, redirect_stdout(nowhere):
        extract(texts, model, "cpu")


def _train_narrow(scratch: Path, model: Path) -> None:
    from transformers import BertConfig, BertModel

    from perturblab.events.training.trainer import train

    records = list(read_labelled(ARTICLES))
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *sorted({c for one in records for c in one.text if c.strip()})]
    sizes: dict[str, Any] = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=len(vocabulary), num_hidden_layers=1, **sizes)).save_pretrained(scratch)
    (scratch / "vocab.txt").write_text("\n".join(vocabulary), encoding="utf-8")
    settings = TrainingSettings(epochs=5, batch_size=4, learning_rate=1e-2, head_learning_rate=1e-2, evaluations=1)
    train(SystemSettings(checkpoint=str(scratch)), settings, read_schema(SCHEMA), records, records, model, device="cpu")


def _train_largest(model: Path, layers: int) -> None:
    """NEZHA, whose attention takes the most memory, with FGM, two full windows a step and a checkpoint."""
    from perturblab.events.training.trainer import train

    first = next(one for one in read_labelled(ARTICLES) if one.events)
    records = [Record(str(index), (first.text + "演" * 598)[:598], first.events) for index in range(2)]
    system = SystemSettings(encoder="nezha", layers=layers, fgm=FgmSettings())
    train(
        system,
        TrainingSettings(epochs=2, checkpoint_steps=1),
        read_schema(SCHEMA),
        records,
        records,
        model,
        device="cpu",
    )


if __name__ == "__main__":
    run_script(main)
