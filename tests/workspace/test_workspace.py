import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from perturblab.core.errors import InputError
from perturblab.settings.load import load_settings
from perturblab.workspace.create import init_workspace
from perturblab.workspace.git import git
from perturblab.workspace.profiles import apply_profile

ROOT = Path(__file__).parents[2]
PROFILES = ("demo", "cpu", "paper")


@pytest.fixture
def workspace(tmp_path):
    init_workspace(tmp_path / "我的 project")
    apply_profile("demo", tmp_path / "我的 project")
    return tmp_path / "我的 project"


def load(path):
    return YAML(typ="safe").load(path)


@pytest.mark.parametrize("name", PROFILES)
def test_a_profile_sets_its_keys_and_switching_back_restores_every_byte(workspace, name):
    params = workspace / "params.yaml"
    params.write_text(params.read_text().replace("\nseed: 0", "\n# my own remark\nseed: 7"))
    before, expected = params.read_text(), load(params)
    for section, values in load(workspace / f"profiles/{name}.yaml").items():
        expected[section] = expected[section] | values if isinstance(values, dict) else values
    apply_profile(name, workspace)
    assert load(params) == expected
    apply_profile("demo", workspace)
    assert params.read_text() == before


def test_a_new_workspace_has_the_folder_for_the_users_files(workspace):
    assert (workspace / "data/raw").is_dir()


def test_a_profile_keeps_the_sites_data_sets_and_attacks_that_the_user_added(workspace, caplog):
    params = workspace / "params.yaml"
    site = "    mine:  # my paper\n      lists:\n        - url: https://news.example/\n      articles: html$\n"
    added = {
        "  sites:  # see docs/crawling.md\n": site,
        "  datasets:  # each is split into work/events/data/NAME\n": "    duee: {path: /my/duee}\n    own: {path: b}\n",
        "    bim_linf: {method: bim_linf}\n": "    weak: {method: bim_linf, strength: 1/255}  # mine\n",
    }
    text = params.read_text().replace("epochs: 2\n", "epochs: 77\n")
    for line, own in added.items():
        assert line in text
        text = text.replace(line, line + own)
    params.write_text(text)
    before = load(params)
    caplog.set_level("INFO")
    for name in ("cpu", "paper", "demo"):
        apply_profile(name, workspace)
        now, shipped = load(params), load(workspace / f"profiles/{name}.yaml")
        for section, key, *own in (
            ("news", "sites", "mine"),
            ("labels", "datasets", "duee", "own"),
            ("vision", "attacks", "weak"),
        ):
            assert now[section][key] == shipped[section][key] | {entry: before[section][key][entry] for entry in own}
    assert "# my paper" in params.read_text()
    assert "replaced your events.training" in caplog.text
    assert "epochs: 77" in caplog.text


def test_the_shipped_settings_are_the_demo_profile(workspace):
    assert load(workspace / "params.yaml") == load(ROOT / "params.yaml")


def test_the_profiles_name_the_same_keys_so_none_inherits_anothers_data():
    def keys(name):
        sections = load(ROOT / f"profiles/{name}.yaml")
        return {(section, key) for section in sections.keys() - {"profile"} for key in sections[section]}

    assert keys("demo") == keys("cpu") == keys("paper")


@pytest.mark.parametrize(("text", "message"), [("seed: many\n", "nothing changed"), ("sed: 1\n", "sed is not in")])
def test_a_bad_profile_changes_nothing(workspace, text, message):
    before = (workspace / "params.yaml").read_bytes()
    (workspace / "profiles/mine.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        apply_profile("mine", workspace)
    assert (workspace / "params.yaml").read_bytes() == before


def test_the_profile_command_names_the_choices(workspace, cli):
    run = cli("profile", "gpu", cwd=workspace)
    assert (run.returncode, run.stderr) == (1, "error: unknown profile 'gpu'; choose from cpu, demo, paper\n")
    assert "vision.models" in json.loads(cli("profile", "cpu", cwd=workspace).stdout)["changed"]


def test_init_never_loses_the_users_files(workspace, tmp_path):
    with pytest.raises(InputError, match="not empty"):
        init_workspace(tmp_path)
    (workspace / "stages/train.py").write_text("mine")
    (workspace / "params.yaml").write_text("seed: 5  # mine\ndetect: {draws: 3}\n")
    (workspace / "plugins/mine.py").write_text("mine")
    settings = load_settings(workspace / "params.yaml")
    assert init_workspace(workspace) == []
    with pytest.raises(InputError, match="commit your changes"):
        init_workspace(workspace, update=True)
    git("add", "-A", cwd=workspace)
    git("-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m", "start", cwd=workspace)
    init_workspace(workspace, update=True)
    assert (workspace / "stages/train.py").read_bytes() == (ROOT / "stages/train.py").read_bytes()
    assert (workspace / "plugins/mine.py").read_text() == "mine"
    assert (workspace / "params.yaml").read_text().startswith("seed: 5  # mine\n")
    assert load_settings(workspace / "params.yaml") == settings
    assert load(workspace / "params.yaml")["detect"].keys() == load(ROOT / "params.yaml")["detect"].keys()


def test_the_wheel_installs_one_package_that_makes_the_same_workspace(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert [path.name for path in (tmp_path / "site").iterdir() if path.suffix != ".dist-info"] == ["perturblab"]
    subprocess.run([sys.executable, "-m", "perturblab", "init", tmp_path / "made"], cwd=tmp_path / "site", check=True)
    assert (tmp_path / "made/perturblab").resolve() == tmp_path / "site/perturblab"
    for name in init_workspace(tmp_path / "from checkout"):
        assert (tmp_path / "made" / name).read_bytes() == (ROOT / name).read_bytes()


def test_help_imports_nothing_heavy():
    code = "import sys, perturblab.cli; print({'torch', 'numpy', 'dvc', 'prefect'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT) == "set()\n"
