"""A traced body gets copies of its lists, dicts and dataclasses. Notice what it sets in them in vain."""

import dataclasses
from typing import Any, TypeAlias

from workbench.arrays.trees import Tree, tree_leaves
from workbench.functions.signatures import is_constant

Contents: TypeAlias = list[tuple[Any, dict[Any, Any]]]


def _held(x: Any) -> dict[Any, Any]:
    if isinstance(x, list | tuple | dict):
        return dict(x if isinstance(x, dict) else enumerate(x))
    is_copy = dataclasses.is_dataclass(x) and not is_constant(x)
    return dict(getattr(x, "__dict__", {})) if is_copy else {}


def contents(things: Any) -> Contents:
    """Each container among these or inside them, with what it holds."""
    found = [(x, held) for x in things if (held := _held(x))]
    return found + [pair for _, held in found for pair in contents(held.values())]


def replaced(before: Contents, result: Tree) -> str | None:
    """A key whose value the body has replaced, and has not returned."""
    returned = {id(x) for x, _ in contents([result])} | set(map(id, tree_leaves(result)))
    for container, old in before:
        for key, new in _held(container).items():
            if new is not old.get(key, new) and returned.isdisjoint((id(container), id(new))):
                return str(key)
    return None
