"""How long Chromium takes to open the report of a large crawl, in which every article reports an exercise."""

import random
import shutil
import tempfile
from pathlib import Path

from selenium.webdriver import Chrome, ChromeOptions, ChromeService

from benchmarks.measure import record
from benchmarks.news_mocks import made_up_article
from perturblab.core.console import run_script
from perturblab.events.data.formats import write_records
from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.exercises import ExerciseTable
from perturblab.report.page.render import Sources, write_report

_COUNTRIES = ("中国", "美国", "日本", "韩国", "印度", "法国", "英国", "泰国", "越南", "埃及", "巴西", "智利")


def main(articles: int = 10_000, tables: Path = Path("work/tables"), vision: Path = Path("work/vision")) -> None:
    """The page also holds the tables and pictures of the last run, if there was one."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_records(folder / "labelled.jsonl", map(_article, range(articles)))
        exercises = ExerciseTable.of(folder / "labelled.jsonl")
        exercises.write(folder / "exercises")
        write_report(folder / "report", Sources(tables, folder, folder / "exercises", vision), {"profile": "demo"})
        page = folder / "report/index.html"
        sizes = {
            "articles": articles,
            "exercises": len(exercises.rows),
            "megabytes": round(page.stat().st_size / 1e6, 1),
        }
        record("report_page", sizes | _open(page))


def _article(number: int) -> Record:
    story, (first, second) = made_up_article(number), random.Random(number).sample(_COUNTRIES, 2)
    place = story.title[:4]
    text = f"{first}与{second}今天在{place}举行联合演习，{story.text}"
    spans = (("国家", first), ("国家", second), ("开始时间", "今天"), ("地点", place))
    arguments = tuple(Argument(role, span, text.index(span)) for role, span in spans)
    event = Event("军事-多国联合军演", "演习", text.index("演习"), arguments)
    return Record(str(number), text, (event,), "rules", {"title": story.title, "date": story.date})


def _open(page: Path) -> dict[str, float]:
    options = ChromeOptions()
    options.binary_location = shutil.which("chromium") or "chromium"
    for switch in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(switch)
    with Chrome(options, ChromeService(shutil.which("chromedriver") or "chromedriver")) as browser:
        browser.execute_cdp_cmd("Performance.enable", {})
        browser.get(page.as_uri())
        seconds = browser.execute_script("return performance.getEntriesByType('navigation')[0].duration / 1000")
        metrics = {
            one["name"]: one["value"] for one in browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
        }
    return {"seconds": round(seconds, 2), "renderer_cpu_seconds": round(metrics["ProcessTime"], 2)}


if __name__ == "__main__":
    run_script(main)
