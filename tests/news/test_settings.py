from datetime import date

import pytest
from pydantic import ValidationError

from perturblab.settings.news import Listing, NewsSettings

SITE = {"lists": [{"url": "https://site.invalid/"}], "articles": "html$"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"articles": "("}, "regular expression"),
        ({"selectors": {"text": "div >"}}, "not a CSS selector"),
        ({"lists": [{"url": "site.invalid/news"}]}, "expected an address"),
        ({"lists": [{"url": "https://site.invalid/", "more": "https://site.invalid/{N}"}]}, "with {page}"),
        ({"lists": [{"url": "http://demo.invalid/"}]}, "needs news.demo_articles"),
        ({"hosts": ["https://site.invalid"]}, "hosts"),
    ],
)
def test_a_bad_site_is_refused_before_any_request(change, message):
    with pytest.raises(ValidationError, match=message):
        NewsSettings(sites={"news": SITE | change})


def test_page_addresses():
    listing = Listing(url="https://site.invalid/war.js", more="https://site.invalid/war_{page:02}.js", max_pages=3)
    assert [url.rpartition("/")[2] for url in listing.page_urls()] == ["war.js", "war_02.js", "war_03.js"]


def test_as_of_may_be_a_yaml_date():
    assert NewsSettings(as_of=date(2025, 1, 6)).as_of == "2025-01-06"
