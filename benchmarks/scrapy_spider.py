"""The crawl's peer: Scrapy with a site's own selectors and limits. It is handed the articles' addresses."""

import json
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import scrapy
from scrapy.crawler import CrawlerProcess

SETTINGS = {
    "ROBOTSTXT_OBEY": True,
    "CONCURRENT_REQUESTS": 100,
    "DOWNLOAD_DELAY": 0,
    "LOG_LEVEL": "ERROR",
    # As its advice on broad crawls says. Cookies would also fetch the public suffix list.
    "COOKIES_ENABLED": False,
    "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.DownloaderAwarePriorityQueue",
    "HTTPPROXY_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
}


class Articles(scrapy.Spider):
    name = "articles"
    pages: list[dict[str, str]]

    async def start(self) -> AsyncIterator[scrapy.Request]:
        for page in self.pages:  # the mocks share a host name, so each is given a slot of its own
            yield scrapy.Request(page["url"], cb_kwargs={"selectors": page}, meta={"download_slot": page["site"]})

    def parse(self, response: Any, selectors: dict[str, str]) -> Iterator[dict[str, str]]:
        for unwanted in response.css(selectors["drop"]) if selectors.get("drop") else ():
            unwanted.drop()
        date = response.css(selectors["date"])[0]
        yield {
            "url": response.url,
            "title": next(filter(None, response.css(selectors["title"]).xpath("normalize-space()").getall())),
            "date": (date.attrib.get("content") or date.xpath("normalize-space()").get())[:10],
            "text": "\n".join(
                filter(None, map(str.strip, response.css(selectors["text"]).xpath(".//text()").getall()))
            ),
        }


def main() -> None:
    """Read job.json in the working folder, and write scrapy.jsonl there."""
    job = json.loads(Path("job.json").read_bytes())
    limits = {"CONCURRENT_REQUESTS_PER_DOMAIN": job["connections"], "FEEDS": {"scrapy.jsonl": {"format": "jsonlines"}}}
    process = CrawlerProcess(SETTINGS | limits)
    process.crawl(Articles, pages=job["pages"])
    process.start()


if __name__ == "__main__":
    main()
