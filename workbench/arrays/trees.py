"""Parameters come in trees: tuples, lists, dicts and dataclasses with arrays at the leaves.

These are optree's functions, with each dataclass made a node when it is first met. A field that
holds text, a count or a function is a setting: it is no leaf, and is carried along as it is.
"""

import contextlib
import dataclasses
import re
from collections.abc import Callable
from enum import Enum
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
import optree

Tree: TypeAlias = Any

_NAMESPACE = "workbench"


def _is_setting(value: Any, annotation: str) -> bool:
    """A whole number in a field for arrays is a leaf, as is a flag or an axis in a tree of that shape."""
    if isinstance(value, list | tuple):
        return all(_is_setting(item, annotation) for item in value)
    if isinstance(value, int):
        return not re.search(r"float|ndarray|Array|Tensor", annotation)
    if isinstance(value, np.integer | np.bool_):
        return annotation in ("int", "bool", str(int), str(bool))
    return isinstance(value, str | Enum) or (
        callable(value) and not dataclasses.is_dataclass(value)
    )


def _take_apart(instance: Any) -> tuple[list[Any], Any, list[str]]:
    fields = dataclasses.fields(instance)
    annotations = {field.name: str(field.type) for field in fields}
    held = {f.name: getattr(instance, f.name) for f in fields if hasattr(instance, f.name)}
    held |= getattr(instance, "__dict__", {})
    settings = {k: v for k, v in held.items() if _is_setting(v, annotations.get(k, ""))}
    names = [name for name in held if name not in settings]
    return [held[name] for name in names], (tuple(names), tuple(settings.items())), names


def _put_together(kind: type, parts: Any, children: Any) -> Any:
    """Without ``__init__``, whose checks would refuse a gradient, such as a negative scale."""
    names, settings = parts
    instance: Any = object.__new__(kind)
    for name, value in (*zip(names, children, strict=True), *settings):
        object.__setattr__(instance, name, value)
    return instance


@cache
def _meet(kind: type) -> None:
    ours = kind.__module__.startswith("workbench.")
    if dataclasses.is_dataclass(kind) and not ours:
        # Another thread may have been first.
        with contextlib.suppress(ValueError):
            optree.register_pytree_node(
                kind,
                _take_apart,
                partial(_put_together, kind),
                path_entry_type=optree.GetAttrEntry,
                namespace=_NAMESPACE,
            )


def _meets(node: Any) -> bool:
    """optree asks this of each node before it looks up the node's type."""
    _meet(type(node))  # type: ignore[arg-type]
    return False


def _with_dataclasses(function: Callable[..., Any]) -> Callable[..., Any]:
    def extended(*args: Any, is_leaf: Callable[[Any], bool] | None = None) -> Any:
        stops_at = _meets if is_leaf is None else lambda node: _meets(node) or is_leaf(node)
        return function(*args, is_leaf=stops_at, namespace=_NAMESPACE)

    return extended


_flatten_with_accessor = _with_dataclasses(optree.tree_flatten_with_accessor)
tree_flatten = _with_dataclasses(optree.tree_flatten)
tree_flatten_with_path = _with_dataclasses(optree.tree_flatten_with_path)
tree_is_leaf = _with_dataclasses(optree.tree_is_leaf)
tree_leaves = _with_dataclasses(optree.tree_leaves)
tree_map = _with_dataclasses(optree.tree_map)
tree_structure = _with_dataclasses(optree.tree_structure)


def named_leaves(tree: Tree, name: str, is_leaf: Any = None) -> list[tuple[str, Any]]:
    """Each leaf with the expression that reaches it, for use in messages.

    >>> named_leaves({"w": [1.0, 2.0]}, "params")
    [("params['w'][0]", 1.0), ("params['w'][1]", 2.0)]
    """
    accessors, leaves, _ = _flatten_with_accessor(tree, is_leaf=is_leaf)
    return [(path.codify(name), leaf) for path, leaf in zip(accessors, leaves, strict=True)]


def derived_leaves(tree: Tree) -> list[str]:
    """The attributes with leaves that dataclasses in the tree did not get from their callers."""
    found: list[str] = []

    def look(node: Any) -> bool:
        if dataclasses.is_dataclass(node) and not tree_is_leaf(node):
            given = {field.name for field in dataclasses.fields(node) if field.init}
            values, _, names = _take_apart(node)
            found.extend(
                k for k, v in zip(names, values, strict=True) if k not in given and tree_leaves(v)
            )
        return False

    tree_leaves(tree, is_leaf=look)
    return found
