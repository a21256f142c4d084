"""The page as Chromium shows it, and the summaries beside it."""

import json
import shutil
from dataclasses import replace

import pytest
from selenium.webdriver.support.select import Select

from perturblab.core.files import write_csv, write_json_lines
from perturblab.core.results import Row
from perturblab.report.page.news import News
from perturblab.report.page.render import write_report
from perturblab.report.page.summary import as_text
from perturblab.report.page.tracks import Track
from perturblab.report.tables.answers import answers
from perturblab.report.tables.table import make_tables
from tests.report.conftest import HOSTILE, SETTINGS, vision_rows


@pytest.fixture(scope="module")
def report(sources, tmp_path_factory):
    write_report(folder := tmp_path_factory.mktemp("out") / "report", sources, SETTINGS)
    return folder


class Page:
    def __init__(self, browser, folder, width=1200):
        self.browser = browser
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get((folder / "index.html").as_uri())
        assert not browser.get_log("browser")  # a script's error, or a request that the page's policy blocked

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def each(self, selector, expression="e.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.browser.execute_script(script, selector)

    def choose(self, selector, value):
        Select(self.find(selector)).select_by_value(value)


@pytest.fixture
def page(browser, report):
    return Page(browser, report)


def test_it_opens_with_the_answers_and_a_ranking_that_is_not_cut_off(page):
    assert page.each(".headline b") == ["span", "score_cam_8"]
    assert max(page.each(".headline", "e.getBoundingClientRect().bottom")) < 800
    assert page.each(".cards tbody th", "e.firstChild.textContent")[:4] == [
        "span",
        "bert_crf",
        "score_cam_8",
        "score_cam_7",
    ]
    assert page.each("#leaderboards .scroll", "e.scrollWidth - e.clientWidth + e.scrollHeight - e.clientHeight") == [
        0,
        0,
    ]
    assert {"AUROC", "F1", "Caught", "OSPA"} <= set(page.each("#terms dt"))
    assert page.each(".warning") == ["Site b failed: HTTP 403"]


def test_it_fits_400_pixels_with_everything_open(browser, report):
    page = Page(browser, report, 400)
    page.each("details", "e.open = true")
    assert page.each("html, #leaderboards .scroll", "e.scrollWidth - e.clientWidth") == [0, 0, 0]
    assert all(source.startswith("data:") for source in page.each("[src]", "e.src"))


def test_exercises_are_filtered_and_lead_to_their_sentences_and_articles(page):
    def listed():
        return sorted(page.each(".exercise li", "e.firstChild.textContent.match(/海区(.)/)[1]"))

    assert page.each("#timeline button", "e.title") == [
        "2025-03: 1 exercise",
        "2025-04: 0 exercises",
        "2025-05: 2 exercises",
    ]
    assert page.each(".exercise a", "e.host") == ["news.invalid"] * 2
    page.find("#timeline button").click()
    assert listed() == ["1"]
    page.choose("#exercise-period", "")
    page.choose("#exercise-country", "USA")
    assert listed() == ["2", "3"]
    page.find("#exercise-new").click()
    assert listed() == ["3"]
    page.find("#exercise-new").click()
    page.find("#exercise-search").send_keys("japan")
    assert listed() == ["2"]
    page.find(".exercise summary").click()
    page.find(".exercise li button").click()
    assert "报道2" in page.find("#article h3").text


def test_an_article_shows_its_events_by_trigger_and_no_right_argument_in_red(page):
    page.choose("#article-error", "boundary")
    assert page.each("#article h3", "e.firstChild.textContent") == [HOSTILE]
    assert page.each(".event", "[...e.querySelectorAll('b, dd')].map(part => part.textContent)") == [
        ["演习 ", "甲国海军", "甲国 not labelled", "东湾 missed"],
        ["演练 ", "陆军 wrong boundary, should be 乙国陆军", "明天"],
    ]
    marks = "#article mark", "`${e.textContent} ${e.className}`"
    second = ["陆军 near", "明天 right", "演练 trigger"]
    assert page.each(*marks) == ["甲国 right flawed", "海军 right", "东湾 missed", "演习 trigger", *second]
    page.find(".event:last-child button").click()
    assert page.each(*marks) == second


def test_missed_attacks_and_false_alarms_are_pictured(page):
    assert page.each("#mistake-list summary") == ["patch: missed 1 of 2", "clean images: flagged 1 of 2"]
    assert page.each("figcaption", "e.innerText") == ["cat → dog\nb.jpg, score -0.25", "cat\na.jpg, score 3.5"]
    shade = (
        "(c => (c.drawImage(e, 0, 0), c.getImageData(0, 0, 1, 1).data[0]))(new OffscreenCanvas(1, 1).getContext('2d'))"
    )
    assert page.each("figure img", shade) == [255, 0]


def test_a_missing_track_and_an_outdated_one_say_so(browser, sources, tmp_path):
    shutil.copytree(sources.tables / "vision", tmp_path / "tables/vision")
    alone = replace(
        sources, tables=tmp_path / "tables", crawl=tmp_path, exercises=tmp_path, vision=tmp_path, predictions=()
    )
    write_report(tmp_path / "report", alone, SETTINGS | {"detect": {"wiener_k": 2.0}})
    page = Page(browser, tmp_path / "report")
    missing, outdated = page.each(".warning")
    assert missing == "The events track has not run."
    assert "detect.wiener_k changed" in outdated
    assert page.each(".answer small")[0].endswith("out of date")
    assert "detect.wiener_k" in (tmp_path / "report/summary.txt").read_text()


def test_ten_thousand_exercises_add_no_elements(browser, sources, tmp_path):
    shutil.copytree(sources.exercises, many := tmp_path / "exercises")
    first = json.loads((many / "exercises.jsonl").read_text().splitlines()[0])
    write_json_lines(many / "exercises.jsonl", (first | {"id": str(n)} for n in range(10_000)))
    months = ({"id": str(n), "month": f"{2015 + n % 10}-{n % 12 + 1:02}"} for n in range(10_000))
    write_csv(many / "exercises.csv", ["id", "month"], months)
    write_report(tmp_path / "report", replace(sources, exercises=many), SETTINGS)
    page = Page(browser, tmp_path / "report")
    assert len(page.each("#exercises *", "0")) < 400
    page.find("#timeline button").click()
    assert page.each("#exercise-count") == ["1,000 of 10,000 exercises, newest first"]
    assert len(page.each("#timeline button")) == 12


def test_the_news_summary_counts_what_is_new(report):
    text = (report / "news.md").read_text()
    assert "3 articles, 1 new in the last crawl. 3 exercises in 3 articles (labels: rules), 1 in the new ones." in text
    assert ("海区3" in text, "海区2" in text, "**Site b failed: HTTP 403**" in text) == (True, False, True)


@pytest.mark.parametrize("models", [1, 6, 30])
def test_the_text_summary_is_one_screen(report, models):
    rows = [Row(**vars(row) | {"key": row.key | {"model": f"m{n}"}}) for n in range(models) for row in vision_rows()]
    track = Track("vision", report, answers=list(answers(make_tables(rows))))
    lines = as_text(["heading"], [track], News(), "footer").splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert f"m{min(models, 10) - 1}: score_cam_8 catches 70.0%" in "".join(lines)
