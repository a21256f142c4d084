import csv
import runpy
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

from perturblab.core.files import write_json
from perturblab.core.results import read_rows
from perturblab.vision.cams.base import Cam
from perturblab.vision.detectors.views import ViewDetector
from perturblab.vision.models.load import model_spec

ATTACKS = ("fgsm_linf", "bim_linf")
DETECTORS = {
    "score_cam_wn": {"method": "cam", "cam": "score_cam", "edit": "wn"},
    "grad_cam_ei": {"method": "cam", "cam": "grad_cam", "edit": "ei"},
    "plain_noise": {"method": "cam", "cam": "uniform", "edit": "wn"},
    "fmd_wiener": {"method": "fmd", "filter": "wiener"},
    "squeezing": {"method": "squeezing"},
    "fusion": {"method": "fusion"},
    "mine": {"method": "mahalanobis:Mahalanobis", "shrinkage": 0.2},
}


def stage(name, *arguments):
    runpy.run_module(f"stages.{name}")["main"](*arguments)


@pytest.fixture
def plan(model_file, with_example):
    def write(**changes):
        vision = {
            "models": {"net": model_spec(str(model_file)).model_dump(mode="json") | {"pairs": 40}},
            "attacks": {attack: {"method": attack} for attack in ATTACKS},
        }
        detect = {"detectors": DETECTORS, "draws": 2, "clean_images": 0, "control_pairs": 5, "edit_images": 5}
        detect |= {"adaptive": {"images": 2, "steps": 2, "restarts": 0}, "study": {"pairs": 20}}
        write_json(Path("params.yaml"), {"device": "cpu", "vision": vision, "detect": detect | changes})
        stage("plan", Path("plans"))
        return {path.stem: path.read_bytes() for path in Path("plans").rglob("*.json")}

    return write


@pytest.mark.parametrize(
    ("change", "reruns"),
    [
        ({"wiener_k": 2.0}, {"fmd_wiener"}),
        ({"draws": 5}, {"score_cam_wn", "plain_noise", "study"}),
        ({"exact_score_cam": True}, {"score_cam_wn", "maps", "study"}),
        ({"layers": {"net": "late"}}, {"score_cam_wn", "grad_cam_ei", "maps", "study"}),
        ({"detectors": DETECTORS | {"new": {"method": "fmd_median"}}}, {"new", "maps"}),
    ],
)
def test_a_setting_changes_only_the_plans_that_read_it(plan, change, reruns):
    assert {name for name, _ in plan().items() ^ plan(**change).items()} == reruns


def test_the_stages_write_every_table_and_repeat_no_work(plan, work, monkeypatch):
    plan()
    inputs = Path("plans/net"), work / "clean", work

    def detect(name):
        files = f"maps/detectors/{name}.npz", f"cache/{name}.npz", f"scores/{name}.csv", f"results/detect/{name}.json"
        stage("detect", "net", name, *inputs, *map(Path, files))

    stage("maps", "net", *inputs, Path("maps"), Path("gallery.png"))
    with monkeypatch.context() as patch:
        patch.delattr(Cam, "__call__")
        for name in DETECTORS:
            detect(name)
    for name in DETECTORS:
        stage(
            "adaptive",
            "net",
            name,
            *inputs,
            Path(f"cache/{name}.npz"),
            Path(name),
            Path(f"results/adaptive/{name}.json"),
        )
    stage("compare", "net", Path("scores"), Path("results/detect"), Path("results/compare.json"))
    stage("study", "net", *inputs, Path("maps/all.npz"), Path("study.npz"), Path("results/study.json"))

    rows = [row for path in Path("results").rglob("*.json") for row in read_rows(path)]
    assert len({(row.table, *row.key.values()) for row in rows}) == len(rows)
    counts = Counter(row.table for row in rows)
    assert counts.pop("roc") <= 20 * 14
    papers = {"cam": 6, "fmd": 12, "fmd_mixed": 18, "cam_layers": 3, "ospa": 5}
    assert counts == papers | {"detectors": 14, "edits": 49, "ranking": 7, "adaptive": 7, "adaptive_budgets": 21}
    strengths = [row.values["strength"] for row in rows if row.table == "ospa"]
    assert strengths[0] > strengths[-1]
    assert Image.open("gallery.png").size == (6 * 196, 2 * 224)
    with Path("scores/mine.csv").open() as file:
        assert Counter(row["kind"] for row in csv.DictReader(file))["adversarial"] == 80

    def outputs():
        return {path: path.read_bytes() for folder in ("maps", "cache", "scores") for path in Path(folder).rglob("*.*")}

    before = outputs()
    plan(detectors=DETECTORS | {"new": {"method": "fmd_median"}})
    monkeypatch.delattr(Cam, "__call__")
    monkeypatch.delattr(ViewDetector, "answers")
    stage("maps", "net", *inputs, Path("maps"), Path("gallery.png"))
    detect("score_cam_wn")
    assert outputs().items() > before.items()
