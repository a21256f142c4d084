"""Make a pair set: set the strength, then attack shard by shard until there are enough checked pairs."""

import inspect
import logging
import os
import re
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from perturblab.core.console import progress
from perturblab.core.errors import InputError
from perturblab.core.files import atomic_path
from perturblab.core.fingerprints import code_digest, file_digest, fingerprint
from perturblab.settings.attacks import ATTACKS, AttackSettings, TuningSettings
from perturblab.settings.vision import ImageSettings
from perturblab.vision.attacks.attacker import Attacker, NotApplicableError, build_attack
from perturblab.vision.attacks.base import Attack
from perturblab.vision.attacks.tuning import raised, tune
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.data.cleaning import Images, Labels, clean_set
from perturblab.vision.data.pair_set import PairSet, as_bytes, as_floats, pair_records, shard_names, shard_path
from perturblab.vision.data.png_export import claim_output, remove_export
from perturblab.vision.data.storage import Scratch, claim, load_array, remove_files, write_header
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.load import Model, load_classifier
from perturblab.vision.models.runtime import seeded

logger = logging.getLogger(__name__)

Method = str | AttackSettings | type[Attack] | Attack
SHARD_IMAGES = 64
_NEAR_TARGET = 0.05
_LIBRARIES = ("torch", "adversarial-robustness-toolbox", "foolbox", "pyautoattack", "pillow")


def attack(
    model: Model,
    images: Images,
    method: Method,
    *,
    pairs: int = 500,
    out: str | Path | None = None,
    labels: Labels | None = None,
    labelled: bool = True,
    tuning: TuningSettings = TuningSettings(),  # noqa: B008 (frozen)
    seed: int = 0,
    surrogates: Sequence[Model] = (),
    **options: Any,
) -> PairSet:
    """Make `pairs` checked pairs of a clean image and an adversarial one, or as many as the images give.

    `images` is a folder, an array or a CleanSet. `options` are the fields of AttackSettings, such as `strength`,
    `norm`, `eight_bit` and `targeted`, and the options of the attack's class. Without a strength, one is tuned.

    Without `out`, the set lasts as long as the object, unless it is saved. `out` gets clean/ and pairs/ or, for a
    CleanSet that has a folder of its own, just the pairs. An interrupted run with equal inputs resumes there.
    """
    if not isinstance(pairs, int) or pairs < 1:
        raise InputError(f"pairs must be a whole number from 1 on; got {pairs!r}")
    classifier = load_classifier(model)
    name, settings, own = _resolved(method, options)
    built = build_attack(classifier, settings, own, [surrogates] if isinstance(surrogates, str) else surrogates)
    scratch = Scratch() if out is None else None
    folder = scratch.path if scratch else Path(str(out))
    if not isinstance(images, CleanSet):
        claim_output(folder, images.folder if isinstance(images, ImageSettings) else images)
        sample = settings.sample(pairs)
        images = clean_set(classifier, images, folder / "clean", labels=labels, labelled=labelled, seed=seed, **sample)
        images.scratch, folder = scratch, folder / "pairs"
    elif images.scratch and not scratch:  # the pairs would outlast their clean set
        claim_output(folder)
        images, folder = images.save(folder / "clean"), folder / "pairs"
    code = uuid.uuid4().hex if isinstance(own, Attack) else _code(built, settings)
    _write_pairs(Attacker(built, images, seed), name, settings, code, pairs, folder, tuning, seed)
    return PairSet(folder, images, scratch)


def make_pair_set(
    classifier: Classifier,
    clean: CleanSet,
    settings: AttackSettings,
    count: int,
    out: Path,
    tuning: TuningSettings = TuningSettings(),  # noqa: B008 (frozen)
    seed: int = 0,
) -> PairSet:
    """`attack`, on a clean set that several attacks share."""
    return attack(classifier, clean, settings, pairs=count, out=out, tuning=tuning, seed=seed)


def _resolved(method: Method, options: dict[str, Any]) -> tuple[str, AttackSettings, type[Attack] | Attack | None]:
    """The attack's name in results, its settings, and the caller's own class or object."""
    options = {
        key: value for key, value in options.items() if value is not None or key not in AttackSettings.model_fields
    }
    if isinstance(method, AttackSettings):
        return method.method, AttackSettings.merged(method.model_dump(), options), None
    if isinstance(method, str):
        return method.removeprefix("standard/"), AttackSettings.parse(method, **options), None
    kind = ATTACKS.find(type(method) if isinstance(method, Attack) else method)
    module = re.sub(r"[^\w.]", "_", kind.__module__)
    return kind.__name__, AttackSettings.parse(f"{module}:{kind.__name__}", **options), method


