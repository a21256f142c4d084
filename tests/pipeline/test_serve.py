"""`perturblab serve` with its own server and UI, stopped and started again, and seen in a browser."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
import requests

from flows.pages import PORT_OFFSET
from perturblab.news.crawler.loopback import QuietHandler, serve
from perturblab.workspace.create import init_workspace
from tests.pipeline.conftest import commit, dvc, edit_params, find, wait_until


def free_ports():
    while True:
        with suppress(OSError, OverflowError), socket.create_server(("127.0.0.1", 0)) as first:
            port = first.getsockname()[1]
            socket.create_server(("127.0.0.1", port + PORT_OFFSET)).close()
            return port


@contextmanager
def serving(folder):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    command = [sys.executable, "-m", "perturblab", "serve"]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits its being ignored
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, preexec_fn=heed_ctrl_c) as server:
        try:
            yield json.loads(server.stdout.readline())["ui"] + "/api"
        finally:
            server.send_signal(signal.SIGINT)
            server.communicate(timeout=120)


def deployments(api):
    """Once they are served."""

    def ready():
        found = {one["name"]: one for one in find(api, "deployments")}
        return len(found) == 4 and all(one["status"] == "READY" for one in found.values()) and found

    return wait_until(ready)


def post(api, path, body):
    return requests.post(f"{api}/{path}", json=body, timeout=30)


def state_of(api, run):
    return requests.get(f"{api}/flow_runs/{run['id']}", timeout=30).json()["state"]


@pytest.fixture
def study(tmp_path):
    init_workspace(tmp_path / "study")
    edit_params(tmp_path / "study", {"schedule.port": free_ports(), "schedule.retries": 0})
    commit(tmp_path / "study")
    return tmp_path / "study"


def test_a_restart_keeps_a_pause_and_closes_a_run_that_died(study):
    with serving(study) as api:
        news = deployments(api)["news"]
        assert all(one["description"] for one in news["parameter_openapi_schema"]["properties"].values())
        start = f"deployments/{news['id']}/create_flow_run"
        assert not post(api, start, {"parameters": {"jobs": -1}}).ok
        schedule = f"{api}/deployments/{news['id']}/schedules/{news['schedules'][0]['id']}"
        requests.patch(schedule, json={"active": False}, timeout=30).raise_for_status()
        dead = post(api, start, {"state": {"type": "RUNNING"}}).json()
    edit_params(study, {"schedule.full": None})
    with serving(study) as api:
        wait_until(lambda: not deployments(api)["full"]["schedules"])
        assert [one["active"] for one in deployments(api)["news"]["schedules"]] == [False]
        assert state_of(api, dead)["type"] == "CRASHED"


def test_of_the_missed_runs_one_is_kept_and_none_without_a_schedule():
    from prefect.client.schemas.objects import FlowRun

    from flows.history import missed_runs

    def run(track, days, auto=True):
        start = datetime.now(UTC) + timedelta(days)
        fields = {"parameters": {"track": track}, "expected_start_time": start, "auto_scheduled": auto}
        return FlowRun(name=f"{track}{days}", flow_id="0" * 32, **fields)

    runs = [run("news", -3), run("news", -1), run("news", -2), run("news", 1), run("full", -7), run("full", -4, False)]
    assert {one.name for one in missed_runs(runs, {"news"})} == {"news-3", "news-2", "full-7"}


def test_a_news_run_shows_its_new_articles_and_a_site_that_fails_in_the_browser(study, browser, cli):
    pages = {"/": '<a href="/1.html">演习</a>', "/1.html": f"<h1>演习</h1><p>{'两国海军举行联合演习。' * 30}</p>"}

    class Site(QuietHandler):
        def do_GET(self):
            status = 404 if self.path == "/robots.txt" else 200 if self.path in pages else 500
            self.reply(status, pages.get(self.path, "").encode())

    with serve(Site) as origin:
        site = {"lists": [{"url": f"{origin}/"}], "articles": "html$", "selectors": {"title": "h1", "text": "p"}}
        fetch = {"news.fetch.retries": 0, "news.fetch.delay": 0, "news.articles_per_crawl": 3}
        edit_params(study, {"news.sites.broken": site, "events.systems": {}, "events.extractions": {}} | fetch)
        assert dvc(study, "repro crawl").returncode == 0
        pages.clear()
        with serving(study) as api:
            run = post(api, f"deployments/{deployments(api)['news']['id']}/create_flow_run", {}).json()
            state = wait_until(lambda: (now := state_of(api, run))["type"] in ("COMPLETED", "FAILED") and now, 400)
            assert (state["type"], state["name"]) == ("FAILED", "Incomplete")
            assert "site broken failed" in state["message"]
            wait_until(lambda: [log for log in find(api, "logs") if log["level"] == 40 and "broken" in log["message"]])

            artifacts = {artifact["key"]: artifact for artifact in find(api, "artifacts")}
            browser.set_window_size(1280, 900)
            browser.get(f"{api.removesuffix('/api')}/artifacts/artifact/{artifacts['news']['id']}")
            wait_until(lambda: "3 new in the last crawl" in browser.find_element("tag name", "body").text)
            assert browser.execute_script("return document.body.scrollWidth <= innerWidth")

            link = re.search(r"http://[^)]+", artifacts["report"]["data"])[0]
            browser.get(link)
            assert "perturblab" in browser.title
            assert requests.get(link, headers={"Host": "elsewhere.example:80"}, timeout=30).status_code == 403
            again = cli("run", "--track", "news", cwd=study)
            assert (again.returncode, json.loads(again.stdout)["failed_sites"]) == (0, ["broken"])
