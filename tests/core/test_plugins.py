import sys
from collections import Counter
from pathlib import Path

import pytest

from perturblab.core.errors import InputError
from perturblab.core.fingerprints import code_files
from perturblab.core.plugins import Registry, plugin_digest
from perturblab.core.versions import check_version

TABLES = Registry("table", "builtins:dict", {"counter": "collections:Counter"}, given=1)
SOURCE = """
from own_helper import SCALE

class Mine(dict):
    def __init__(self, first, size: int = 2, rate=0.5, copy: bool = False):
        super().__init__(first=first, size=size * SCALE, rate=rate, copy=copy)
"""


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plugins").mkdir()
    Path("plugins/own_table.py").write_text(SOURCE)
    Path("plugins/own_helper.py").write_text("SCALE = 10\n")
    yield Path("plugins")
    sys.modules.pop("own_helper", None)


def test_built_in_and_own_classes_come_through_one_lookup(plugins):
    path = sys.path[:]
    assert TABLES.find("counter") is TABLES.find("collections:Counter") is TABLES.find(Counter) is Counter
    built = TABLES.build("own_table:Mine", "x", size="3", rate=1, copy="true")
    assert built == {"first": "x", "size": 30, "rate": 1.0, "copy": True}
    assert (TABLES.name_of(Counter), TABLES.name_of(type(built))) == ("counter", "own_table:Mine")
    assert sys.path == path
    assert not (plugins / "__pycache__").exists()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("countre", {}, "unknown table 'countre'.*did you mean counter"),
        ("absent_module:Mine", {}, "no absent_module.py in plugins/"),
        ("own_table:Mien", {}, "has no Mien; did you mean Mine"),
        ("own_table:SCALE", {}, "must be a subclass"),
        ("own_table:Mine", {"sise": 1}, "unknown option sise; did you mean size"),
        ("own_table:Mine", {"size": "many"}, "size: Input should be a valid integer"),
        ("own_table:Mine", {"rate": "fast"}, "rate: Input should be a valid number"),
        ("own_table:Mine", {"first": 1}, "unknown option first"),
    ],
)
def test_a_wrong_name_or_option_is_one_message(plugins, name, options, message):
    with pytest.raises(InputError, match=message):
        TABLES.options(name, options)


def test_a_plugin_that_fails_is_reported_with_its_line(plugins):
    Path("failing_table.py").write_text("\n\n1 / 0\n")
    with pytest.raises(InputError, match=r"failing_table\.py:3: .*ZeroDivisionError"):
        TABLES.find("failing_table:Mine")


def test_a_plugin_cannot_take_the_name_of_a_loaded_module(plugins):
    (plugins / "json.py").write_text("class Mine(dict): ...\n")
    with pytest.raises(InputError, match="rename yours"):
        TABLES.find("json:Mine")


def test_the_digest_follows_just_what_a_plugin_imports_and_runs_nothing(plugins):
    (plugins / "own_helper.py").write_text("raise SystemExit\n")
    before = plugin_digest("own_table:Mine")
    (plugins / "other.py").write_text("unrelated = 1\n")
    (plugins / "own_helper.py").write_bytes(b"raise SystemExit\r\n")
    assert plugin_digest("own_table:Mine") == before
    (plugins / "own_helper.py").write_text("SCALE = 11\n")
    assert plugin_digest("own_table:Mine") != before


def test_imports_are_followed_through_packages_and_functions(tmp_path):
    files = {
        "net.py": "import numpy, perturblab\ndef build():\n    from parts.blocks import Block\n",
        "parts/__init__.py": "",
        "parts/blocks.py": "from . import norms\nfrom .acts import gelu\nimport net\n",
        "parts/norms.py": "",
        "parts/acts.py": "",
    }
    for name, text in (files | {"parts/unused.py": "", "perturblab/__init__.py": ""}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert code_files(tmp_path / "net.py") == {tmp_path / name for name in files}


def test_every_version_up_to_the_newest_is_read():
    assert [check_version(found, 2, "file") for found in (1, "2")] == [1, 2]
    with pytest.raises(InputError, match=r"file:4: .* 3, newer than 2; upgrade"):
        check_version(3, 2, "file", 4)
    for found in (None, 0, -1, "one", True, 1.5):
        with pytest.raises(InputError, match="never wrote"):
            check_version(found, 2, "file")
