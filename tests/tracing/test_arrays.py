"""Reductions, shapes and picking: their rarer options, their hard points, and what they refuse."""

import itertools
import math

import numpy as np
import optree
import pytest
import scipy.integrate
import scipy.linalg
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import workbench as wb

METHODS = [
    "linear",
    "lower",
    "higher",
    "midpoint",
    "nearest",
    "inverted_cdf",
    "interpolated_inverted_cdf",
    "hazen",
    "weibull",
    "median_unbiased",
    "normal_unbiased",
]
MASK = np.array([True, False, True, True])
TIMES = np.array([0, 0.5, 2, 2.25])


def holed(x):
    return np.where(np.arange(24).reshape(2, 3, 4) % 7 == 1, np.nan, x)


# Each takes an array of shape (2, 3, 4).
OPTIONS = {
    "totals": lambda x: [
        *(
            f(x, (2, 0), keepdims=True, where=MASK, initial=1.5)
            for f in (np.sum, np.prod, np.max, np.min)
        ),
        *(f(x[:, :0], 1, initial=2) for f in (np.sum, np.prod, np.max)),
        *(f(x, dtype="float32") for f in (np.sum, np.prod, np.mean, np.var, np.cumsum, np.cumprod)),
        *(f(x > 0, 1) for f in (np.sum, np.prod, np.mean, np.std, np.cumprod, np.diff)),
        *(f(x, -1, where=MASK, keepdims=True) for f in (np.mean, np.var, np.std, np.any, np.all)),
        np.prod(x[0, 0, 0]),
        np.prod(x, ()),
        np.cumulative_prod(x[0, 0], include_initial=True),
    ],
    "average": lambda x: [
        np.average(x, (2, 0), np.arange(8).reshape(4, 2), True, keepdims=True),
        np.average(x, 1, returned=True),
        np.average(TIMES, weights=x[0, 0]),
    ],
    "quantiles": lambda x: [
        *(np.quantile(x, q, (0, 2), method=m) for m in METHODS for q in (0.5, [0, 0.3, 1])),
        np.percentile(x, [[10, 50]], 1, keepdims=True),
        np.percentile(x, 100, keepdims=True),
        np.quantile(x, np.float32(0.25)),
        np.quantile(x, [0, 1]),
        np.median(x, (0, 1)),
        np.median(np.argsort(x), 2),
        np.median(np.where(x > -1, np.inf, x)),
    ],
    "nan": lambda x: [
        *(
            f(holed(x), 2)
            for f in (np.median, np.nanmedian, np.nanprod, np.nancumsum, np.nancumprod)
        ),
        *(f(holed(x), 2) for f in (np.nanargmax, np.nanargmin, np.ptp)),
        *(f(holed(x), keepdims=True) for f in (np.nansum, np.nanmean, np.nanmax, np.nanmin)),
        *(f(holed(x), 40, -1) for f in (np.percentile, np.nanpercentile)),
        np.nanstd(holed(x), 2, ddof=1, where=MASK),
        np.searchsorted(np.sort(holed(x), None), holed(x), "right"),
        np.isin(holed(x), holed(x)[0], invert=True),
        np.tril(holed(x), -1),
        np.diag(holed(x)[0, 0]),
    ],
    "cov": lambda x: [
        np.cov(x[0, 0]),
        np.cov(x[0], x[1], bias=True, fweights=[1, 2, 3, 1], aweights=TIMES),
        np.cov(x[0], rowvar=False, ddof=2, dtype="float32"),
        np.cov(x[0, 0], x[1, 0], rowvar=False),
        np.corrcoef(x[0], rowvar=False),
        np.corrcoef(x[0, 0]),
    ],
    "differences": lambda x: [
        *(np.diff(x, n, 1, prepend=0, append=x[:, :1]) for n in (0, 1, 7)),
        np.ediff1d(x, [1.0, 2.0] * x[0, 0, :2], x[0, 0, 0]),
        np.gradient(x),
        np.gradient(x, 2, TIMES, axis=(1, 2), edge_order=2),
        np.gradient(holed(x), np.arange(4), axis=-1),
        np.gradient(TIMES, x[0, 0, 0]),
    ],
    "areas": lambda x: [
        np.trapezoid(x, TIMES[:3], axis=1),
        scipy.integrate.trapezoid(x, x**2, axis=0),
        scipy.integrate.cumulative_trapezoid(x, TIMES, initial=0),
        scipy.integrate.cumulative_trapezoid(x, dx=0.5, axis=1),
        scipy.integrate.simpson(x, x=TIMES),
        scipy.integrate.simpson(x, x=np.cumsum(x**2 + 1, 1), axis=1),
        scipy.integrate.simpson(x.ravel(), dx=0.5),
    ],
    "pad": lambda x: [
        *(np.pad(x, w) for w in (0, (1,), (1, 2), [[1], [0], [2]])),
        *(np.pad(x[0], (5, 9), m) for m in ("reflect", "symmetric", "wrap", "maximum", "median")),
        np.pad(x[0], 1, constant_values=((1, 2), (3, x[0, 0, 0]))),
        np.pad(x[0, :0], 1, constant_values=-np.inf),
        np.pad(TIMES, 1, constant_values=x[0, 0, 0]),
        np.pad(x > 0, 1),
    ],
    "joins": lambda x: [
        np.hstack(x),
        np.vstack([x[0, 0, 0], 1]),
        np.block([[[x[0]], [x[1, 0]]]]),
        np.block(x),
        np.append([], x[0, 0, 0]),
        np.append(x, x, 1),
        np.r_[x[0], x[1]],
        np.r_[1:3, x[0, 0], [1, 2]],
        np.r_[0, x[0, 0], 1.5],
        np.r_["0,2", x[0, 0], 0:4],
        np.r_[x[0, 0, 0] : 1 : 4j],
        np.c_[x, x],
        np.c_[x[0, 0, 0], 2],
    ],
    "splits": lambda x: [
        np.split(x, [3, 1, -1, 9], -1),
        np.array_split(x, 5, 1),
        np.hsplit(x[0, 0], 2),
    ],
    "repeats": lambda x: [
        *(np.tile(x, r) for r in (2, (0, 1), (2, 1, 1, 2), ())),
        np.tile(x[0, 0, 0], 3),
        np.repeat(x[0, 0, 0], 3),
        np.repeat(x, [2], -1),
        np.repeat(x, 0, 1),
        np.resize(x[:0], 3),
        np.insert(x, [1], x[:, :1], 1),
        np.insert(TIMES, slice(1, 3), x[0, 0, :2]),
        np.delete(x, MASK, 2),
        np.delete(x, np.s_[::2]),
        np.roll(x, (1, 2), 2),
        np.roll(x, 5, (0, -1)),
        np.roll(x[:0], 1, 0),
        np.roll(TIMES, x[0, 0].argmax()),
        np.fft.ifftshift(x, 1),
    ],
    "turns": lambda x: [
        *(np.rot90(x, k, (2, 0)) for k in range(-1, 3)),
        *(np.rollaxis(x, *pair) for pair in [(0, 3), (-1, 1), (1, -1)]),
        *(f(x[0, 0, 0], x[0, 0], x[0], x) for f in (np.atleast_1d, np.atleast_2d, np.atleast_3d)),
    ],
    "diagonals": lambda x: [
        *(f(x[0], k) for f in (np.diag, np.trace, np.triu) for k in (-5, -1, 2, 5)),
        np.trace(x, 1, 2, 0),
        np.linalg.trace(x),
        np.linalg.diagonal(x, offset=1),
        np.tril(x > 0),
        x[0][np.tril_indices_from(x[0], k=1)],
        np.vander(x[0, 0], increasing=True),
        scipy.linalg.block_diag(x[0], [1, 2], x[0, 0, 0]),
        scipy.linalg.toeplitz(x[0, 0]),
        scipy.linalg.toeplitz(x[0, 0], r=TIMES),
        scipy.linalg.circulant(x[0, 0]),
    ],
    "grids": lambda x: [
        *(np.linspace(x[0, 0, 0], 2, n, end) for n in (0, 1, 3) for end in (True, False)),
        np.linspace(x[0], TIMES, 3, axis=-1, dtype=int),
        np.logspace(0, 1, 3, base=abs(x[0, 0]), axis=1),
        np.geomspace(-abs(x[0, 0]), -2, 3, endpoint=False),
        np.meshgrid(x[0, 0]),
        np.meshgrid(x[0], TIMES, [1, 2], sparse=True),
        np.meshgrid(x[0, 0], TIMES[:2], indexing="ij", copy=False),
    ],
    "windows": lambda x: [
        sliding_window_view(x, (2, 2), (2, -1)),
        as_strided(x, (4, 6)),
        as_strided(x[1, ::-1], (2, 3), (0, -x.strides[1])),
        np.array(x.T[::2].strides),
        np.array(np.ascontiguousarray(x.T * 2).strides),
    ],
    "picking": lambda x: [
        np.choose([0, 5, -1, 1], x, mode="wrap"),
        np.choose(x > 0, [1, 2.5]),
        np.partition(x, (3, 9), None),
        np.argpartition(x, -2, 1),
        np.compress([1, 0, 1], x),
        np.argwhere(x[0, 0, 0]),
        np.searchsorted(x[0, 0], 0.1, sorter=np.argsort(x[0, 0])),
        *(np.digitize(np.round(x), b, r) for b in ([-1, 0, 1], [1, 0, -1]) for r in (True, False)),
        np.unravel_index(x.argmax(0), (2, 2), order="F"),
        np.bincount([0, 3, 3, 1], x[0, 0], 2),
        np.apply_along_axis(np.diag, 1, x, k=1),
        np.apply_along_axis(lambda line: math.fsum(line), 0, x[0, 0]),
    ],
}


