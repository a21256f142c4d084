"""Which stages each kind of run covers."""

from flows.graph import Graph, with_upstream
from perturblab.workspace.launch import Track

TARGETS = {"events": {"tables@events", "extract", "prelabel"}, "vision": {"tables@vision"}}
NEWS = {"crawl", "corpus", "extract"}


def select(graph: Graph, track: Track) -> Graph:
    """The part of the graph that a track brings up to date."""
    if track == "full":
        return graph
    if track == "news":
        # New articles would retrain every model. A refresh uses the one there is, and trains only if there is none.
        needed = {name for stage in NEWS for name in graph[stage].upstream} - NEWS
        absent = [name for name in needed if not all(out.exists() for out in graph[name].outs)]
        names = NEWS | with_upstream(graph, absent)
    else:
        names = with_upstream(graph, TARGETS[track])
    return {name: stage for name, stage in graph.items() if name in names}


def forced(track: Track) -> set[str]:
    """Stages that run even when up to date: DVC cannot see that a site has new articles."""
    return {"crawl"} if track == "news" else set()
