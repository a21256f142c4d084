import csv
import json
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from lxml import html
from markdown_it import MarkdownIt

from perturblab.core.results import Basis, Row
from perturblab.report.tables.answers import answers
from perturblab.report.tables.published import Papers, published_table
from perturblab.report.tables.table import make_tables
from tests.report.conftest import HOSTILE, event_rows, vision_rows

WHOLE = Basis("DuEE 1.0 (official splits)", "annotators", "google-bert/bert-base-chinese", 1498)
IMAGENET = Basis("imagenet", "folder names", "timm resnet50.tv_in1k", 500)


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def rendered(path):
    return html.fromstring(MarkdownIt().enable("table").render(path.read_text()))


def test_metrics_hold_the_values_alone_under_short_keys(sources):
    metrics = sources.tables.parent / "metrics"
    values = json.loads((metrics / "events.json").read_text())
    assert (values["events"]["duee"]["span"]["2"]["f1"], values["mine"]) == (0.75, {"x": {"step": 0.0003922}})
    span = values["event_ranking"]["duee"]["span"]
    assert (span["rank"], span["f1"], span["f1_sd"], span["seeds"]) == (1, 0.72, 0.0265, 3)  # √(0.0014 / 2)
    assert read_csv(metrics / "events/plots/training_curve.csv") == [
        {"panel": "duee", "line": "span 0", "step": "5.0", "dev_f1": "0.25"}
    ]
    row = read_csv(metrics / "events/events.csv")[0]
    assert [row[name] for name in ("data", "labels", "weights", "samples")] == [
        "toy data",
        "model-labelled",
        "random",
        "40",
    ]
    assert "only show the pipeline working" in row["note"]
    assert "paper_f1" not in row


@pytest.mark.parametrize(
    ("change", "is_comparable"),
    [
        ({}, True),
        ({"weights": "google-bert/bert-base-chinese, first 1 of 12 layers"}, False),
        ({"weights": "FacebookAI/xlm-roberta-base"}, False),
        ({"data": "my articles (split 8:1:1)"}, False),
        ({"data": "DuEE 1.0 (official splits; 100 of 11908 training documents)"}, False),
        ({"samples": 13}, False),
    ],
)
def test_the_papers_f1_stands_only_beside_comparable_work(change, is_comparable):
    row = Row("events", {"dataset": "duee", "system": "bert_crf", "seed": "0"}, {"f1": 0.7}, replace(WHOLE, **change))
    tables = make_tables([row])
    assert tables["events"].records()[0].get("paper_f1") == (0.7375 if is_comparable else None)
    assert ("70.0 against 73.8" in next(answers(tables)).papers) == is_comparable


@pytest.mark.parametrize(
    ("change", "success", "is_comparable"),
    [
        ({}, 0.9, True),
        ({}, 1.0, False),
        ({"weights": "timm mobilenetv2_100.ra_in1k"}, 0.9, False),
        ({"weights": "net.py:Digits with digits.safetensors"}, 0.9, False),
        ({"weights": "resnet50 with mine.safetensors"}, 0.9, False),
        ({"labels": "the model's own predictions"}, 0.9, False),
    ],
)
def test_a_model_is_comparable_by_its_weights_and_not_its_name(change, success, is_comparable):
    key, basis = {"model": "resnet101", "attack": "bim_linf"}, replace(IMAGENET, **change)
    row = Row("attacks", key, {"success_rate": success}, basis)
    assert Papers([row]).values(row) == ({"success_rate": 0.9334} if is_comparable else {})


def test_the_published_cam_table_has_the_papers_mean():
    rates = [float(r["detected"]) for r in published_table("cam") if (r["cam"], r["edit"]) == ("score_cam", "wn")]
    assert (len(rates), round(sum(rates) / 30, 3)) == (30, 0.631)


def test_an_answer_says_how_sure_it_is():
    rows = list(event_rows())
    [tested] = answers(make_tables(rows))
    [untested] = answers(make_tables([row for row in rows if row.table != "event_pairs"]))
    assert (tested.winner, tested.result) == ("span", "scores 72.0 ± 2.6 F1 on 40 documents")
    assert (tested.doubt, untested.doubt) == ("clearly ahead of bert_crf", "not clearly ahead of bert_crf")
    [detector] = answers(make_tables(vision_rows()))
    assert (detector.winner, detector.doubt) == ("score_cam_8", "not clearly ahead of score_cam_7")
    assert detector.result == "catches 70.0% at 5% false alarms, worst attack 45.0%"
    assert "38.0% of 50 images after the harmless edit jpeg" in detector.details["Where it fails"]


def test_users_text_stays_text_in_every_format(sources):
    assert read_csv(sources.tables.parent / "metrics/events/event_roles.csv")[0]["role"] == f"'{HOSTILE}"
    assert rendered(sources.tables / "events/event_roles.md").find(".//td").text == HOSTILE
    assert r"50\% \textbackslash{}input\{d\}" in (sources.tables / "events/event_roles.tex").read_text()


def test_the_summary_is_ranked_and_narrow(sources):
    rows = [[cell.text_content() for cell in row] for row in rendered(sources.tables / "vision/summary.md").iter("tr")]
    assert rows[1:3] == [["score_cam_8", "70.0%", "45.0%", "4.0%"], ["score_cam_7", "65.0%", "40.0%", "4.0%"]]


def test_latex_has_means_with_deviations_and_the_best_in_bold(sources):
    text = (sources.tables / "events/systems_by_dataset.tex").read_text()
    assert r"span & {\fontseries{b}\selectfont 72.0}\,{\scriptsize $\pm$ 2.6} \\" in text
    assert r"bert\_crf & 62.0\,{\scriptsize $\pm$ 2.0} \\" in text
    assert r"\caption{Systems by data set. F1, mean $\pm$ sd over seeds." in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex (texlive-latex-recommended)")
def test_every_latex_table_and_plot_compiles_and_fits_the_page(sources, tmp_path):
    pasted = [path.read_text() for path in sorted(sources.tables.glob("*/*.tex"))]
    pasted += [rf"\includegraphics{{{path}}}" for path in sources.tables.glob("*/plots/*.pdf")]
    preamble = r"\documentclass{article}\usepackage{booktabs,longtable,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n\n\\clearpage\n".join([preamble, *pasted, r"\end{document}"]))
    result = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b"")
    log = result.stdout.decode(errors="replace")
    assert result.returncode == 0, log[-1000:]
    assert len(pasted) > 10
    assert not re.findall("Overfull.*|Float too large.*|.*multiply defined", log)


def test_the_roc_has_a_log_axis_and_its_areas(sources):
    plot = html.parse(sources.tables / "vision/plots/roc-net-bim_linf.svg")
    places = {text.text: float(text.get("x")) for text in reversed(plot.xpath("//text[@x]"))}
    assert {"score_cam_0 (0.775)", "score_cam_1 (0.800)"} <= set(places)
    assert places["10"] - places["1"] == pytest.approx(places["100"] - places["10"], abs=0.01)
