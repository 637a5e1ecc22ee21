"""An array that is as strict as CuPy's, but lives on the host.

It refuses to become a NumPy array unasked, refuses NumPy arrays as operands, and gives arrays with
no axes where NumPy gives scalars. Code that runs on it has no hidden copy to or from the host.

There are several cards. As in CuPy, new arrays are made on the current one, where all operands must be.
"""

import threading
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import optree
from numpy.lib.mixins import NDArrayOperatorsMixin

from workbench.tracing.tracer import Tracer

TAKE_HOST_ARRAYS = (np.asarray, np.array)
# These copy between cards, or read only a shape and a dtype.
TAKE_ANY_CARD = {"asarray", "array", "copy", "empty_like", "zeros_like", "ones_like", "full_like"}


class _Entered(threading.local):
    cards = (0,)


_ENTERED = _Entered()


@dataclass(frozen=True)
class Card:
    """``cupy.cuda.Device``."""

    id: int

    def __enter__(self):
        _ENTERED.cards += (self.id,)
        return self

    def __exit__(self, *error):
        _ENTERED.cards = _ENTERED.cards[:-1]


def current_card():
    return Card(_ENTERED.cards[-1])


@dataclass
class MemoryPointer:
    ptr: int
    device: Card


def _inside(tree, *, strict=True):
    def unwrap(x):
        if strict and isinstance(x, np.ndarray):
            raise TypeError("A host array met a device array.")
        return x._host if isinstance(x, DeviceArray) else x

    return optree.tree_map(unwrap, tree)


def _elsewhere(tree):
    arrays = (x for x in optree.tree_leaves(tree) if isinstance(x, DeviceArray))
    return [x for x in arrays if x.device != current_card()]


def _check_cards(tree):
    if _elsewhere(tree):
        raise ValueError("The device where the array resides is different from the current device.")


def _outside(tree, operands=(), name=""):
    """A view stays on its array's card. Anything else was computed on the current one."""
    others = [] if name in TAKE_ANY_CARD else _elsewhere(operands)

    def wrap(x):
        if not isinstance(x, np.ndarray | np.generic):
            return x
        for other in others:
            if np.may_share_memory(x, other._host):
                with other.device:
                    return DeviceArray(x)
        _check_cards(others)
        return DeviceArray(x)

    return optree.tree_map(wrap, tree)


def _without_bfloat16(x):
    return x.astype(np.float32) if getattr(x, "dtype", None) == ml_dtypes.bfloat16 else x


def _method(name):
    return lambda self, *args, **options: _outside(
        getattr(self._host, name)(*_inside(args), **_inside(options)), (self, args), name
    )


class DeviceArray(NDArrayOperatorsMixin):
    def __init__(self, host):
        self._host, self.device = np.asarray(host), current_card()

    @property
    def data(self):
        return MemoryPointer(self._host.ctypes.data, self.device)

    @property
    def __cuda_array_interface__(self):
        return self._host.__array_interface__

    def get(self):
        return self._host.copy()

    def __array__(self, *args, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if any(isinstance(x, Tracer) for x in inputs):
            return NotImplemented
        _check_cards((inputs, options))
        return _outside(getattr(ufunc, method)(*_inside(inputs), **_inside(options)))

    def __array_function__(self, function, types, args, options):
        if not set(types) <= {DeviceArray, np.ndarray}:
            return NotImplemented
        given = args, options
        args, options = _inside(given, strict=function not in TAKE_HOST_ARRAYS)
        if function is np.where:  # CuPy's has no loop for it.
            args = map(_without_bfloat16, args)
        return _outside(function(*args, **options), given, function.__name__)

    def __getitem__(self, index):
        return _outside(self._host[_inside(index, strict=False)], (self, index))

    def __setitem__(self, index, value):
        _check_cards((self, index, value))
        self._host[_inside(index, strict=False)] = _inside(value)

    def __iter__(self):
        return (self[k, ...] for k in range(len(self)))

    def __repr__(self):
        return f"DeviceArray({self._host!r})"

    T = property(np.transpose)


for _name in ("shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides", "base"):
    setattr(DeviceArray, _name, property(lambda self, name=_name: getattr(self._host, name)))
_METHODS = """astype copy reshape ravel sum mean var std max min any all item tolist dot transpose
    swapaxes squeeze flatten __len__ __bool__ __float__ __int__"""
for _name in _METHODS.split():
    setattr(DeviceArray, _name, _method(_name))