def assert_same(found, expected, tolerance):
    pairs = zip(optree.tree_leaves(found), optree.tree_leaves(expected), strict=True)
    for k, (ours, theirs) in enumerate(pairs):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True, err_msg=str(k))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", OPTIONS)
def test_rarer_options_give_numpys_values(name, dtype, rng):
    f, x = OPTIONS[name], rng.normal(size=(2, 3, 4)).astype(dtype)
    tolerance = 1e-5 if dtype == "float32" else 1e-12
    assert_same(wb.grad(lambda x: (x.sum(), f(x)), has_aux=True)(x)[1], f(x), tolerance)
    assert_same(wb.function(f)(x), f(x), tolerance)


@pytest.mark.parametrize("x", [[2, 0, 3, 5, 7], [0, 2, 3, 0, 5], [0, 0, 0, 2, 3], [0]])
def test_products_with_zeros_to_second_order(x):
    x, n = np.array(x, float), len(x)

    def slope(end, *by):
        is_flat = len(set(by)) < len(by) or max(by) >= end
        return 0 if is_flat else math.prod(x[k] for k in range(end) if k not in by)

    for f, ends in [(np.prod, [n]), (lambda x: np.cumprod(x).sum(), range(1, n + 1))]:
        for order, found in [(1, wb.grad(f)(x)), (2, wb.hessian(f)(x))]:
            places = itertools.product(range(n), repeat=order)
            assert found.ravel().tolist() == [sum(slope(e, *by) for e in ends) for by in places]


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: np.cumprod(x)[1], [2, 3, np.nan, np.inf], [3, 2, 0, 0]),
        (lambda x: np.prod(x, where=np.isfinite(x)), [2, 3, np.nan], [3, 2, 0]),
        (np.prod, [1e-200, 1e-200, 1e200], [1, 1, 0]),
        (np.nanmean, [1, np.nan, 3], [0.5, 0, 0.5]),
        (np.nanvar, [1, np.nan, 3], [-1, 0, 1]),
        (np.nanstd, [1, np.nan, 3], [-0.5, 0, 0.5]),
        (np.nanmax, [1, np.nan, 3], [0, 0, 1]),
        (np.nanmedian, [1, np.nan, 3], [0.5, 0, 0.5]),
        (np.median, [1, np.inf, 3], [0, 0, 1]),
        (lambda x: np.nansum(x**2), [1, np.nan], [2, 0]),
        (lambda x: np.tril(x**2).sum(), [[1, np.nan], [2, 3]], [[2, 0], [4, 6]]),
        (lambda x: np.trace(np.sqrt(x)), [[1, 0], [0, 4]], [[0.5, 0], [0, 0.25]]),
        (lambda x: np.vander(x, 3).sum(), [0, -1], [1, -1]),
        (lambda x: np.arange(x[0], 2, x[1]).sum(), [0.1, 0.5], [4, 6]),
        (lambda x: np.unique(x, return_counts=True)[0].sum(), [2, 1, 2], [1, 1, 0]),
    ],
)
def test_slopes_at_hard_points(f, x, expected):
    np.testing.assert_allclose(wb.grad(f)(np.array(x, float)), expected, rtol=1e-14)


