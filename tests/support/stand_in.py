"""An array that is as strict as CuPy's, but lives on the host.

It refuses to become a NumPy array unasked, refuses NumPy arrays as operands, and gives arrays with
no axes where NumPy gives scalars. Code that runs on it has no hidden copy to or from the host.
"""

import numpy as np
import optree
from numpy.lib.mixins import NDArrayOperatorsMixin

from workbench.tracing.tracer import Tracer

TAKE_HOST_ARRAYS = (np.asarray, np.array)


def _inside(tree, *, strict=True):
    def unwrap(x):
        if strict and isinstance(x, np.ndarray):
            raise TypeError("A host array met a device array.")
        return x._host if isinstance(x, DeviceArray) else x

    return optree.tree_map(unwrap, tree)


def _outside(tree):
    return optree.tree_map(
        lambda x: DeviceArray(x) if isinstance(x, np.ndarray | np.generic) else x, tree
    )


def _method(name):
    return lambda self, *args, **options: _outside(
        getattr(self._host, name)(*_inside(args), **_inside(options))
    )


class DeviceArray(NDArrayOperatorsMixin):
    def __init__(self, host):
        self._host = np.asarray(host)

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
        return _outside(getattr(ufunc, method)(*_inside(inputs), **_inside(options)))

    def __array_function__(self, function, types, args, options):
        if not set(types) <= {DeviceArray, np.ndarray}:
            return NotImplemented
        args, options = _inside((args, options), strict=function not in TAKE_HOST_ARRAYS)
        return _outside(function(*args, **options))

    def __getitem__(self, index):
        return _outside(self._host[_inside(index, strict=False)])

    def __setitem__(self, index, value):
        self._host[_inside(index, strict=False)] = _inside(value)

    def __iter__(self):
        return map(DeviceArray, self._host)

    def __repr__(self):
        return f"DeviceArray({self._host!r})"

    T = property(np.transpose)


for _name in ("shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides", "base"):
    setattr(DeviceArray, _name, property(lambda self, name=_name: getattr(self._host, name)))
_METHODS = """astype copy reshape ravel sum mean var std max min any all item tolist dot transpose
    swapaxes squeeze flatten __len__ __bool__ __float__ __int__"""
for _name in _METHODS.split():
    setattr(DeviceArray, _name, _method(_name))
