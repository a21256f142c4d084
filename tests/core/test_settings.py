import pytest

from perturblab.core.errors import InputError
from perturblab.settings.load import Settings, load_settings, require_inputs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sead: 1\n", r":1: unknown setting sead; did you mean seed\?"),
        ("seed: 1\nevents:\n  training:\n    epocs: 2\n", r":4: unknown setting events.training.epocs; .* epochs\?"),
        ("device: gpu\n", ":1: device: "),
        ("schedule:\n  news: every day\n", ":2: schedule.news: not a cron expression"),
        ("schedule:\n  timezone: Mars/Olympus\n", ":2: schedule.timezone: "),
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


def test_a_missing_folder_is_named_with_its_setting(tmp_path):
    (tmp_path / "params.yaml").write_text("vision:\n  images: {folder: no/such photos}\n")
    with pytest.raises(InputError, match=r"vision\.images\.folder: no/such photos does not exist"):
        require_inputs(load_settings(tmp_path / "params.yaml"))


def test_data_under_dvc_add_need_not_be_checked_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("data/corrections", "data/schemas/jsee.jsonl", "raw"):
        (tmp_path / folder).mkdir(parents=True)
    settings = Settings.model_validate({"vision": {"images": {"folder": "raw/photos/val"}}})
    with pytest.raises(InputError, match="raw/photos/val does not exist"):
        require_inputs(settings)
    (tmp_path / "raw/photos.dvc").touch()
    require_inputs(settings)