@pytest.mark.parametrize("f", [np.std, np.nanstd])
@pytest.mark.parametrize(
    ("dtype", "scale"), [("float32", 1e21), ("float32", 1e-26), ("float16", 100), ("float16", 1000)]
)
def test_std_has_a_gradient_where_its_squares_leave_the_range(f, dtype, scale):
    with np.errstate(over="ignore"):
        found = wb.grad(f)((np.array([6, 8]) * scale).astype(dtype))
    assert found.dtype == dtype
    np.testing.assert_allclose(found, [-0.5, 0.5], rtol=2 * np.finfo(dtype).eps)


def test_a_perfect_correlation_keeps_its_curvature():
    x = np.array([-1.0, 0, 1])
    found = wb.hessian(lambda y: np.corrcoef(x, y)[0, 1])(x)
    np.testing.assert_allclose(found, -np.outer([1, -2, 1], [1, -2, 1]) / 12, atol=1e-15)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: sliding_window_view(x, (2, 2)).reshape(-1, 4),
        lambda x: sliding_window_view(x, 2, 0, writeable=True)[::2],
        lambda x: as_strided(x, (2, 2), (x.strides[0], 2 * x.strides[1])),
        lambda x: as_strided(x, (2, 2, 2), (*x.strides, x.strides[1])).reshape(4, 2),
        lambda x: np.diag(x).ravel(),
        lambda x: np.split(x, 3)[1],
        lambda x: np.meshgrid(x[0], x[1])[0],
        lambda x: np.tile(x, 1),
        lambda x: np.pad(x, 0),
        lambda x: np.roll(x, 0),
    ],
)
def test_a_write_reaches_the_array_where_numpys_would(view, rng):
    def f(x):
        y = x * 2
        part = view(y)
        part *= x[0, 0]
        return y

    x = rng.normal(size=(3, 3))
    np.testing.assert_allclose(wb.vjp(f, x)[0], f(x))
    assert wb.check_gradient(f, x).verdict == "right"


