"""dvc.yaml, as DVC resolves it for each profile, against the code that its stages run."""

import re
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from flows import tracks
from flows.graph import read_graph, with_upstream
from perturblab.core.errors import InputError
from perturblab.core.fingerprints import imported_names
from perturblab.core.yaml_files import read_yaml
from perturblab.settings.load import load_settings
from perturblab.workspace.create import init_workspace
from perturblab.workspace.profiles import apply_profile
from stages.results import require_trained, result_files
from stages.support.code import NO_EFFECT, code_behind
from stages.support.declarations import ABSENT, declaration, value_at

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module", params=["demo", "cpu", "paper"])
def profile(request, tmp_path_factory):
    workspace = tmp_path_factory.mktemp(request.param)
    init_workspace(workspace)
    apply_profile(request.param, workspace)
    with chdir(workspace):
        return workspace, read_graph(), load_settings()


@pytest.fixture
def pipeline(profile, monkeypatch):
    monkeypatch.chdir(profile[0])
    return profile[1:]


def code_stamp(stage):
    return next(dep for dep in stage.deps if dep.parent.name == "code")


def test_each_stage_is_described_and_depends_on_the_code_of_its_script(pipeline):
    graph, _ = pipeline
    assert all(stage.desc for stage in graph.values())
    for stage in (stage for name, stage in graph.items() if name != "settings"):
        assert code_stamp(stage).stem == re.search(r"-m stages\.(\w+)", str(stage.command))[1]


def test_the_code_behind_a_script_covers_what_importing_it_loads(monkeypatch):
    monkeypatch.chdir(ROOT)
    code = "import sys, perturblab.settings.load; old = set(sys.modules); import stages.split, stages.report;"
    code += "print(*(sys.modules[name].__file__ for name in sys.modules.keys() - old if name.startswith('perturblab')))"
    loaded = set(map(Path, subprocess.check_output([sys.executable, "-c", code], text=True).split()))
    listed = code_behind(Path("stages/split.py")) | code_behind(Path("stages/report.py"))
    assert len(loaded) > 20
    assert loaded - NO_EFFECT <= listed
    assert ROOT / "perturblab/report/page/report.js" in listed


@pytest.mark.parametrize("edited", ["core/console.py", "events/data/download.py", "news/pages/article.py"])
def test_editing_code_that_training_never_runs_retrains_nothing(pipeline, edited):
    graph, _ = pipeline
    assert (path := ROOT / "perturblab" / edited).is_file()
    for script in {code_stamp(stage).stem for stage in graph.values() if stage.heavy}:
        assert path not in code_behind(Path(f"stages/{script}.py"))
    assert ROOT / "perturblab/events/training/trainer.py" in code_behind(Path("stages/train.py"))


def test_settings_are_checked_before_any_stage_and_inputs_before_any_heavy_one(pipeline):
    graph, _ = pipeline
    for name, stage in graph.items():
        before = with_upstream(graph, [name])
        assert "settings" in before
        assert not stage.heavy or {"inputs@events", "inputs@vision"} & before


def test_a_stage_reads_its_own_declaration_as_dvc_does(pipeline):
    graph, _ = pipeline
    params = read_yaml(Path("params.yaml"))
    for name, stage in graph.items():
        declared = declaration(name, params)
        assert set(declared.deps) - {Path("params.yaml")} == set(stage.deps) - {Path("params.yaml")}, name
        assert ABSENT not in [value_at(params, key) for key in declared.params], name


def test_the_tables_read_exactly_the_results_that_the_graph_makes(pipeline):
    graph, settings = pipeline
    for track in ("events", "vision"):
        folder = Path("work/results", track)
        made = {out for stage in graph.values() for out in stage.outs if out.is_relative_to(folder)}
        assert {folder / name for name in result_files(settings, track)} == made


def test_an_extraction_must_name_a_model_that_is_trained(pipeline):
    _, settings = pipeline
    require_trained(settings)
    without_data = settings.model_copy(update={"labels": settings.labels.model_copy(update={"datasets": {}})})
    with pytest.raises(InputError, match=r"events\.extractions\.exercises\.model: no stage trains"):
        require_trained(without_data)


def test_no_training_or_attack_comes_after_a_detector_or_the_other_track(pipeline):
    graph, _ = pipeline
    for group, foreign in (("train", "perturblab/vision"), ("attack", "perturblab/vision/detectors")):
        for name in with_upstream(graph, [name for name in graph if name.startswith(f"{group}@")]):
            assert not any(dep.is_relative_to(foreign) or Path(foreign).is_relative_to(dep) for dep in graph[name].deps)
    shared = tracks.select(graph, "events").keys() & tracks.select(graph, "vision").keys()
    assert shared == {"settings"}
    assert graph.keys() - tracks.select(graph, "events").keys() - tracks.select(graph, "vision").keys() == {"report"}


def test_a_news_refresh_trains_only_when_there_is_no_model(pipeline, tmp_path):
    graph, settings = pipeline
    with chdir(tmp_path):
        assert any(name.startswith(("train@", "transfer@")) for name in tracks.select(graph, "news"))
        for out in (out for stage in graph.values() for out in stage.outs):
            out.mkdir(parents=True, exist_ok=True)
        extractions = {f"extract@{name}" for name in settings.events.extractions}
        assert tracks.select(graph, "news").keys() >= {"crawl", "corpus", "exercises", *extractions}
        assert not [name for name, stage in tracks.select(graph, "news").items() if stage.heavy]


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("perturblab", ("dvc", "prefect", "flows", "stages")),
        ("stages", ("dvc", "prefect", "flows")),
        ("perturblab/events", ("perturblab.vision", "perturblab.news")),
        ("perturblab/vision", ("perturblab.events", "perturblab.news")),
        ("perturblab/news", ("perturblab.events", "perturblab.vision")),
    ],
)
def test_imports_run_one_way(folder, forbidden):
    for path in (ROOT / folder).rglob("*.py"):
        assert not [name for name, _ in imported_names(path.read_bytes()) if name.startswith(forbidden)], path


def test_a_stage_declares_every_path_of_its_command():
    """A cluster node gets only what is declared. It can do without a cache."""
    for name, entry in YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"].items():
        stage = entry.get("do", entry)
        command = stage["cmd"] if isinstance(stage["cmd"], str) else stage["cmd"][0]
        declared = [one if isinstance(one, str) else next(iter(one)) for one in stage.get("deps", []) + stage["outs"]]
        for path in (Path(word) for word in command.split() if re.match("work/(?!cache/)", word)):
            assert any(path.is_relative_to(one) or Path(one).is_relative_to(path) for one in declared), (name, path)
