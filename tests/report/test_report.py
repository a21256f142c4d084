import csv
import json

import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

from perturblab.core.results import Basis, Row
from perturblab.events.data.formats import write_records
from perturblab.events.data.records import Argument, Event, Record
from perturblab.report.page.render import Predictions, write_report
from perturblab.report.tables.export import write_tables
from perturblab.report.tables.published import published_table, published_values

BASIS = Basis("toy data", "model-labelled", "random", 12)
HOSTILE = "=<script>x</script> | [a](b) *c* 50% \\input{d}"
ROWS = [
    Row("events", {"dataset": "duee", "system": "bert_crf", "seed": "0"}, {"f1": 2 / 3}, BASIS),
    Row("event_roles", {"role": HOSTILE}, {"f1": 0.5, "gold": 3}, BASIS),
    Row("training_curve", {"dataset": "duee", "system": "span", "seed": "0", "step": "5"}, {"dev_f1": 0.25}, BASIS),
    Row("mine", {"name": "x"}, {"step": 0.1 / 255}, BASIS),
]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    write_tables(ROWS, "events", "demo", folder / "metrics", folder / "readable")
    return folder


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_metrics_hold_the_values_alone_under_short_keys(out):
    assert json.loads((out / "metrics.json").read_text()) == {
        "events": {"duee": {"bert_crf": {"0": {"f1": 0.6667}}}},
        "mine": {"x": {"step": 0.0003922}},
    }
    assert read_csv(out / "metrics/plots/training_curve.csv") == [
        {"panel": "duee", "line": "span 0", "step": "5.0", "dev_f1": "0.25"}
    ]


def test_a_table_gives_the_papers_figure_and_what_it_stands_on(out):
    (row,) = read_csv(out / "metrics/events.csv")
    stated = [row[column] for column in ("f1", "paper_f1", "data", "labels", "weights", "samples")]
    assert stated == ["0.6667", "0.7375", "toy data", "model-labelled", "random", "12"]
    assert "only show the pipeline working" in row["note"]


def test_a_model_that_the_paper_lacks_gets_the_mean_of_its_models():
    def paper(model, attack="bim_linf"):
        return published_values(Row("attacks", {"model": model, "attack": attack}, {"success_rate": 1}, BASIS))

    assert paper("resnet50") == {"success_rate": 0.9334}
    assert paper("mobilenetv2")["success_rate"] == pytest.approx((93.34 + 92.05 + 94.15 + 91.83 + 92.68) / 500)
    assert paper("resnet50", "my_attack") == {}


def test_the_published_cam_table_has_the_papers_mean():
    rates = [float(r["detected"]) for r in published_table("cam") if (r["cam"], r["edit"]) == ("score_cam", "wn")]
    assert (len(rates), round(sum(rates) / 30, 3)) == (30, 0.631)


def test_users_text_stays_text_in_every_format(out):
    assert read_csv(out / "metrics/event_roles.csv")[0]["role"] == f"'{HOSTILE}"
    rendered = MarkdownIt().enable("table").render((out / "readable/event_roles.md").read_text())
    assert BeautifulSoup(rendered, "lxml").td.text == HOSTILE
    assert r"50\% \textbackslash{}input\{d\}" in (out / "readable/event_roles.tex").read_text()


def test_the_page_marks_errors_and_needs_no_other_file(out, tmp_path):
    text = "<b>甲国海军在东湾演习"
    gold = (Argument("部队", "甲国海军", 3), Argument("地点", "东湾", 8))
    found = (Argument("部队", "甲国海军", 3), Argument("国家", "甲国", 3))
    for name, arguments in (("gold", gold), ("found", found)):
        record = Record("1", text, (Event("演习", arguments=arguments),), extra={"title": HOSTILE})
        write_records(tmp_path / name, [record])
    predictions = [Predictions("model", tmp_path / "gold", tmp_path / "found")]
    write_report(tmp_path / "report", {"events": out / "readable"}, predictions, [], {"profile": "demo"})

    page = BeautifulSoup((tmp_path / "report/index.html").read_text(), "lxml")
    marks = [(mark.text, *mark["class"]) for mark in page.select("article mark")]
    assert marks == [("甲国", "wrong"), ("海军", "right"), ("东湾", "missed")]
    assert (page.select_one("article h4").text, page.select_one(".text").text) == (HOSTILE, text)
    assert not page.select("script, link, b")
    assert [image["src"][:15] for image in page.select("img")] == ["data:image/png;"]
    assert "0.667" in (tmp_path / "report/summary.txt").read_text()
