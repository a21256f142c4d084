"""Make a pair set: tune the strength, then attack shard by shard until there are enough checked pairs."""

import logging
import os
import shutil
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from perturblab.core.console import progress
from perturblab.core.errors import InputError
from perturblab.core.files import atomic_path
from perturblab.core.runtime import seed_everything
from perturblab.settings.vision import AttackSettings, TuningSettings
from perturblab.vision.attacks.attacker import Attacker
from perturblab.vision.attacks.tuning import tune
from perturblab.vision.data.clean_set import CleanSet, load_array
from perturblab.vision.data.pair_set import (
    NORMS,
    PairSet,
    as_bytes,
    as_floats,
    pair_dtype,
    perturbation_norms,
    shard_path,
)
from perturblab.vision.data.storage import claim, digest, write_header
from perturblab.vision.models.classifier import Classifier

logger = logging.getLogger(__name__)

SHARD_IMAGES = 64
_NEAR_TARGET = 0.05


def make_pair_set(
    classifier: Classifier,
    clean: CleanSet,
    attack: AttackSettings,
    count: int,
    out: Path,
    tuning: TuningSettings = TuningSettings(),  # noqa: B008 (frozen)
    seed: int = 0,
) -> PairSet:
    """Write `count` pairs to `out`, or as many as the images give. An interrupted run with equal inputs resumes."""
    header = claim(out, "pairs")
    attacker = Attacker(classifier, clean, attack)
    candidates = np.flatnonzero(clean.correct & ~clean.tuning)
    if not len(candidates):
        raise InputError(f"no pairs are possible: {_supply(clean)}")
    inputs = {
        "attack": attack.model_dump(),
        "requested": count,
        "seed": seed,
        "clean": Path(os.path.relpath(clean.folder.resolve(), out.resolve())).as_posix(),
        "clean_fingerprint": clean.fingerprint,
    }
    fingerprint = digest(inputs, attack.recipe, tuning.model_dump(), classifier.device.type, _code())
    if header.get("fingerprint") != fingerprint:
        if len(candidates) < count:
            logger.warning("%d pairs are out of reach: %s", count, _supply(clean))
        seed_everything(seed)
        header = inputs | {"fingerprint": fingerprint, "norm": attacker.norm} | _strength(attacker, attack, tuning)
        _start_afresh(out, header)

    for leftover in out.glob(".partial-*"):  # from a run that was killed while writing
        shutil.rmtree(leftover)

    made = shards = attempted = 0
    with progress(range(count), "pairs") as bar:
        while made < count and len(indices := candidates[shards * SHARD_IMAGES : (shards + 1) * SHARD_IMAGES]):
            if not (path := shard_path(out, shards)).exists():
                seed_everything((seed + 1 + shards) % 2**32)  # so that a resumed run draws the same random starts
                with atomic_path(path) as draft:
                    np.save(draft, _attack_shard(attacker, indices, header["strength"], count - made))
            found = load_array(path)["clean_index"]
            made, shards = made + len(found), shards + 1
            attempted += int(np.sum(indices <= found[-1])) if made == count else len(indices)
            bar.update(len(found))
    if not made:
        raise InputError(
            f"the attack fooled the model on none of {attempted} images at strength {header['strength']:g}"
        )
    note = _note(header, tuning, made, attempted, clean)
    if note:
        logger.warning("%s", note)
    write_header(out, "pairs", header | {"shards": shards, "attempted": attempted, "note": note})
    return PairSet(out)


def _strength(attacker: Attacker, attack: AttackSettings, tuning: TuningSettings) -> dict[str, Any]:
    if attack.strength:
        return {"strength": attack.strength, "tuned": None}
    tuned = tune(attacker, tuning)
    logger.info("strength %g fools %.0f%% of %d tuning images", tuned.strength, 100 * tuned.success_rate, tuned.images)
    return {"strength": tuned.strength, "tuned": asdict(tuned)}


def _start_afresh(out: Path, header: dict[str, Any]) -> None:
    """Old shards go before the new header comes, so that no interruption can mix two runs."""
    write_header(out, "pairs", {})
    for shard in out.glob("shard-*.npy"):
        shard.unlink()
    write_header(out, "pairs", header)


def _attack_shard(attacker: Attacker, indices: np.ndarray, strength: float, wanted: int) -> np.ndarray:
    """Records of the first `wanted` successes. No image is attacked that could not be needed."""
    dtype = pair_dtype(attacker.clean.images.shape[1:], attacker.eight_bit)
    records = np.zeros(min(wanted, len(indices)), dtype)
    made = 0
    while made < wanted and len(indices):
        batch, indices = indices[: wanted - made], indices[wanted - made :]
        examples = attacker.run(batch, strength)
        if not (good := examples.within(strength)).any():
            continue
        batch, pixels = batch[good], examples.pixels[good]
        new = records[made : made + len(batch)]
        new["clean_index"], new["adversarial_label"] = batch, examples.predictions[good]
        new["pixels"] = as_bytes(pixels) if attacker.eight_bit else pixels
        images = as_floats(attacker.clean.images[batch])
        for norm in NORMS:
            new[norm] = perturbation_norms(pixels, images, norm)
        new["survives_8bit"] = attacker.eight_bit or _survives_rounding(attacker, batch, pixels)
        made += len(batch)
    return records[:made]


def _survives_rounding(attacker: Attacker, indices: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    rounded = as_bytes(pixels)
    survives = (rounded != attacker.clean.images[indices]).any(axis=(1, 2, 3))  # the rest round to the clean image
    if survives.any():
        survives[survives] = np.isfinite(attacker.classify(indices[survives], as_floats(rounded[survives])).sizes)
    return survives


def _note(header: dict[str, Any], tuning: TuningSettings, made: int, attempted: int, clean: CleanSet) -> str:
    """What fell short of the request, with the figures."""
    notes = []
    if tuned := header["tuned"]:
        result = f"strength {tuned['strength']:g} fools {tuned['success_rate']:.0%} of {tuned['images']} tuning images"
        if tuned["success_rate"] < tuning.success_rate - 1 / tuned["images"]:
            notes.append(f"{tuning.success_rate:.0%} success is out of reach: {result}, and stronger ones gain little.")
        elif abs(made / attempted - tuning.success_rate) > _NEAR_TARGET:
            notes.append(f"Off the {tuning.success_rate:.0%} target: {result}, and {made} of {attempted} others.")
    if made < header["requested"]:
        notes.append(
            f"Only {made} of {header['requested']} pairs: {_supply(clean)}, {attempted - made} withstood the attack."
        )
    return " ".join(notes)


def _supply(clean: CleanSet) -> str:
    apart, wrong = clean.tuning.sum(), np.sum(~clean.tuning & ~clean.correct)
    return f"of {len(clean)} images, {apart} are kept apart for tuning, {wrong} more are misclassified"


def _code() -> list[str]:
    """The code that a resumed run must share with the run that it continues."""
    vision = Path(__file__).parents[1]
    files = sorted(path for package in ("attacks", "data", "models") for path in (vision / package).glob("*.py"))
    return [version("torch"), version("adversarial-robustness-toolbox"), *(path.read_text("utf-8") for path in files)]
