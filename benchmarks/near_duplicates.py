"""Near-duplicate search on made-up articles with planted reprints: growth with size, and datasketch as a peer."""

import random
from collections.abc import Callable
from typing import Any

from datasketch import MinHash, MinHashLSH

from benchmarks.measure import record, timed
from benchmarks.news_mocks import made_up_article
from perturblab.core.console import run_script
from perturblab.core.duplicates import duplicate_groups
from perturblab.settings.news import NewsSettings

THRESHOLD = NewsSettings().duplicate_threshold


def main(small: int = 10_000, large: int = 100_000) -> None:
    """datasketch is timed on the small size only."""
    texts, truth = with_reprints(large)

    def measure(search: Callable[[list[str], float], list[int]], size: int) -> dict[str, Any]:
        seconds, groups = timed(lambda: search(texts[:size], THRESHOLD))
        return {
            "articles": size,
            "seconds": round(seconds, 3),
            "reprints": sum(truth[i] != i for i in range(size)),
            "missed": sum(groups[i] == i != truth[i] for i in range(size)),
            "wrongly_merged": sum(groups[i] not in (i, truth[i]) for i in range(size)),
        }

    runs = {
        "small": measure(duplicate_groups, small),
        "large": measure(duplicate_groups, large),
        "datasketch": measure(datasketch_groups, small),
    }
    ratios = {
        "growth": round(runs["large"]["seconds"] / runs["small"]["seconds"], 1),
        "speed_up": round(runs["datasketch"]["seconds"] / runs["small"]["seconds"], 1),
    }
    record("near_duplicates", runs | ratios)


def with_reprints(count: int) -> tuple[list[str], list[int]]:
    """Texts and their true groups. All share a footer; every tenth is an earlier one, with a byline and a cut."""
    rng = random.Random(0)
    texts: list[str] = []
    truth = [rng.randrange(n // 10 + 1) * 10 if n % 10 == 9 else n for n in range(count)]
    for number, original in enumerate(truth):
        if original == number:
            texts.append(made_up_article(number).text + "本文版权归原作者所有，转载请注明出处，如有侵权请联系删除。")
        else:
            cut = rng.randrange(500)
            texts.append(f"据第{number}号通讯社报道，{texts[original][:cut]}{texts[original][cut + 20 :]}")
    return texts, truth


def datasketch_groups(texts: list[str], threshold: float) -> list[int]:
    index = MinHashLSH(threshold)
    groups: list[int] = []
    shingles = ({text[i : i + 4].encode() for i in range(len(text) - 3)} for text in texts)
    for number, signature in enumerate(MinHash.generator(shingles)):
        groups.append(min((groups[other] for other in index.query(signature)), default=number))
        index.insert(number, signature)
    return groups


if __name__ == "__main__":
    run_script(main)
