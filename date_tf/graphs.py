"""Looks into traced functions."""

from typing import Any


def nodes_of(function: Any) -> list[Any]:
    """The `NodeDef`s of a concrete function, and of all those that it calls."""
    graph = function.graph.as_graph_def()
    return [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
