"""Merge the reprints among a crawl's or a file's articles."""

from dataclasses import asdict
from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.files import write_json_lines
from perturblab.core.results import write_rows
from perturblab.news.corpus import build_corpus
from perturblab.settings.load import load_settings


def main(output: Path, results: Path) -> None:
    news = load_settings().news
    corpus = build_corpus(news.corpus_source, news.duplicate_threshold)
    write_json_lines(output, map(asdict, corpus.documents))
    write_rows(results, corpus.rows)


if __name__ == "__main__":
    run_script(main)
