"""A Series times a traced value is still a Series to its author. So the handle keeps its labels.

pandas pairs entries by label, and a trace by position. Where the two would differ, it is an error.
A frame is traced as one array, and a column gets its own dtype back whenever it is taken out.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of, is_float
from workbench.arrays.pairing import labels_of
from workbench.tracing.core import Primitive
from workbench.tracing.inference import like
from workbench.tracing.lines import current_line
from workbench.tracing.operands import as_operand, holds
from workbench.tracing.primitives.elementwise import same_entries
from workbench.tracing.primitives.shapes import batch_entries
from workbench.tracing.refusals import Untraceable
from workbench.tracing.tracer import IMPLEMENTATIONS, Tracer, dispatch
from workbench.tracing.writing.handles import Handle, current

_DOWN_COLUMNS = ("sum", "mean", "prod", "min", "max", "var", "std", "cumsum", "cumprod")
# NumPy hands these to a pandas object's own method.
_METHODS = {getattr(np, name): name for name in (*_DOWN_COLUMNS, "any", "all")}
_METHODS |= {np.amax: "max", np.amin: "min"}
_OF_SERIES = {np.argmax: "argmax", np.argmin: "argmin"}


class Labelled(Handle):
    """A traced Series or DataFrame, with the methods whose defaults in pandas are not NumPy's."""

    axes: list[Any]  # One is None if traced values picked its labels.
    kinds: tuple[np.dtype, ...]  # The dtypes of a frame's columns, if they differ.

    def to_numpy(self) -> Array:
        return Handle(self.memory)

    unlabelled = to_numpy
    values = property(to_numpy)
    iloc = property(lambda self: _ByPosition(self))
    columns = property(lambda self: _known(self.axes[1]))
    index = property(lambda self: _known(self.axes[0]))
    T = property(lambda self: with_labels(self.values.T.copy(), self.axes[::-1]))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Array:
        if args and args[0] is self:
            if function in (np.clip, np.round, np.around):
                return _by_columns(lambda *given: function(*given, **kwargs), args, self.axes)
            if name := _METHODS.get(function) or (self.ndim == 1 and _OF_SERIES.get(function)):
                options = {"axis": args[1] if args[1:] else 0 if name.startswith("cum") else None}
                return getattr(self, name)(
                    **options | ({"ddof": 0} if name in ("var", "std") else {}) | kwargs
                )
        return dispatch(function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        is_column = len(vars(self).get("axes", ())) == 2 and name in self.columns
        return self[name] if is_column else super().__getattr__(name)

    def __iter__(self) -> Any:
        return iter(self.columns if self.ndim == 2 else self.values)

    def __getitem__(self, key: Any) -> Array:
        if isinstance(key, list) and set(map(type, key)) == {bool}:
            key = np.array(key)
        if isinstance(key, slice) or getattr(key, "dtype", None) == np.bool_:
            return self.iloc[key] if np.ndim(key) < 2 else self.values[key]
        last, rows = _known(self.axes[-1]), (slice(None),) * (self.ndim - 1)
        if isinstance(key, str) or (isinstance(key, int | np.integer) and last.dtype.kind in "iu"):
            return self.iloc[*rows, last.get_loc(key)]
        if (
            isinstance(key, list | np.ndarray)
            and (found := last.get_indexer(key)).min(initial=0) >= 0
        ):
            return self.iloc[*rows, found]
        return self.values[key]

    def copy(self, *_: Any, **options: Any) -> Array:
        return with_labels(self.values.copy(), self.axes, self.kinds)

    def transpose(self, *axes: Any) -> Array:
        return self.T

    def squeeze(self) -> Array:
        return self.iloc[*(0 if n == 1 else slice(None) for n in self.shape)]

    def take(self, indices: Any, axis: int = 0) -> Array:
        return self.iloc[*(slice(None),) * axis, indices]


class _ByPosition:
    """``x.iloc``. It picks along each axis in turn."""

    def __init__(self, x: Labelled) -> None:
        self._x = x

    def __getitem__(self, key: Any) -> Array:
        x, parts = self._x, list(np.index_exp[key])
        dots = next((k for k, part in enumerate(parts) if part is ...), len(parts))
        parts[dots : dots + 1] = []
        parts[dots:dots] = [slice(None)] * (x.ndim - len(parts))
        axes: list[Any] = []
        values, kinds = x.values, ()
        for labels, part in zip(x.axes, parts, strict=True):
            rank, values = values.ndim, values[*(slice(None),) * len(axes), part]
            if values.ndim == rank:
                axes.append(None if labels is None or holds(part) else labels[part])
        # A row has the dtype that all columns share.
        if x.kinds and (len(axes) != 1 or isinstance(parts[1], int | np.integer)):
            kinds = tuple(np.ravel(np.array(x.kinds)[parts[1]]))
            values = _narrowed(values, np.result_type(*kinds or x.kinds))
        return with_labels(values.copy(), axes, kinds)

    def __setitem__(self, key: Any, value: Any) -> None:
        IMPLEMENTATIONS[operator.setitem](self._x.values, key, value)


def _known(labels: Any) -> Any:
    if labels is None:
        raise Untraceable(
            "Traced values picked these rows, so their labels are not known. Use .iloc or .to_numpy()."
        )
    return labels


def _unless(x: Array, is_wrong: Array, message: str) -> Array:
    if np.any(is_wrong):
        raise ValueError(message)
    return x


_check = Primitive(
    "check",
    _unless,
    like(0),
    [lambda g, out, x, is_wrong, message: g],
    batch=batch_entries,
    uses=same_entries,
    formula=lambda x, is_wrong, message: x,
)


def _checked(x: Array, is_wrong: Array, message: str) -> Array:
    """``x``, or an error when the values are known. That may be long after the user's line has run."""
    where = f" ({line.file}, line {line.number})" if (line := current_line()) else ""
    return _check(x, is_wrong, message=message + where)


def _narrowed(values: Array, dtype: np.dtype) -> Array:
    """Columns of a frame's one array, in their own dtype. Whole numbers with a slope stay floats."""
    if dtype.kind not in "iu" or not is_float(values.dtype):
        return values.astype(dtype, copy=False)
    if dtype.itemsize == 8:
        values = _checked(
            values,
            abs(values) >= 2**53,
            "A DataFrame of mixed dtypes is traced as float64, which cannot hold this column's integers "
            "of 2**53 and more. Pass the column as an argument of its own.",
        )
    has_slope = isinstance(inner := current(values), Tracer) and inner.owner.differentiates
    return values if has_slope else values.astype(dtype)


def kinds_of(x: Any) -> tuple[np.dtype, ...]:
    """The dtypes of a frame's columns, if they differ."""
    if isinstance(x, Labelled) or len(labels_of(x)) < 2:
        return x.kinds if isinstance(x, Labelled) else ()
    kinds = tuple(
        kind if isinstance(kind, np.dtype) and kind.kind != "O" else as_operand(x.iloc[:, k]).dtype
        for k, kind in enumerate(x.dtypes)
    )
    return kinds if len(set(kinds)) > 1 else ()


def with_labels(x: Array, axes: list[Any], kinds: tuple[np.dtype, ...] = ()) -> Array:
    """A new handle, with these labels if they fit it."""
    if (
        axes
        and type(x) is Handle
        and not x.is_view
        and len(x.shape or ()) == len(axes)
        and all(own is None or len(own) == n for own, n in zip(axes, x.shape, strict=True))
    ):
        vars(x).update(axes=axes, kinds=kinds if len(set(kinds)) > 1 else ())
        x.__class__ = Labelled
    return x


def _by_columns(f: Callable[..., Array], inputs: Sequence[Any], axes: list[Any]) -> Array:
    """A step that keeps the columns apart. It is taken once for those of each dtype."""
    every = list(map(kinds_of, inputs))
    inputs = [x.values if isinstance(x, Labelled) else x for x in inputs]
    if not any(every):
        return with_labels(f(*inputs), axes)
    groups: dict[Any, list[int]] = {}
    for k, kinds in enumerate(zip(*filter(None, every), strict=True)):
        groups.setdefault(kinds, []).append(k)

    def part(x: Any, kinds: tuple[np.dtype, ...], group: list[int], narrows: bool) -> Any:
        if np.shape(x)[-1:] in ((), (1,)):
            return x
        if kinds and not isinstance(x, Tracer):
            return as_operand(x.iloc[:, group])
        columns = as_operand(x)[..., group]
        return _narrowed(columns, kinds[group[0]]) if kinds and narrows else columns

    def step(kinds: Any, group: list[int], narrows: bool = True) -> Array:
        found = f(*(part(*pair, group, narrows) for pair in zip(inputs, every, strict=True)))
        # Integers that only become floats again need no check that they are exact.
        is_wide = narrows and found.dtype == np.float64 and kinds == (np.int64,)
        return step(kinds, group, False) if is_wide else found

    parts = list(map(step, groups, groups.values()))
    order = np.argsort(np.concatenate(list(groups.values())))
    found = [x.dtype for x, group in zip(parts, groups.values(), strict=True) for _ in group]
    return with_labels(np.concatenate(parts, -1)[:, order], axes, tuple(found[k] for k in order))


def _down_columns(name: str, **defaults: Any) -> None:
    """pandas works down each column, and skips missing values."""

    def method(self: Labelled, axis: Any = 0, skipna: bool = True, **options: Any) -> Array:
        axis = {"index": 0, "columns": 1}.get(axis, axis)

        def step(values: Array) -> Array:
            if not (skipna and is_float(values.dtype)):
                return getattr(np, name)(values, axis, **defaults | options)
            if name in ("any", "all"):
                return getattr(np, name)(values, axis, where=~np.isnan(values), **options)
            result = getattr(np, f"nan{name}")(values, axis, **defaults | options)
            return np.where(np.isnan(values), np.nan, result) if name.startswith("cum") else result

        if name.startswith("cum"):
            return _by_columns(step, [self.values if axis else self], self.axes)
        kept = [labels for k, labels in enumerate(self.axes) if axis not in (k, None)]
        return with_labels(step(self.values), kept)

    setattr(Labelled, name, method)


for _name in (*_METHODS.values(), *_OF_SERIES.values()):
    _down_columns(_name, **{"ddof": 1} if _name in ("var", "std") else {})


def _keeping_labels(name: str) -> None:
    def method(self: Labelled, *args: Any, **kwargs: Any) -> Array:
        return _by_columns(
            lambda x, *rest: getattr(x, name)(*rest, **kwargs), (self, *args), self.axes
        )

    setattr(Labelled, name, method)


for _name in ("astype", "clip", "round"):
    _keeping_labels(_name)


def _agreed(*indexes: Any) -> Any:
    known = [index for index in indexes if index is not None]
    if not all(index.equals(known[0]) for index in known):
        raise Untraceable(
            "These pandas objects have different labels. pandas would pair their entries by label, "
            "which a trace does not. Use .reindex or .align first, or .to_numpy() to pair by position."
        )
    return known[0] if len(known) == len(indexes) else None


def _divisor(x: Any, y: Any) -> Array:
    """Where a whole number is divided by zero, pandas turns to floats, for their inf and NaN."""
    x, y = as_operand(x), as_operand(y)
    if is_float(dtype_of(x)) or is_float(dtype_of(y)):
        return y
    if not isinstance(y, Tracer):
        return y if np.all(y) else np.float64(y)
    return _checked(
        y,
        y == 0,
        "A column of integers is divided by zero. pandas then gives floats, but a trace cannot let "
        "values decide a dtype. Use .astype(float) first.",
    )


def _is_float64(x: Any) -> bool:
    is_weak = type(x) is float or (isinstance(x, Tracer) and x.is_weak)
    return not is_weak and dtype_of(as_operand(x)) == np.float64


def _with_pandas(ufunc: np.ufunc, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Array:
    if not any(every := list(map(labels_of, inputs))):
        return dispatch(ufunc, inputs, kwargs)
    if ufunc is np.matmul:
        left, right = every
        if left and right:
            _agreed(left[-1], right[0])
        return with_labels(dispatch(ufunc, inputs, kwargs), [*left[:-1], *right[1:]])
    if ufunc is np.divmod:
        return tuple(_with_pandas(f, inputs, kwargs) for f in (np.floor_divide, np.remainder))
    ends = range(-max(map(len, every)), 0)
    axes = [_agreed(*(own[k] for own in every if len(own) >= -k)) for k in ends]

    def step(*given: Any) -> Array:
        if ufunc in (np.floor_divide, np.remainder):
            given = given[0], _divisor(*given)
        return dispatch(ufunc, given, kwargs)

    # What meets a float64 becomes one, whatever its column's dtype.
    is_wide = any(not kinds_of(x) and _is_float64(x) for x in inputs)
    if is_wide or ufunc.signature or "out" in kwargs:
        return with_labels(step(*inputs), axes)
    return _by_columns(step, inputs, axes)


IMPLEMENTATIONS["labels"] = _with_pandas
