import os
from pathlib import Path

import pytest

from perturblab.core.errors import InputError
from perturblab.core.text import read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gbk"])
@pytest.mark.parametrize("text", ["a.jpg,虎\nb.jpg,鲨\n", "id,text\n1,海军演习\n", "plain ASCII\n" * 3])
def test_short_files_read_the_same_in_every_encoding(tmp_path, encoding, text):
    (tmp_path / "a").write_text(text, encoding, newline="\r\n")
    assert read_text(tmp_path / "a") == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("", "utf-8"),
        ("虎", "utf-8"),
        ("演习", "gbk"),
        ("The navy’s Admiral Schröder\n", "cp1252"),
        ("ascii\n" * 100_000 + "两国海军举行联合演习", "gbk"),
        *((pad + "两国海军举行联合演习。" * 30_000, code) for pad in ("", "a") for code in ("gbk", "utf-8")),
    ],
    ids=lambda value: ascii(value[:8]),
)
def test_the_encoding_is_found_wherever_it_shows(tmp_path, text, encoding):
    (tmp_path / "a").write_text(text, encoding)
    assert read_text(tmp_path / "a") == text


def test_a_pipe_is_read():
    out, into = os.pipe()
    os.write(into, "两国海军".encode("gbk"))
    os.close(into)
    assert read_text(Path(f"/dev/fd/{out}")) == "两国海军"
    os.close(out)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PK\x03\x04\x14\x00\x00\x00\x08\x00" + bytes(range(256)), "a: not a text file"),
        ("岚西亚与卡维亚\n".encode() * 2 + b"\xff\n", "a:3: damaged"),
        ("岚西亚与卡维亚\n".encode() * 50_000 + b"\xff\n", "a:50001: damaged"),
    ],
    ids=["zip", "early", "late"],
)
def test_what_is_not_text_is_refused(tmp_path, content, message):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_text(tmp_path / "a")
