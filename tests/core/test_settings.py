from datetime import UTC, datetime
from itertools import islice

import pytest
from cronsim import CronSim
from prefect._vendor.croniter import croniter

from perturblab.core.errors import InputError
from perturblab.settings.load import check_inputs, load_settings
from perturblab.settings.schedule import ScheduleSettings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sead: 1\n", r":1: unknown setting sead; did you mean seed\?"),
        ("seed: 1\nevents:\n  training:\n    epocs: 2\n", r":4: unknown setting events.training.epocs; .* epochs\?"),
        ("device: gpu\n", ":1: device: "),
        ("schedule:\n  news: every day\n", ":2: schedule.news: not a cron expression"),
        ("schedule:\n  timezone: Mars/Olympus\n", ":2: schedule.timezone: "),
        ("schedule:\n  news: 0 0 6 * * *\n", ":2: schedule.news: expected five fields"),
        ("schedule:\n  news: 0 0 * * 5L\n", ":2: schedule.news: Prefect does not read"),
        ("news:\n  as_of: 2027-01-04\n", ':2: news.as_of: .* write "2027-01-04"'),
        ("labels:\n  datasets:\n    2024: {path: a}\n", ':3: labels.datasets.2024: .* write "2024"'),
        ("labels:\n  datasets:\n    x;touch y: {path: a}\n", ":3: labels.datasets.x;touch y"),
        (
            "news:\n  sites:\n    a:\n      lists:\n        - url: http://a.b\n          mroe: x\n",
            ":6: unknown setting",
        ),
        ("seed: 1\nseed: 2\n", ":2: invalid YAML: found duplicate key"),
        ("news:\n\tas_of: 1\n", ":2: invalid YAML"),
    ],
)
def test_a_bad_setting_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_settings(tmp_path / "params.yaml")


def test_numbers_read_as_dvc_reads_them_whatever_the_editor_saved(tmp_path):
    text = "events:\n  training: {learning_rate: 1e-5}\n"
    (tmp_path / "params.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_settings(tmp_path / "params.yaml").events.training.learning_rate == 1e-5


def test_a_missing_folder_is_named_with_its_setting(tmp_path, caplog):
    (tmp_path / "params.yaml").write_text("vision:\n  images: {folder: no/such photos}\n")
    check_inputs(vision=load_settings(tmp_path / "params.yaml").vision)
    assert caplog.messages == ["vision.images.folder: no/such photos does not exist"]


@pytest.mark.parametrize(
    "cron", ["0 6 * * *", "*/20 1-3 * * mon-fri", "0 2 * * 7", "0 0 L * *", "5 4 1,15 * 3", "0 9 * * 5#2", "0 0 29 2 *"]
)
def test_a_schedule_that_is_accepted_means_the_same_to_prefect(cron):
    start = datetime(2027, 1, 4, 0, 1, tzinfo=UTC)
    checked, run = CronSim(ScheduleSettings(news=cron).news, start), croniter(cron, start)
    assert list(islice(checked, 12)) == [run.get_next(datetime) for _ in range(12)]
