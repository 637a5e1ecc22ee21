"""Reductions, shapes and picking. A row joins the results of several related calls."""

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

M, T = (2, 3), (2, 3, 2)


def joined(*results):
    return np.concatenate([np.ravel(x) for x in results])


def holed(x):
    """The largest entry of each row is missing."""
    return np.where(x == x.max(-1, keepdims=True), np.nan, x)


def rising(x):
    return np.cumsum(x, -1)


def whole(x):
    """0, 1 or 2 for each entry."""
    return np.argsort(x, -1)


def chosen(x):
    return whole(x) > 0


def im2col(x):
    rows, columns = x.strides
    return as_strided(x[1:], (2, 2, 2), (rows, columns, columns))


def inner(x, scale):
    out = np.zeros_like(x[:2])
    out[0] = x @ x * scale
    return out


ROWS = {
    "prod": (lambda x: joined(x.prod(), np.prod(x, (0, 2), keepdims=True), x.prod(1)), T),
    "cumprod": (lambda x: joined(x.cumprod(), np.cumprod(x, 0)).reshape(2, x.size), M),
    "cumulative": (
        lambda x: (
            joined(np.cumulative_sum(x, axis=1, include_initial=True), x.cumsum(dtype=x.dtype)) ** 2
        ),
        M,
    ),
    "where=": (
        lambda x: joined(
            x.sum(1, where=chosen(x), initial=2),
            x.mean(1, where=chosen(x)),
            np.max(x, 0, where=chosen(x), initial=0.1),
            np.min(x, initial=x[0, 0] - 0.2),
            x[0] * np.any(x > 0, 0, where=chosen(x)) * np.all(chosen(x), where=chosen(x)),
        ),
        M,
    ),
    "spreads": (
        lambda x: joined(
            np.var(x, 1, correction=1, where=chosen(x)),
            np.std(x, 0, x.dtype, mean=x[:1] / 4),
            np.ptp(x, 1) * (np.count_nonzero(x, 1) == 3),
        ),
        M,
    ),
    "average": (
        lambda x, w: joined(
            *np.average(x, 1, w, returned=True), np.average(x), np.average(x, weights=x)
        ),
        M,
        (3,),
    ),
    "median": (lambda x: joined(np.median(x), np.median(x, 1, keepdims=True)) ** 2, M),
    "quantile": (lambda x, q: np.quantile(x, q / 2, 1) ** 2, M, (2,)),
    "percentile": (
        lambda x: joined(
            np.percentile(x, 30), *(np.quantile(x, 0.3, 1, method=m) for m in ["higher", "hazen"])
        ),
        M,
    ),
    "nan sums": (
        lambda x: joined(*(f(holed(x), 1) for f in [np.nansum, np.nanmean, np.nanvar])),
        M,
    ),
    "nan others": (
        lambda x: joined(
            *(f(holed(x), 1) for f in [np.nanstd, np.nanmax, np.nanmin, np.nanmedian])
        ),
        (2, 4),
    ),
    "cov": (lambda x, w: joined(np.cov(x), np.cov(x.T, w, rowvar=False, aweights=w)), M, (3,)),
    "corrcoef": (np.corrcoef, (4,), (4,)),
    "diff": (
        lambda x, y: (
            joined(np.diff(x, 2, prepend=y), np.diff(x, axis=0, append=x), np.ediff1d(x, y)) ** 2
        ),
        M,
        (),
    ),
    "gradient": (lambda x, h: joined(*np.gradient(x, h)), M, ()),
    "uneven gradient": (lambda x, t: np.gradient(x, rising(t), axis=0, edge_order=2), (4, 2), (4,)),
    "trapezoid": (
        lambda y, t: joined(np.trapezoid(y, t), np.trapezoid(y, dx=t[0], axis=0)),
        M,
        (3,),
    ),
    "bincount": (lambda x: np.bincount(whole(x), x, minlength=4) ** 2, (3,)),
    "pad": (lambda x, c: np.pad(x, ((1, 0), (2, 1)), constant_values=(c, 2)) ** 2, M, ()),
    "pad with zeros": (lambda x: np.pad(x, 1) ** 2, M),
    "pad with copies": (
        lambda x: joined(
            *(np.pad(x, (1, 3), m) for m in ["edge", "reflect", "symmetric", "wrap", "mean"])
        ),
        M,
    ),
    "split": (lambda x: np.split(x, [1, 2], axis=1)[1], M),
    "splits": (
        lambda x: (
            joined(
                np.array_split(x, 2, 1)[0],
                np.hsplit(x, 3)[1],
                np.vsplit(x, 2)[1],
                np.dsplit(x, 2)[0],
                np.unstack(x, axis=1)[2],
            )
            ** 2
        ),
        T,
    ),
    "stacks": (
        lambda x, y: (
            joined(
                np.hstack([y, 1]), np.vstack([x, y]), np.dstack([x, x]), np.column_stack([x.T, y])
            )
            ** 2
        ),
        M,
        (3,),
    ),
    "block": (lambda x, y: np.block([[x, x[:, :1]], [y, 1]]) ** 2, M, (3,)),
    "r_ and c_": (
        lambda x, y: joined(np.r_[0.5, y, x[0, 0] : 2 : 3j], np.c_[x.T, y], np.append(x, y)) ** 2,
        M,
        (3,),
    ),
    "insert and delete": (
        lambda x, y: (
            joined(
                np.insert(x, 1, y, 0),
                np.insert(y, [0, 2], 5),
                np.delete(x, [0], 1),
                np.resize(y, (2, 4)),
            )
            ** 2
        ),
        M,
        (3,),
    ),
    "tile and repeat": (
        lambda x: joined(np.tile(x, (2, 1, 2)), x.repeat(2, 0), np.repeat(x, [2, 0, 1], 1)) ** 2,
        M,
    ),
    "roll": (lambda x: np.roll(x, 1) * np.roll(x, (1, -4), (0, 1)) + np.fft.fftshift(x), M),
    "turns": (
        lambda x: np.matrix_transpose(np.rollaxis(np.rot90(np.fliplr(np.flipud(x)), 3), 2)),
        T,
    ),
    "atleast": (lambda x: np.atleast_3d(np.atleast_2d(np.atleast_1d(x))), (3,)),
    "broadcast_arrays": (lambda x, y: np.broadcast_arrays(x, y)[1], (2, 1), (3,)),
    "diagonal": (lambda x: x.diagonal(-1, 1, 2), T),
    "diag": (
        lambda x: joined(np.diag(x, 1), np.diag(x[0], -1), np.diagflat(x[:, :1]), x.trace()) ** 2,
        M,
    ),
    "triangles": (lambda x: np.tril(x) * np.triu(x, -1) + np.triu(x[0])[:1], M),
    "indices_from": (lambda x: x[np.triu_indices_from(x, 1)] * x[np.diag_indices_from(x)], (3, 3)),
    "meshgrid": (lambda x, y: np.multiply(*np.meshgrid(x, y)), (2,), (3,)),
    "linspace": (
        lambda a, b: joined(np.linspace(a, b, 4, axis=1), *np.linspace(0, b, 3, False, True)) ** 2,
        (2,),
        (),
    ),
    "logspace": (
        lambda a, b: joined(np.logspace(0, a, 3, base=b), np.geomspace(a, b + 2, 4)),
        (2,),
        (),
    ),
    "vander": (lambda x: np.vander(x - 1, 4), (3,)),
    "sliding_window_view": (lambda x: sliding_window_view(x, (2, 2))[:, ::2], (3, 4)),
    "as_strided": (im2col, (3, 3)),
    "take with a mode": (
        lambda x: np.take(x, [-1, 7], mode="clip") * x.take(whole(x)[0, :2] + 2, 1, mode="wrap"),
        M,
    ),
    "choose": (lambda x, y: np.choose(whole(x), [x * y, y, 2]), M, (3,)),
    "compress": (
        lambda x: joined(np.compress([False, True], x, 1), np.extract(chosen(x), x)) ** 2,
        M,
    ),
    "partition": (
        lambda x: np.partition(x, 1)[:, 1] * np.take_along_axis(x, x.argpartition(2), 1)[:, 2],
        (2, 4),
    ),
    "nonzero": (
        lambda x: (
            joined(x[np.where(chosen(x))], x[0][np.argwhere(chosen(x))[:, 1]], x[x.nonzero()]) ** 2
        ),
        M,
    ),
    "searchsorted": (
        lambda x, v: (
            x[np.searchsorted(np.sort(x)[1:], v)]
            * x[np.digitize(v, [1.2, 0.9])]
            * np.isin(whole(v), [1])
        ),
        (3,),
        (2,),
    ),
    "unique": (lambda x: np.unique(x[[0, 1, 0]]) ** 2, M),
    "unravel_index": (lambda x: x[np.unravel_index(x.argmax(), x.shape)] * x, M),
    "apply_along_axis": (lambda x, s: np.apply_along_axis(inner, 0, x, s), M, ()),
}
NEEDS_SIZES = {
    *(
        "cov",
        "pad with copies",
        "splits",
        "insert and delete",
        "tile and repeat",
        "roll",
    ),
    *("broadcast_arrays", "indices_from", "meshgrid", "as_strided", "take with a mode"),
    *("unravel_index", "apply_along_axis", "prod", "cumprod"),
}
NEEDS_VALUES = {"unique"}
RAGGED = {"compress", "nonzero"}
