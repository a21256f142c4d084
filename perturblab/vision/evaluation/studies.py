"""Score-CAM with weighted noise, by layer (the paper's Table 3) and by the share of clean labels kept (Table 4)."""

from collections.abc import Iterator

from perturblab.core.errors import InputError
from perturblab.core.results import Row
from perturblab.vision.cams.layers import resolution_layers
from perturblab.vision.detectors.cam_edit import CamEdit
from perturblab.vision.evaluation.trial import Trial


def layer_study(trial: Trial) -> Iterator[Row]:
    bench = trial.bench
    by_resolution = resolution_layers(bench.model)
    chosen = bench.settings.study.layers
    for layer in by_resolution if chosen is None else chosen:
        if isinstance(layer, int):
            if layer > len(by_resolution):
                raise InputError(f"detect.study.layers has {layer}; the model has {len(by_resolution)} resolutions")
            layer = by_resolution[layer - 1]
        edit = CamEdit(bench.cam("score_cam", layer), "wn", bench.seed)
        shape = edit.cam.tap(trial.measured.pixels(trial.rows[:1]))[1].shape[1:]
        values = trial.outcome(edit, bench.tune(edit, trial.twins)) | {"channels": shape[0], "height": shape[1]}
        yield trial.row("cam_layers", {"layer": layer}, values, "×".join(map(str, shape)))


def ospa_study(trial: Trial) -> Iterator[Row]:
    bench = trial.bench
    edit = CamEdit(bench.cam("score_cam"), "wn", bench.seed)
    for ospa in sorted(set(bench.settings.study.ospa)):
        values = trial.outcome(edit, bench.tune(edit, trial.twins, ospa=ospa))
        yield trial.row("ospa", {"target": f"{ospa:g}"}, values, f"layer {bench.layer}")