@pytest.mark.parametrize(
    ("f", "error", "words"),
    [
        (lambda x: np.pad(x, 1, "linear_ramp"), TypeError, "linear_ramp"),
        (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), TypeError, "odd"),
        (lambda x: np.pad(x, 1, "mean", stat_length=1), TypeError, "stat_length"),
        (lambda x: np.pad(x, -1), ValueError, "from 0 up"),
        (lambda x: np.quantile(x, 0.5, method="closest_observation"), TypeError, "closest"),
        (lambda x: np.percentile(x, 101), ValueError, "0 to 100"),
        (lambda x: np.max(x, where=x > 0), ValueError, "initial"),
        (lambda x: np.average(x, 0, [1, -1]), ZeroDivisionError, "sum to zero"),
        (lambda x: np.average(x, 0, [1]), ValueError, "weights"),
        (lambda x: np.split(x, 2, 1), ValueError, "equal parts"),
        (lambda x: np.choose([-1, 0, 0], x), IndexError, "out of bounds"),
        (lambda x: np.nanargmax(x * np.nan), ValueError, "NaN"),
        (lambda x: np.diagonal(x).fill(0), ValueError, "read-only"),
        (lambda x: sliding_window_view(x, 2, 0).fill(0), ValueError, "read-only"),
        (lambda x: as_strided(x, (7,), (8,)), ValueError, "outside"),
        (lambda x: as_strided(x, (2,), (4,)), ValueError, "count bytes"),
        (lambda x: (x.T * 2).strides, TypeError, r"x\.copy\(\)"),
    ],
)
def test_refusals(f, error, words):
    with pytest.raises(error, match=words):
        wb.vjp(f, np.ones((2, 3)))
