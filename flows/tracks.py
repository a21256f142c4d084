"""Which stages each kind of run covers."""

from flows.graph import Graph, with_upstream
from perturblab.workspace.launch import Track

TARGETS = {
    "events": {"tables@events", "crawl", "jsee", "extract", "exercises"},
    "vision": {"tables@vision"},
    "news": {"crawl", "corpus", "extract", "exercises"},
}
"""Stages, or groups of them, as `dvc repro` would name them."""


def select(graph: Graph, track: Track) -> Graph:
    """The part of the graph that a track brings up to date."""
    if track == "full":
        return graph
    names = {name for name in graph if {name, name.partition("@")[0]} & TARGETS[track]}
    if track == "news":
        # New articles would retrain every model. A refresh uses the one there is, and trains only if there is none.
        pending = list(names)
        while pending:
            for source in set(graph[pending.pop()].upstream) - names:
                if not (graph[source].heavy and all(out.exists() for out in graph[source].outs)):
                    names.add(source)
                    pending.append(source)
    else:
        names = with_upstream(graph, names)
    return {name: stage for name, stage in graph.items() if name in names}


def refreshed(track: Track) -> set[str]:
    """Stages that run even when up to date: DVC cannot see that a site has new articles."""
    return {"crawl"} if track == "news" else set()
