"""Make a model's clean set from a folder of images, or from an array of them."""

import hashlib
import logging
import random
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError

from perturblab.core.console import progress
from perturblab.core.errors import InputError, explain
from perturblab.core.fingerprints import fingerprint
from perturblab.settings.vision import ImageSettings
from perturblab.vision.data.classes import ClassNames, mismatch
from perturblab.vision.data.clean_set import ARRAYS, CleanSet
from perturblab.vision.data.demo_photos import cropped, demo_folder
from perturblab.vision.data.label_files import find_label_file
from perturblab.vision.data.listing import FOLDER_NAMES, PREDICTED, Entry, ImageList, is_kept_apart, list_images
from perturblab.vision.data.pair_set import as_bytes
from perturblab.vision.data.pixels import printable, read_image
from perturblab.vision.data.storage import Scratch, claim, replacing, write_header
from perturblab.vision.models.classifier import Classifier

logger = logging.getLogger(__name__)

_CHUNK = 128
_LISTED = 20

Reader = Callable[[Entry], np.ndarray | str]
"""Gives an entry's pixels, or the reason why it has none."""

Images = str | Path | ImageSettings | CleanSet | np.ndarray | torch.Tensor
Labels = str | Path | Sequence[int | str] | np.ndarray | torch.Tensor


def clean_set(
    model: Classifier,
    images: Images,
    out: str | Path | None = None,
    *,
    labels: Labels | None = None,
    labelled: bool = True,
    limit: int = 2000,
    tuning_share: float = 0.2,
    seed: int = 0,
) -> CleanSet:
    """A seeded sample of a folder, or of an array (N, *model.input_shape) of uint8 or of floats in [0, 1].

    `labels` is a table for a folder, and a class for each image of an array. Without `out`, the set lies in a temporary
    folder for as long as it is used. A CleanSet is returned as it is, once it is known to be this model's.
    """
    if isinstance(images, CleanSet):
        images.check_model(model)
        return images
    fields: dict[str, Any] = {"labelled": labelled, "limit": limit, "tuning_share": tuning_share}
    if isinstance(images, str | Path):
        fields |= {"folder": images, "labels": labels}
    try:
        settings = images if isinstance(images, ImageSettings) else ImageSettings(**fields)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    scratch = Scratch() if out is None else None
    folder = scratch.path / "clean" if scratch else Path(str(out))
    if isinstance(images, str | Path | ImageSettings):
        make_clean_set(list_images(settings, seed), settings, model, folder)
    else:
        pixels = checked_array(images, model)
        listed = _list_rows(len(pixels), labels if labelled else None, settings, seed)
        _write(listed, lambda entry: as_bytes(pixels[int(entry.name)]), model, folder, "labels")
    return CleanSet(folder, scratch)


def checked_array(images: Any, model: Classifier, place: Path | None = None) -> np.ndarray:
    """Images of the model's input size as (N, C, H, W), whether their channels come first, last or not at all."""
    pixels = np.asarray(images.detach().cpu() if isinstance(images, torch.Tensor) else images)
    if pixels.shape[1:] != (shape := model.input_shape):
        if pixels.shape[1:] not in ((*shape[1:], shape[0]), shape[1:] if shape[0] == 1 else None):
            raise InputError(f"expected images shaped (N, {', '.join(map(str, shape))}); got {pixels.shape}", place)
        pixels = np.moveaxis(pixels.reshape(-1, *shape[1:], shape[0]), 3, 1)
    if not len(pixels):
        raise InputError("the array holds no images", place)
    if pixels.dtype != np.uint8 and not (
        pixels.dtype.kind == "f" and -1e-6 <= pixels.min() <= pixels.max() <= 1 + 1e-6
    ):
        raise InputError("pixels must be uint8, or floats in [0, 1] that are not yet normalised", place)
    return pixels


def _list_rows(count: int, labels: Any, settings: ImageSettings, seed: int) -> ImageList:
    texts = (
        [None] * count if labels is None else list(map(str, labels.tolist() if hasattr(labels, "tolist") else labels))
    )
    if isinstance(labels, str | Path) or len(texts) != count:
        raise InputError(f"an array of {count} images needs a list of {count} labels, or none")
    rows = random.Random(seed).sample(range(count), min(count, settings.limit))
    entries = [
        Entry(str(row), 0, photo, is_kept_apart(photo, settings.tuning_share), texts[row], None)
        for photo, row in enumerate(rows)
    ]
    return ImageList("an array of images", "given with the array", entries, {})


def make_clean_set(listed: ImageList, settings: ImageSettings, classifier: Classifier, out: Path) -> CleanSet:
    """Read, resize and classify every listed image. Broken files and exact copies are left out, and listed."""
    folder = settings.folder or demo_folder()

    def read(entry: Entry) -> np.ndarray | str:
        path = entry.path(folder)
        try:
            return classifier.preprocessing(cropped(read_image(path), entry.crop))
        except InputError as error:
            return str(error).removeprefix(f"{printable(path)}: ")

    _write(listed, read, classifier, out, settings.labels or find_label_file(folder) or folder)
    return CleanSet(out)


