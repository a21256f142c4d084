"""A checked pair set from the examples of any other tool."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from perturblab.core.errors import InputError
from perturblab.core.fingerprints import file_digest, fingerprint
from perturblab.vision.attacks.pairs import SHARD_IMAGES
from perturblab.vision.attacks.threat import MIN_MARGIN
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.data.cleaning import Labels, checked_array, clean_set
from perturblab.vision.data.pair_set import NORMS, PairSet, as_bytes, as_floats, pair_records, shard_path
from perturblab.vision.data.pixels import find_images, printable, read_image
from perturblab.vision.data.png_export import claim_output, remove_export
from perturblab.vision.data.storage import Scratch, write_header
from perturblab.vision.models.classifier import Classifier, margin
from perturblab.vision.models.load import Model, load_classifier

logger = logging.getLogger(__name__)

Side = str | Path | np.ndarray | torch.Tensor
Examples = dict[int, Callable[[], np.ndarray]]
"""For each image of the clean set that has an example, a way to read it."""


def import_pairs(
    model: Model,
    clean: Side,
    adversarial: Side,
    out: str | Path | None = None,
    *,
    labels: Labels | None = None,
    labelled: bool = True,
    name: str = "imported",
    norm: str = "linf",
) -> PairSet:
    """Keep the pairs whose clean image the model gets right, and whose example it gets wrong.

    Both sides are folders, with names that agree but for the suffix; or both are arrays in one order, which may lie in
    .npy, .npz, .pt or .safetensors files. The set's strength is its largest change, in `norm`.
    """
    if norm not in (*NORMS, "l0"):
        raise InputError(f"unknown norm {norm!r}; use linf, l2, l1 or l0")
    classifier = load_classifier(model)
    are_folders = _is_folder(clean)
    if are_folders != _is_folder(adversarial):
        raise InputError("give two folders or two arrays, not one of each")
    if out is not None:
        for side in (clean, adversarial):
            claim_output(Path(out), side if are_folders else None)
    if not are_folders:
        clean, adversarial = _images(clean, classifier), _images(adversarial, classifier)
        if len(clean) != len(adversarial):
            raise InputError(f"there are {len(clean)} clean images and {len(adversarial)} adversarial ones")
        labels = _array(labels) if isinstance(labels, str | Path) else labels

    scratch = Scratch()  # nothing in `out` is replaced before the pairs are known to be good
    sample: dict[str, Any] = {"limit": 2**62, "tuning_share": 0}
    originals = clean_set(classifier, clean, scratch.path / "clean", labels=labels, labelled=labelled, **sample)
    originals.scratch = scratch
    if isinstance(clean, np.ndarray) and isinstance(adversarial, np.ndarray):
        examples: Examples = {index: adversarial[int(row)].copy for index, row in enumerate(originals.names)}
        notes = [] if _is_eight_bit(clean[:16]) else ["The clean images were rounded to 8 bits."]
    else:
        examples, notes = _in_folder(originals, Path(str(adversarial)), classifier)
    pairs = _write(classifier, originals, examples, name, norm, notes, scratch)
    if out is None:
        return pairs
    remove_export(Path(out, "png"))
    return pairs.save(out)


def _is_folder(side: Side) -> bool:
    if isinstance(side, str | Path) and not Path(side).exists():
        raise InputError("no such file or folder", side)
    return isinstance(side, str | Path) and Path(side).is_dir()


def _in_folder(clean: CleanSet, folder: Path, model: Classifier) -> tuple[Examples, list[str]]:
    paths: dict[str, Path] = {}
    for path in find_images(folder):
        if (first := paths.setdefault(_stem(printable(path.relative_to(folder))), path)) != path:
            raise InputError(f"{first.name} is an example of the same image; keep one", path)
    stems = [_stem(name) for name in clean.names]
    if len(set(stems)) < len(stems):
        raise InputError(
            f"two clean images are called {next(stem for stem in stems if stems.count(stem) > 1)}; keep one"
        )

    def reader(path: Path) -> Callable[[], np.ndarray]:
        return lambda: model.preprocessing(read_image(path))

    readers = {index: reader(paths[stem]) for index, stem in enumerate(stems) if stem in paths}
    if not readers:
        raise InputError(f"no file here has the name of a clean image, such as {clean.names[0]}", folder)
    notes = [f"{len(paths) - len(readers)} examples have no usable clean image."] * (len(paths) > len(readers))
    if read_image(paths[stems[min(readers)]]).size[::-1] != model.preprocessing.size:
        notes.append("The examples were resized to the model's input, which may undo an attack.")
    return readers, notes


def _write(
    model: Classifier, clean: CleanSet, examples: Examples, name: str, norm: str, notes: list[str], scratch: Scratch
) -> PairSet:
    indices = np.array([index for index in examples if clean.correct[index]], dtype=int)
    eight_bit = all(_is_eight_bit(examples[index]()) for index in indices)
    folder, sizes, narrow = scratch.path / "pairs", [], 0
    folder.mkdir()
    shards = [indices[start : start + SHARD_IMAGES] for start in range(0, len(indices), SHARD_IMAGES)]
    for number, rows in enumerate(shards):
        pixels = np.stack([as_floats(examples[index]()) for index in rows]).clip(0, 1)
        pixels = as_floats(as_bytes(pixels)) if eight_bit else pixels
        if not number:
            _check_order(pixels, rows, clean)
        logits, labels = model.logits(pixels), torch.from_numpy(clean.labels[rows])
        lead = margin(logits, labels)
        fooled = (lead < 0).numpy()
        records = pair_records(clean, rows[fooled], pixels[fooled], norm, eight_bit)
        records["adversarial_label"] = logits.argmax(1).numpy()[fooled]
        records["survives_8bit"] = (
            eight_bit or (model.logits(as_bytes(pixels[fooled])).argmax(1) != labels[lead < 0]).numpy()
        )
        np.save(shard_path(folder, number), records)
        sizes += records[norm].tolist()
        narrow += int(((lead < 0) & (lead >= -MIN_MARGIN)).sum())
    if not sizes:
        raise InputError(
            f"none of the {len(examples)} examples fools the model on an image that it gets right. "
            "Check that they were made for these weights and this preprocessing, and saved without loss"
        )
    counts = {
        "clean images have no example": len(clean) - len(examples),
        "clean images are misclassified": len(examples) - len(indices),
        "examples do not fool the model": len(indices) - len(sizes),
        f"examples lead by less than {MIN_MARGIN:g} logits, and may fail on another device": narrow,
    }
    if note := " ".join([*notes, *(f"{count} {what}." for what, count in counts.items() if count)]):
        logger.warning("%s", note)
    content = fingerprint(clean.fingerprint, [file_digest(shard_path(folder, number)) for number in range(len(shards))])
    header = {
        "attack": {"method": name, "eight_bit": eight_bit},
        "clean": "../clean",
        "clean_fingerprint": clean.fingerprint,
    }
    figures = {"norm": norm, "strength": max(sizes), "shards": len(shards), "attempted": len(indices), "note": note}
    write_header(folder, "pairs", header | {"fingerprint": content} | figures)
    return PairSet(folder, clean, scratch)


def _check_order(pixels: np.ndarray, rows: np.ndarray, clean: CleanSet) -> None:
    """Examples that were shuffled would all pass as successes. A sample of their values tells."""
    chosen = np.random.default_rng(0).permutation(pixels[0].size)[:1024]
    some, everyone = (
        torch.from_numpy(as_floats(batch.reshape(len(batch), -1)[:, chosen])) for batch in (pixels, clean.images)
    )
    distances = torch.cdist(some, everyone)
    strays = int((2 * distances.amin(1) < distances[range(len(rows)), rows]).sum())
    if strays > len(rows) / 2:
        raise InputError(f"{strays} of the first {len(rows)} examples lie nearer to another image; check their order")


def _images(side: Side, model: Classifier) -> np.ndarray:
    is_file = isinstance(side, str | Path)
    return checked_array(_array(str(side)) if is_file else side, model, Path(str(side)) if is_file else None)


def _array(file: str | Path) -> np.ndarray:
    """The one array in a file. Nothing in it is unpickled as an object."""
    import safetensors.numpy

    if not (path := Path(file)).is_file():
        raise InputError("no such file", path)
    readers: dict[str, Callable[[Path], Any]] = {
        ".npy": lambda path: np.load(path, mmap_mode="r"),
        ".npz": lambda path: dict(np.load(path)),
        ".safetensors": safetensors.numpy.load_file,
        **dict.fromkeys((".pt", ".pth"), lambda path: torch.load(path, map_location="cpu", weights_only=True)),
    }
    try:
        found = readers[path.suffix.lower()](path)
        if not isinstance(found, dict) or len(found) == 1:
            found = next(iter(found.values())) if isinstance(found, dict) else found
            return np.asarray(found.detach() if isinstance(found, torch.Tensor) else found)
    except Exception:  # each reader has its own exceptions
        raise InputError(f"not a plain array in one of the formats {', '.join(readers)}", path) from None
    raise InputError(f"it holds {', '.join(map(str, found))}; save one array a file", path)


def _is_eight_bit(pixels: np.ndarray) -> bool:
    return pixels.dtype == np.uint8 or bool(np.abs(pixels - as_floats(as_bytes(pixels))).max() < 1e-6)


def _stem(name: str) -> str:
    return Path(name).with_suffix("").as_posix()
