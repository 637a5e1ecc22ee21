"""A Series times a traced value is still a Series to its author. So the handle keeps its labels.

pandas pairs entries by label, and a trace by position. Where the two would differ, it is an error.
"""

from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.pairing import labels_of
from workbench.tracing.refusals import Untraceable
from workbench.tracing.tracer import IMPLEMENTATIONS, Tracer, dispatch
from workbench.tracing.writing.handles import Handle

# NumPy hands these to a pandas object's own method.
_METHODS = {
    getattr(np, name): name
    for name in ("sum", "mean", "prod", "min", "max", "var", "std", "cumsum", "cumprod")
}


class Labelled(Handle):
    """A traced Series or DataFrame, with the methods whose defaults in pandas are not NumPy's."""

    axes: list[Any]

    def to_numpy(self) -> Array:
        return Handle(self.memory)

    unlabelled = to_numpy
    values = property(to_numpy)
    iloc = property(to_numpy)
    columns = property(lambda self: self.axes[1])
    index = property(lambda self: self.axes[0])
    T = property(lambda self: with_labels(self.values.T.copy(), self.axes[::-1]))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Array:
        if (name := _METHODS.get(function)) is None or args[0] is not self:
            result = dispatch(function, args, kwargs)
            return with_labels(result, self.axes) if function in (np.clip, np.round) else result
        options = {"axis": args[1] if args[1:] else 0 if name.startswith("cum") else None}
        return getattr(self, name)(
            **options | ({"ddof": 0} if name in ("var", "std") else {}) | kwargs
        )

    def __getattr__(self, name: str) -> Any:
        is_column = len(axes := vars(self).get("axes", ())) == 2 and name in axes[1]
        return self[name] if is_column else super().__getattr__(name)

    def __iter__(self) -> Any:
        return iter(self.axes[1] if len(self.axes) == 2 else self.values)

    def __getitem__(self, key: Any) -> Array:
        last = self.axes[-1]
        if isinstance(key, str) or (isinstance(key, int | np.integer) and last.dtype.kind in "iu"):
            return with_labels(self.values[..., last.get_loc(key)][()].copy(), self.axes[:-1])
        if isinstance(key, slice) or getattr(key, "dtype", None) == np.bool_:
            rows = [] if isinstance(key, Tracer) else [self.axes[0][key], *self.axes[1:]]
            return with_labels(self.values[key].copy(), rows)
        if (
            isinstance(key, list | np.ndarray)
            and (found := last.get_indexer(key)).min(initial=0) >= 0
        ):
            return with_labels(self.values[..., found], [*self.axes[:-1], last[found]])
        return self.values[key]


def _down_columns(name: str, **defaults: Any) -> None:
    """pandas works down each column, and skips missing values."""

    def method(self: Labelled, axis: Any = 0, skipna: bool = True, **options: Any) -> Array:
        values, axis = self.values, {"index": 0, "columns": 1}.get(axis, axis)
        result = getattr(np, f"nan{name}" if skipna else name)(values, axis, **defaults | options)
        if name.startswith("cum"):
            return with_labels(np.where(np.isnan(values), np.nan, result), self.axes)
        return with_labels(result, [a for k, a in enumerate(self.axes) if axis not in (k, None)])

    setattr(Labelled, name, method)


for _name in _METHODS.values():
    _down_columns(_name, **{"ddof": 1} if _name in ("var", "std") else {})


def _keeping_labels(name: str) -> None:
    def method(self: Labelled, *args: Any, **kwargs: Any) -> Array:
        return with_labels(getattr(self.values, name)(*args, **kwargs), self.axes)

    setattr(Labelled, name, method)


for _name in ("astype", "clip", "copy", "round"):
    _keeping_labels(_name)


def with_labels(x: Array, axes: list[Any]) -> Array:
    """A new handle, with these labels if they fit it."""
    if axes and type(x) is Handle and not x.is_view and x.shape == tuple(map(len, axes)):
        x.__class__, x.axes = Labelled, axes  # type: ignore[attr-defined]
    return x


def _agreed(*indexes: Any) -> Any:
    if not all(index.equals(indexes[0]) for index in indexes):
        raise Untraceable(
            "These pandas objects have different labels. pandas would pair their entries by label, "
            "which a trace does not. Use .reindex or .align first, or .to_numpy() to pair by position."
        )
    return indexes[0]


def _with_pandas(ufunc: np.ufunc, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Array:
    every = [x.axes if isinstance(x, Labelled) else labels_of(x) for x in inputs]
    if ufunc is np.matmul:
        left, right = every
        if left and right:
            _agreed(left[-1], right[0])
        axes = [*left[:-1], *right[1:]]
    else:
        ends = range(-max(map(len, every)), 0)
        axes = [_agreed(*(own[k] for own in every if len(own) >= -k)) for k in ends]
    return with_labels(dispatch(ufunc, inputs, kwargs), axes)


IMPLEMENTATIONS["labels"] = _with_pandas
