"""The one mutable thing. A graph holds on to the variable, not to the value that it had."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from workbench.arrays.devices import Array, beside, device_of
from workbench.arrays.dtypes import as_array
from workbench.arrays.trees import tree_map
from workbench.tracing.operands import Holder
from workbench.tracing.recording import RECORDERS
from workbench.tracing.runs import RECORDING
from workbench.tracing.tracer import Tracer
from workbench.tracing.writing.handles import exposed


class Variable(Holder, NDArrayOperatorsMixin):
    """An array whose ``value`` changes through `assign`, but never its shape, dtype or device.

    >>> w = Variable([1.0, 2.0])
    >>> w.assign(w * 2).value
    array([2., 4.])
    """

    def __init__(self, value: Any) -> None:
        if RECORDING.get() is not None:
            raise RuntimeError(
                "A Variable cannot be made while a function is traced, which happens only once. "
                "Make it outside, and pass it in or close over it."
            )
        with device_of(array := as_array(_read(value), "value")):
            self._keep(array.copy())

    @classmethod
    def _standing_for(cls, symbol: Tracer) -> "Variable":
        variable = cls.__new__(cls)
        variable._array = symbol
        return variable

    @property
    def value(self) -> Array:
        if isinstance(self._array, Tracer):
            return self._array
        if recorder := RECORDING.get():
            return exposed(recorder.capture(self, self._array))
        # This thread may be working for one that records, whose graph then holds the present value.
        for recorder in list(RECORDERS):
            recorder.strays[id(self)] = self, self._array
        return self._array

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def dtype(self) -> np.dtype:
        return self._array.dtype

    def assign(self, value: Any) -> "Variable":
        """Take a copy of ``value``, which must have this variable's shape."""
        if RECORDING.get() is not None or isinstance(value, Tracer):
            raise RuntimeError(
                "A Variable cannot be assigned while a function is traced. Return the new value, "
                "and assign it outside."
            )
        new = beside(as_array(_read(value), "value"), self._array)
        if new.shape != self.shape or (self.dtype.kind in "biu" and new.dtype.kind not in "biu"):
            raise ValueError(
                f"The variable holds {self.dtype} of shape {self.shape}, but the value is "
                f"{new.dtype} of shape {new.shape}. Make a new Variable for that."
            )
        with device_of(new):
            self._keep(new.astype(self.dtype))
        return self

    def _keep(self, array: Array) -> None:
        if isinstance(array, np.ndarray):
            array.flags.writeable = False
        self._array = array

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Array:
        if any(isinstance(x, Variable) for x in kwargs.get("out", ())):
            raise TypeError("A Variable changes only through assign. Write w.assign(w + step).")
        return getattr(ufunc, method)(*_read(inputs), **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Array:
        return function(*_read(args), **_read(kwargs))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.value, dtype, copy=copy)

    def __getitem__(self, index: Any) -> Array:
        return self.value[index]

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"A Variable has no {name!r}. For its array's, write .value.{name}.")

    def __len__(self) -> int:
        return len(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __repr__(self) -> str:
        return f"Variable({self._array!r})"


def _read(tree: Any) -> Any:
    return tree_map(lambda x: x.value if isinstance(x, Variable) else x, tree)
