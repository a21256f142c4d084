"""Compute the class activation maps that a model's CAM detectors share, and draw the gallery."""

from collections.abc import Callable
from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.files import atomic_path
from perturblab.vision.detectors.cache import ImageCache
from perturblab.vision.detectors.cam import CamDetector
from perturblab.vision.evaluation.gallery import gallery
from stages.support.open_benchmark import open_images, read_plan


def main(model: str, plans: Path, clean: Path, pairs: Path, out: Path, picture: Path) -> None:
    """Each detector gets a file of just its own maps, so that another's change does not rerun it."""
    images = open_images(model, plans, clean, pairs)
    cache, files = ImageCache.for_model(images.model, out / "all.npz"), {}
    shown: dict[str, Callable] = {}
    for name, options in read_plan(plans, "maps").items():
        files[name] = ""
        if options and options["cam"] != "uniform":
            detector = CamDetector(images.model, **options)
            detector.image_cache, files[name] = cache, detector.map_key
            shown.setdefault(options["cam"], detector.maps)
            for sample in images.everything():
                for batch in sample:
                    detector.maps(batch)
                cache.write(out / "all.npz", unused=True)  # an interrupted run goes on from here
    with atomic_path(out) as draft:
        cache.write(draft / "all.npz")
        for name, key in files.items():
            cache.write(draft / "detectors" / f"{name}.npz", keys=key.__eq__)
    with atomic_path(picture) as draft:
        gallery(images.attacks, shown).save(draft)


if __name__ == "__main__":
    run_script(main)
