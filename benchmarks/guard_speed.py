"""A guard's latency and throughput on clean photos, beside the bare model's."""

from functools import partial
from pathlib import Path

import numpy as np

import perturblab as pl
from benchmarks.measure import record, timed
from perturblab.core.console import run_script
from perturblab.core.runtime import choose_device
from perturblab.vision.models.runtime import tune_process

_CALIBRATION = 40


def main(images: Path, models: str = "mobilenetv2_100.ra_in1k resnet50.tv_in1k", count: int = 32) -> None:
    """Images are decoded and resized beforehand, for all alike."""
    figures: dict[str, dict] = {}
    for name in models.split():
        model = pl.load_classifier(name, tune_process(choose_device()))
        pixels = np.array(pl.clean_set(model, images, labelled=False, limit=_CALIBRATION + count).images)
        fit, traffic = partial(pl.Guard.fit, model, pixels[:_CALIBRATION], test=False), pixels[_CALIBRATION:]
        ways = {"bare model": model.logits, "fusion": fit(detector="fusion").check, "default": fit().check}
        figures[name] = {}
        for way, judge in ways.items():
            judge(traffic[:1])
            latency = np.median([timed(partial(judge, image[None]))[0] for image in traffic])
            throughput = len(traffic) / timed(partial(judge, traffic))[0]
            figures[name][way] = {"milliseconds_alone": 1000 * float(latency), "images_per_second": throughput}
    record("guard_speed", {"images": count, "models": figures})


if __name__ == "__main__":
    run_script(main)
