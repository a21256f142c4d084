"""What a trial leaves for the tables and the gallery that span several attacks."""

import zlib

import cv2
import numpy as np
from PIL import Image, ImageDraw
from torch import Tensor

from perturblab.settings.detect import CamDetectorSettings
from perturblab.vision.data.pair_set import as_bytes
from perturblab.vision.evaluation.trial import Trial

_TILE = 192
_CAPTION = 32


def findings(trial: Trial) -> dict[str, np.ndarray]:
    """The pairs' photos, the signals of both sides of each pair, and one strip of the gallery."""
    bench = trial.bench
    found = {"pairs": np.array(trial.pairs.fingerprint), "photos": bench.clean.photos[trial.twins]}
    for name, detector in bench.detectors.items():
        found[f"clean {name}"] = bench.measured.signals(name, detector, trial.twins).numpy()
        found[f"adversarial {name}"] = trial.measured.signals(name, detector, trial.rows).numpy()
    return found | {"gallery": _strip(trial)}


def _strip(trial: Trial) -> np.ndarray:
    """As in the paper's Figure 1: an image and its adversarial twin, then each map over both."""
    bench, attack = trial.bench, trial.key["attack"]
    shown = [zlib.crc32(attack.encode()) % len(trial.rows)]  # another photo for each attack, never a hand-picked one
    sides = {"clean": (bench.measured, trial.twins[shown]), attack: (trial.measured, trial.rows[shown])}
    tiles = []
    for side, (measured, rows) in sides.items():
        label = int(measured.logits(rows).argmax())
        names = [name for name in bench.model.classes[label] if name.isascii()] if bench.model.classes else []
        tiles.append(_tile(measured.pixels(rows), " ".join([f"{side}\nclass {label}", *names[-1:]])))
    cams = {spec.cam for spec in bench.settings.detectors.values() if isinstance(spec, CamDetectorSettings)}
    for cam in sorted(cams - {"uniform"}):
        for side, (measured, rows) in sides.items():
            tiles.append(_tile(measured.pixels(rows), f"{side}\n{cam}", measured.maps(bench.cam(cam), rows)))
    return np.hstack(tiles)


def _tile(images: Tensor, caption: str, maps: Tensor | None = None) -> np.ndarray:
    picture = Image.fromarray(as_bytes(images[0].permute(1, 2, 0).cpu().numpy())).resize((_TILE, _TILE))
    if maps is not None:
        heat = cv2.applyColorMap(as_bytes(maps[0, 0].numpy()), cv2.COLORMAP_TURBO)[..., ::-1]
        picture = Image.blend(picture, Image.fromarray(heat).resize(picture.size, Image.Resampling.NEAREST), 0.6)
    tile = Image.new("RGB", (_TILE + 4, _TILE + _CAPTION), "white")
    tile.paste(picture, (2, _CAPTION))
    ImageDraw.Draw(tile).text((3, 2), caption, "black", spacing=2, font_size=12)
    return np.asarray(tile)