def _write_pairs(
    attacker: Attacker,
    name: str,
    settings: AttackSettings,
    code: str,
    count: int,
    out: Path,
    tuning: TuningSettings,
    seed: int,
) -> None:
    header, clean, device = claim(out, "pairs"), attacker.clean, attacker.attack.model.device
    candidates = np.flatnonzero(clean.correct & ~clean.tuning)
    if not len(candidates):
        raise InputError(f"no pairs are possible: {_supply(clean)}")
    inputs = {
        "attack": settings.model_dump(),
        "surrogates": [surrogate.description for surrogate in attacker.attack.threat.surrogates],
        "requested": count,
        "seed": seed,
        "clean": Path(os.path.relpath(clean.folder.resolve(), out.resolve())).as_posix(),
        "clean_fingerprint": clean.fingerprint,
    }
    if header.get("fingerprint") != (digest := fingerprint(inputs, tuning.model_dump(), device.type, code)):
        if len(candidates) < count:
            logger.warning("%d pairs are out of reach: %s", count, _supply(clean))
        with seeded(seed, device):
            header = inputs | {"fingerprint": digest, "norm": attacker.norm} | _strength(attacker, settings, tuning)
        _start_afresh(out, header)
    for leftover in out.glob(".partial-*"):  # from a run that was killed while writing
        shutil.rmtree(leftover)

    made = shards = attempted = 0
    with progress(range(count), "pairs") as bar:
        while made < count and len(indices := candidates[shards * SHARD_IMAGES : (shards + 1) * SHARD_IMAGES]):
            if not (path := shard_path(out, shards)).exists():
                # A seed for each shard, so that a resumed run draws the same random starts.
                with seeded(seed + 1 + shards, device), atomic_path(path) as draft:
                    np.save(draft, _attack_shard(attacker, indices, header["strength"], count - made))
            found = load_array(path)["clean_index"]
            made, shards = made + len(found), shards + 1
            attempted += int(np.sum(indices <= found[-1])) if made == count else len(indices)
            bar.update(len(found))
    if not made:
        raise NotApplicableError(
            f"the attack fooled the model on none of {attempted} images at strength {header['strength']:g}"
        )
    if note := _note(header, tuning, made, attempted, clean):
        logger.warning("%s", note)
    write_header(out, "pairs", header | {"name": name, "shards": shards, "attempted": attempted, "note": note})


def _strength(attacker: Attacker, settings: AttackSettings, tuning: TuningSettings) -> dict[str, Any]:
    if strength := settings.strength:
        return {"strength": raised(attacker, strength) if settings.raise_strength else strength, "tuned": None}
    tuned = tune(attacker, tuning)
    logger.info("strength %g fools %.0f%% of %d tuning images", tuned.strength, 100 * tuned.success_rate, tuned.images)
    return {"strength": tuned.strength, "tuned": asdict(tuned)}


def _start_afresh(out: Path, header: dict[str, Any]) -> None:
    """Old shards and their PNG files go before the new header comes, so that no interruption can mix two runs."""
    write_header(out, "pairs", {})
    remove_files(out, shard_names(out))
    if out.name == "pairs":
        remove_export(out.with_name("png"))
    write_header(out, "pairs", header)


def _attack_shard(attacker: Attacker, indices: np.ndarray, strength: float, wanted: int) -> np.ndarray:
    """Records of the first `wanted` successes. No image is attacked that could not be needed."""
    eight_bit, parts = attacker.attack.threat.eight_bit, []
    while wanted and len(indices):
        batch, indices = indices[:wanted], indices[wanted:]
        examples = attacker.run(batch, strength)
        good = examples.within(strength)
        records = pair_records(attacker.clean, batch[good], examples.pixels[good], attacker.norm, eight_bit)
        records["adversarial_label"] = examples.predictions[good]
        records["survives_8bit"] = eight_bit or _survives_rounding(attacker, batch[good], examples.pixels[good])
        parts.append(records)
        wanted -= len(records)
    # Filled field by field, so that the padding between fields stays zero and equal runs give equal bytes.
    shard = np.zeros(sum(map(len, parts)), parts[0].dtype)
    for name in shard.dtype.names or ():
        shard[name] = np.concatenate([part[name] for part in parts])
    return shard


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
    if (asked := header["attack"]["strength"]) and header["strength"] > asked:
        notes.append(f"The strength was raised from {asked:g}, which fooled the model too rarely.")
    if made < header["requested"]:
        notes.append(
            f"Only {made} of {header['requested']} pairs: {_supply(clean)}, {attempted - made} withstood the attack."
        )
    return " ".join(notes)


def _supply(clean: CleanSet) -> str:
    apart, wrong = clean.tuning.sum(), np.sum(~clean.tuning & ~clean.correct)
    return f"of {len(clean)} images, {apart} are kept apart for tuning, {wrong} more are misclassified"


def _code(built: Attack, settings: AttackSettings) -> str:
    """What a resumed run must share with the run that it continues, beside its settings and images."""
    try:
        source = code_digest(Path(__file__), Path(inspect.getfile(type(built))))
    except (OSError, TypeError):  # a class that was typed in may have changed
        return uuid.uuid4().hex
    texts = [value for value in settings.options.values() if isinstance(value, str)]
    files = [file_digest(Path(text)) for text in filter(os.path.isfile, texts)]
    surrogates = [surrogate.fingerprint for surrogate in built.threat.surrogates]
    return fingerprint(source, files, surrogates, [version(name) for name in _LIBRARIES])