def _write(listed: ImageList, read: Reader, classifier: Classifier, out: Path, label_place: Path | str) -> None:
    earlier = ARRAYS if claim(out, "clean") else ()
    indices = _class_indices(listed, classifier, label_place)
    skipped = dict(listed.skipped)
    kept: list[Entry] = []
    logits = np.empty((len(listed.entries), classifier.class_count), np.float32)
    content = hashlib.sha256()

    def checked_labels() -> np.ndarray:
        predictions = logits[: len(kept)].argmax(1)
        labels = np.array([indices[entry.label] for entry in kept]) if indices else predictions
        if problem := mismatch(labels, predictions):
            raise InputError(problem, label_place)
        return labels

    with replacing(out, "clean", earlier) as draft:
        shape = (len(listed.entries), *classifier.input_shape)
        images = np.lib.format.open_memmap(draft / "images.npy", "w+", np.uint8, shape)
        for entries, pixels in _read(listed.entries, read, skipped):
            rows = slice(len(kept), len(kept) + len(entries))
            images[rows], logits[rows] = pixels, classifier.logits(pixels).numpy()
            content.update(pixels.tobytes() + logits[rows].tobytes())
            kept += entries
            if rows.start < _CHUNK // 2 <= rows.stop:  # wrong labels need not wait for the whole folder
                checked_labels()
        _report(skipped)
        if not kept:
            raise InputError(f"none of the {len(listed.entries)} image files can be read", listed.data)
        images.flush()
        del images
        np.save(draft / "logits.npy", logits[: len(kept)])
        columns = {
            "names": [f"{entry.name}#{entry.crop}" if entry.crop else entry.name for entry in kept],
            "labels": (labels := checked_labels()).tolist(),
            "photos": [entry.photo for entry in kept],
            "tuning": [entry.tuning for entry in kept],
        }
        label_source = listed.label_source if indices else PREDICTED
        header = {
            "fingerprint": fingerprint(classifier.fingerprint, content.hexdigest(), columns),
            "model_fingerprint": classifier.fingerprint,
            "source": {"data": listed.data, "labels": label_source, "weights": classifier.description},
            "skipped": skipped,
            "class_names": classifier.class_names,
        }
        write_header(draft, "clean", header | columns)
    correct = np.sum(labels == logits[: len(kept)].argmax(1))
    logger.info("%d images, %d classified as labelled (labels: %s)", len(kept), correct, label_source)


def _class_indices(listed: ImageList, classifier: Classifier, place: Path | str) -> dict[str | None, int]:
    """The class of each label text; empty when the images have no labels."""
    names = ClassNames(classifier.classes, classifier.class_count)
    labelled = {entry.label: entry for entry in listed.entries}
    indices: dict[str | None, int] = {}
    for label, entry in labelled.items():
        try:
            if label is not None:
                indices[label] = names.index(label)
        except ValueError as error:
            if listed.label_source != FOLDER_NAMES:
                raise InputError(str(error), place, entry.line) from None
            if len(labelled) > 1:  # one folder, such as images/, is not a class folder
                advice = "If the folders are not classes, use --unlabelled, or `labelled: false` in params"
                raise InputError(f"folder {error}. {advice}", place) from None
    return indices


def _read(entries: list[Entry], read: Reader, skipped: dict[str, str]) -> Iterator[tuple[list[Entry], np.ndarray]]:
    """Chunks of entries with their pixels. What is left out goes into `skipped`."""
    first_copies: dict[bytes, Entry] = {}
    with ThreadPoolExecutor(min(8, torch.get_num_threads())) as pool, progress(entries, "images") as bar:
        for start in range(0, len(entries), _CHUNK):
            chunk = entries[start : start + _CHUNK]
            good = {}
            for entry, pixels in zip(chunk, pool.map(read, chunk), strict=True):
                if isinstance(pixels, str):
                    skipped[entry.name] = pixels
                elif (first := first_copies.setdefault(hashlib.sha256(pixels.tobytes()).digest(), entry)) is entry:
                    good[entry] = pixels
                else:  # a copy could be both tuned on and tested on
                    skipped[entry.name] = f"the same image as {first.name}"
            if good:
                yield list(good), np.stack(list(good.values()))
            bar.update(len(chunk))


def _report(skipped: dict[str, str]) -> None:
    for name, reason in list(reversed(skipped.items()))[:_LISTED]:
        logger.warning("left out %s: %s", name, reason)
    if len(skipped) > _LISTED:
        logger.warning("%d left out in all; clean.json lists them under `skipped`", len(skipped))
