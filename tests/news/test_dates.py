import pytest

from perturblab.news.dates import find_date, normalise_date


@pytest.mark.parametrize(
    "text", ["2025年1月16日10:30", "2025/1/16", "16.01.2025", "1/16/2025", "16 Jan 2025", "20250116"]
)
def test_spellings_of_one_date(text):
    assert normalise_date(text) == "2025-01-16"


@pytest.mark.parametrize("text", ["", "2025", "Jan 2025", "3小时前", "1736985600"])
def test_what_is_not_a_full_date_is_kept(text):
    assert normalise_date(text) == text


def test_an_impossible_date_is_not_found():
    assert find_date("编号2025-13-45") is None
