"""Parameters come in trees: tuples, lists, dicts and named tuples with arrays at the leaves."""

from typing import Any, TypeAlias

import optree

Tree: TypeAlias = Any


def named_leaves(tree: Tree, name: str) -> list[tuple[str, Any]]:
    """Each leaf with the expression that reaches it, for use in messages.

    >>> named_leaves({"w": [1.0, 2.0]}, "params")
    [("params['w'][0]", 1.0), ("params['w'][1]", 2.0)]
    """
    accessors, leaves, _ = optree.tree_flatten_with_accessor(tree)
    return [(path.codify(name), leaf) for path, leaf in zip(accessors, leaves, strict=True)]
