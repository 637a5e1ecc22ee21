"""A Series times a traced value is still a Series to its author. So the handle keeps its labels.

pandas pairs entries by label, and a trace by position. Where the two would differ, it is an error.
"""

from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.pairing import labels_of
from workbench.tracing.refusals import Untraceable
from workbench.tracing.runs import RUN
from workbench.tracing.tracer import IMPLEMENTATIONS, Tracer, dispatch
from workbench.tracing.writing.handles import Handle


class Labelled(Handle):
    """A traced Series or DataFrame, with the methods whose defaults in pandas are not NumPy's."""

    axes: list[Any]

    def to_numpy(self) -> Array:
        return Handle(self.memory)

    values = property(to_numpy)
    iloc = property(to_numpy)
    index = property(lambda self: self.axes[0])
    T = property(lambda self: with_labels(np.transpose(self).copy(), self.axes[::-1]))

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


def _down_columns(function: Any, **defaults: Any) -> Any:
    def reduce(self: Labelled, axis: Any = 0, **options: Any) -> Array:
        rest = [] if axis is None else [a for k, a in enumerate(self.axes) if k != axis]
        return with_labels(function(self.values, axis, **defaults | options), rest)

    return reduce


for _function in (np.sum, np.mean, np.prod, np.min, np.max):
    setattr(Labelled, _function.__name__, _down_columns(_function))
for _spread in (np.var, np.std):
    setattr(Labelled, _spread.__name__, _down_columns(_spread, ddof=1))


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
    if run := RUN.get():
        run.labels += filter(None, every)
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
