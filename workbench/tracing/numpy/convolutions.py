"""NumPy's and SciPy's convolutions. A correlation is one whose second operand runs backwards.

The mode "same" cuts the middle out of a full convolution. Where there is no exact middle, the functions
round in different directions.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import float_dtype, is_float, widen
from workbench.tracing.inference import agreed
from workbench.tracing.operands import Like, constant, implements
from workbench.tracing.primitives.convolution import convolution
from workbench.tracing.tracer import known

# An FFT is quicker once both operands have more entries than this.
WORTH_AN_FFT = 1000


def _convolved(x: Array, k: Array, mode: str, rank: int, fft: bool = False) -> Array:
    """All of the convolution, unless the mode is "valid"."""
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be 'full', 'same' or 'valid', but it is {mode!r}.")
    agreed([x.ndim, k.ndim], "The ranks of convolved arrays")
    excess = np.subtract(known(x.shape[-rank:]), known(k.shape[-rank:]))
    if 0 in (*x.shape[-rank:], *k.shape[-rank:]):
        raise ValueError("An empty array cannot be convolved.")
    if mode == "valid" and min(excess) < 0:
        if max(excess) > 0:
            raise ValueError("In the mode 'valid', one array must be as large in every axis.")
        x, k = k, x
    return convolution(x, k, rank=rank, full=mode != "valid", fft=fft)


def _middle(x: Array, sizes: Sequence[int], late: bool = False) -> Array:
    starts = [(n - size + late) // 2 for n, size in zip(x.shape, sizes, strict=True)]
    return x[tuple(slice(i, i + size) for i, size in zip(starts, sizes, strict=True))]


def _of_vectors(a: Array, v: Array, mode: str, late: bool = False) -> Array:
    a, v = (x[None] if x.ndim == 0 else x for x in (a, v))
    agreed([1, a.ndim], "The rank of a convolved array and 1")
    whole = _convolved(a, v, mode, 1)
    return _middle(whole, [max(len(a), len(v))], late) if mode == "same" else whole


@implements(np.convolve)
def _convolve(a: Like, v: Like, mode: str = "full") -> Array:
    return _of_vectors(a, v, mode)


@implements(np.correlate)
def _correlate(a: Like, v: Like, mode: str = "valid") -> Array:
    return _of_vectors(a, v[::-1], mode, late=len(v) > len(a))


@implements("scipy.signal.convolve")
def _convolve_nd(in1: Like, in2: Like, mode: str = "full", method: str = "auto") -> Array:
    if in1.ndim == in2.ndim == 0:
        return in1 * in2
    large = min(math.prod(known(x.shape)) for x in (in1, in2)) > WORTH_AN_FFT
    fft = {"auto": large, "fft": True, "direct": False}[method]
    fft = fft and is_float(np.result_type(in1.dtype, in2.dtype))
    whole = _convolved(in1, in2, mode, in1.ndim, fft)
    return _middle(whole, in1.shape) if mode == "same" else whole


@implements("scipy.signal.correlate")
def _correlate_nd(in1: Like, in2: Like, mode: str = "full", method: str = "auto") -> Array:
    return _convolve_nd(in1, np.flip(in2), mode, method)


@implements("scipy.signal.fftconvolve", "scipy.signal.oaconvolve")
def _fftconvolve(in1: Like, in2: Like, mode: str = "full", axes: Any = None) -> Array:
    x, k = (widen(a.astype(float_dtype(a.dtype))) for a in (in1, in2))
    axes = normalize_axis_tuple(range(x.ndim) if axes is None else axes, x.ndim)
    # Along an axis of length 1, to convolve is to broadcast.
    if not (axes := [i for i in axes if 1 not in (known(x.shape)[i], known(k.shape)[i])]):
        whole = x * k
    else:
        last = range(-len(axes), 0)
        pair = np.moveaxis(x, axes, last), np.moveaxis(k, axes, last)
        whole = np.moveaxis(_convolved(*pair, mode, len(axes), fft=True), last, axes)
    return _middle(whole, known(x.shape)) if mode == "same" else whole


def _of_images(x: Array, k: Array, mode: str, boundary: str, fill: Any, late: bool) -> Array:
    agreed([2, x.ndim], "The rank of an image and 2")
    kind = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}[boundary]
    sizes = x.shape
    if mode == "valid" or (kind == "constant" and isinstance(fill, int | float) and fill == 0):
        whole = _convolved(x, k, mode, 2)
    else:
        # Pad the entries' numbers, from 1. A 0 stands for the filling.
        numbers = np.arange(1, math.prod(known(sizes)) + 1).reshape(sizes)
        places = constant(np.pad(numbers, [(n - 1, n - 1) for n in known(k.shape)], kind), x)  # type: ignore[call-overload]
        whole = _convolved(np.where(places == 0, fill, np.ravel(x)[places - 1]), k, "valid", 2)
    return _middle(whole, sizes, late) if mode == "same" else whole


@implements("scipy.signal.convolve2d")
def _convolve2d(
    in1: Like, in2: Like, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Array:
    return _of_images(in1, in2, mode, boundary, fillvalue, late=False)


@implements("scipy.signal.correlate2d")
def _correlate2d(
    in1: Like, in2: Like, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Array:
    return _of_images(in1, np.flip(in2), mode, boundary, fillvalue, late=True)
