"""Make a model's clean set from a list of images."""

import hashlib
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from perturblab.core.console import progress
from perturblab.core.errors import InputError
from perturblab.core.files import atomic_path
from perturblab.settings.vision import ImageSettings
from perturblab.vision.data.classes import ClassNames, mismatch
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.data.demo_photos import cropped, demo_folder
from perturblab.vision.data.label_files import find_label_file
from perturblab.vision.data.listing import FOLDER_NAMES, PREDICTED, Entry, ImageList
from perturblab.vision.data.pixels import read_image
from perturblab.vision.data.storage import claim, digest, write_header
from perturblab.vision.models.classifier import Classifier

logger = logging.getLogger(__name__)

_CHUNK = 128
_LISTED = 20


def make_clean_set(listed: ImageList, settings: ImageSettings, classifier: Classifier, out: Path) -> CleanSet:
    """Read, resize and classify every listed image. Broken files and exact copies are left out, and listed."""
    claim(out, "clean")
    folder = settings.folder or demo_folder()
    label_place = settings.labels or find_label_file(folder) or folder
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

    with atomic_path(out) as draft:
        draft.mkdir()
        shape = (len(listed.entries), 3, *classifier.preprocessing.size)
        images = np.lib.format.open_memmap(draft / "images.npy", "w+", np.uint8, shape)
        for entries, pixels in _read(listed.entries, folder, classifier, skipped):
            rows = slice(len(kept), len(kept) + len(entries))
            images[rows], logits[rows] = pixels, classifier.logits(pixels).numpy()
            content.update(pixels.tobytes() + logits[rows].tobytes())
            kept += entries
            if rows.start < _CHUNK // 2 <= rows.stop:  # wrong labels need not wait for the whole folder
                checked_labels()
        _report(skipped)
        if not kept:
            raise InputError(f"none of the {len(listed.entries)} image files can be read", folder)
        images.flush()
        del images
        np.save(draft / "logits.npy", logits[: len(kept)])
        columns = {
            "names": [f"{entry.name}#{entry.crop}" if entry.crop else entry.name for entry in kept],
            "labels": checked_labels().tolist(),
            "photos": [entry.photo for entry in kept],
            "tuning": [entry.tuning for entry in kept],
        }
        label_source = listed.label_source if indices else PREDICTED
        header = {
            "fingerprint": digest(classifier.fingerprint, content.hexdigest(), columns),
            "model_fingerprint": classifier.fingerprint,
            "source": {"data": listed.data, "labels": label_source, "weights": classifier.description},
            "skipped": skipped,
        }
        write_header(draft, "clean", header | columns)
    clean = CleanSet(out)
    logger.info("%d images, %d classified as labelled (labels: %s)", len(clean), clean.correct.sum(), label_source)
    return clean


def _class_indices(listed: ImageList, classifier: Classifier, place: Path) -> dict[str | None, int]:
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


def _read(
    entries: list[Entry], folder: Path, classifier: Classifier, skipped: dict[str, str]
) -> Iterator[tuple[list[Entry], np.ndarray]]:
    """Chunks of entries with their pixels. What is left out goes into `skipped`."""

    def decode(entry: Entry) -> np.ndarray | str:
        path = folder / entry.name
        try:
            return classifier.preprocessing(cropped(read_image(path), entry.crop))
        except InputError as error:
            return str(error).removeprefix(f"{path}: ")

    first_copies: dict[bytes, Entry] = {}
    with ThreadPoolExecutor(min(8, torch.get_num_threads())) as pool, progress(entries, "images") as bar:
        for start in range(0, len(entries), _CHUNK):
            chunk = entries[start : start + _CHUNK]
            good = {}
            for entry, pixels in zip(chunk, pool.map(decode, chunk), strict=True):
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
