import json

import pytest

from benchmarks.news_mocks import made_up_article
from perturblab.core.errors import InputError
from perturblab.core.files import write_json, write_json_lines
from perturblab.news.corpus import build_corpus
from perturblab.news.snapshot import Document, Snapshot, write_snapshot

STORY, OTHER = made_up_article(1).text, made_up_article(2).text


def test_reprints_merge_into_the_earliest_and_problems_reach_the_rows(tmp_path):
    texts = [("a", STORY), ("b", f"据通讯社报道，{STORY}（完）"), ("b", OTHER)]
    documents = [Document(str(n), "", None, None, site, text) for n, (site, text) in enumerate(texts)]
    write_snapshot(tmp_path, Snapshot(documents, {"b": "is down"}))
    corpus = build_corpus(tmp_path, 0.8)
    assert corpus.documents == [documents[0], documents[2]]
    assert [(row.key["site"], row.values, row.note) for row in corpus.rows] == [
        ("a", {"articles": 1, "reprints": 0, "median_length": len(STORY)}, ""),
        ("b", {"articles": 1, "reprints": 1, "median_length": len(OTHER)}, "is down"),
    ]


def test_a_file_stands_in_for_the_crawl_and_ids_do_not_depend_on_position(tmp_path):
    path = tmp_path / "我的 新闻.json"
    records = [{"ID": 7, "Text": STORY, "date": "2025年3月2日 10:00"}, {"text": " "}, {"text": OTHER}]
    write_json(path, records)
    first, second = build_corpus(path, 0.8).documents
    assert first == Document("7", "", "2025-03-02", None, "我的 新闻", STORY)
    write_json_lines(path, records[::-1])
    assert build_corpus(path, 0.8).documents == [second, first]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"content": "乙"}, 'no "text"'),
        ({"text": ["乙"]}, "must be a string"),
        ({"text": "乙\ud83d"}, "half of a character"),
        ({"text": "乙", "date": "01/02/2025"}, "two ways"),
        ({"text": "乙", "date": "24-03-17"}, "'24-03-17' can be read two ways"),
        ({"id": 1, "text": "乙"}, "another text, on line 1"),
    ],
)
def test_a_bad_record_is_named_by_line(tmp_path, record, message):
    (tmp_path / "news.jsonl").write_text(f'{{"id": "1", "text": "a"}}\n{json.dumps(record)}\n')
    with pytest.raises(InputError, match=f"news.jsonl:2: .*{message}"):
        build_corpus(tmp_path / "news.jsonl", 0.8)


def test_an_empty_newer_or_foreign_source_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a crawl's output"):
        build_corpus(tmp_path, 0.8)
    write_snapshot(tmp_path, Snapshot([], {}))
    with pytest.raises(InputError, match="no articles"):
        build_corpus(tmp_path, 0.8)
    write_json(tmp_path / "crawl.json", {"version": 2})
    with pytest.raises(InputError, match="version is 2"):
        build_corpus(tmp_path, 0.8)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "两国海军举行演习。\n"),
        ("a.csv", "Date;Text\n;两国海军举行演习。\n"),
        ("a.json", '{\n  "text": "两国海军举行演习。"\n}'),
        ("a.jsonl", '{"text": "两国海军举行演习。", "title": NaN, "date": NaN}\n{"text": NaN}'),
    ],
)
def test_texts_as_users_save_them(tmp_path, name, content):
    (tmp_path / name).write_text(content, "gbk")
    [document] = build_corpus(tmp_path / name, 0.8).documents
    assert (document.title, document.date, document.text) == ("", None, "两国海军举行演习。")
