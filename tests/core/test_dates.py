import pytest

from perturblab.core.dates import find_date, normalise_date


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


@pytest.mark.parametrize("text", ["24年3月17日", "3/17/24", "17-Mar-24", "1710633600000"])
def test_short_years_and_timestamps_that_read_one_way(text):
    assert normalise_date(text) == "2024-03-17"


@pytest.mark.parametrize("text", ["24-03-17", "17.03.24", "24/3/17 10:30", "240317", "03/04/2024"])
def test_a_date_that_reads_two_ways_is_refused(text):
    with pytest.raises(ValueError, match="two ways"):
        normalise_date(text)
