"""Ordinary NumPy code that covers every primitive, with the shapes of its arguments."""

import numpy as np
import scipy.special

import workbench as wb

SMOOTH = [np.exp, np.expm1, np.sin, np.cos, np.tanh, np.square, np.negative, np.positive]
SMOOTH += [np.log, np.log2, np.log10, np.log1p, np.sqrt, scipy.special.expit]
BINARY = [np.add, np.subtract, np.multiply, np.divide, np.power, np.logaddexp]
BINARY += [np.maximum, np.minimum]
REDUCTIONS = [np.sum, np.mean, np.var, np.std, np.max, np.min, np.linalg.norm]
M = (2, 3)


def in_place(x, y):
    total = x.copy()
    total += y
    total *= total
    return total


ROWS = {
    **{f.__name__: (f, M) for f in SMOOTH},
    **{f"{f.__name__}{b}": (f, (2, 1), b) for f in BINARY for b in [(3,), ()]},
    **{
        f"{f.__name__} {axis} {keep}": (
            lambda x, f=f, axis=axis, keep=keep: f(x, axis=axis, keepdims=keep),
            (2, 3, 2),
        )
        for f in REDUCTIONS
        for axis, keep in [(None, False), (1, True), ((0, -1), False)]
    },
    **{
        f"matmul {a} {b}": (np.matmul, a, b)
        for a in [(3,), M, (2, 1, 2, 3)]
        for b in [(3,), (3, 2), (2, 3, 2)]
    },
    **{f"dot {a} {b}": (np.dot, a, b) for a in [(), (3,), M] for b in [(3,), (2, 3, 2)]},
    **{
        f"einsum {spec}": (lambda *x, spec=spec: np.einsum(spec, *x), *shapes)
        for spec, *shapes in [
            ("ij,jk->ik", M, (3, 2)),
            ("ij,jk", M, (3, 2)),
            ("ii", (3, 3)),
            ("iij->ji", (2, 2, 3)),
            ("ij->i", M),
            ("i,i,i->", (3,), (3,), (3,)),
            ("...qd,...kd->...qk", (2, 2, 3), (1, 2, 3)),
        ]
    },
    "operators": (lambda x, y: (2 - x) * (1 / y) ** 2 + 3**x - -y, M, (3,)),
    "abs": (lambda x: abs(x - 1) * np.sign(x - 1), M),
    "where": (lambda x, y: np.where((x > 1) & ~(y < 0.7), x * y, 0.5), M, (3,)),
    "clip": (lambda x, low: np.clip(x**2, low, 1.8) + x.clip(max=1), M, ()),
    "ddof": (lambda x: x.std(0, ddof=1) * x.var(), (4, 2)),
    "norms": (lambda x: np.linalg.norm(x, 1) * np.linalg.norm(x, np.inf), (4,)),
    "outer": (np.outer, (2,), M),
    "reshape": (lambda x: x.reshape(3, -1).T.ravel() * x.flatten(), M),
    "transpose": (lambda x: x.transpose(2, 0, 1).swapaxes(0, -1) ** 2, (2, 3, 2)),
    "axes": (lambda x: np.expand_dims(x, (0, 2)).squeeze(0).copy() ** 2, M),
    "broadcast_to": (lambda x: np.broadcast_to(x, (2, 2, 3)) ** 2, (2, 1)),
    "stack": (lambda x, y: np.stack([x, y * x, np.ones_like(x)], -1) ** 2, M, M),
    "concatenate": (lambda x, y: np.concatenate([x, y, np.zeros_like(x)], 1) ** 3, M, (2, 1)),
    "slices": (lambda x: x[1:, None, ::-2] * x[0, ..., -1], M),
    "repeats": (lambda x: x[[0, 0, 1], [2, 2, 0]] ** 2, M),
    "mask": (lambda x: x[x > 1] ** 2, M),
    "take": (lambda x: np.take(x, [2, 2], axis=1) ** 2, M),
    "sort": (lambda x: np.sort(x, axis=0).cumsum(1) ** 2, M),
    "argmax": (lambda x: np.take_along_axis(x, x.argmax(1, keepdims=True), 1) ** 2, M),
    "unpacking": (lambda x: sum(a * b for a, b in x.T), M),
    "empty": (lambda x: np.sum(x[:0] * x[0]) + np.sum(x[[]]) + x**2, M),
    "picks apart": (
        lambda x: x[0, :, [1, 0, 1]] * x[:, None, [[2], [0]], ..., -1].sum(),
        (2, 3, 2),
    ),
    "picks together": (lambda x: x[:, [0, -1], [1, 1]] ** 2, (2, 3, 2)),
    "row mask": (lambda x: x[:, np.array([True, False, True])] ** 2 * x[x[:, 0] > 0].sum(), M),
    "moveaxis": (lambda x: np.moveaxis(x, 0, -1).astype(float) ** 2, (2, 3, 2)),
    "flat": (lambda x: x**2 * (np.floor(x / 9) + np.ceil(x / 9) + np.isfinite(x) + np.isinf(x)), M),
    "logic": (lambda x: x**2 * (np.any(x >= 0, 0) | np.all(x <= 0) | (x != 1) & ~np.isnan(x)), M),
    "logical": (lambda x: x**2 * np.logical_or(np.logical_and(x, x == x), np.logical_not(x)), M),
    "argmin": (lambda x: x.ravel()[x.argmin()] ** 2 * np.full_like(x, 2.5), M),
    "in place": (in_place, M, (3,)),
    "two layers": (lambda x, a, b: np.maximum(x @ a - 3, 0) @ b, M, (3, 4), (4, 2)),
    "batch norm": (lambda x, g: g * (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5), (4, 2), (2,)),
    "attention": (lambda q, k, v: wb.softmax(q @ k.T / 3**0.5) @ v, M, (4, 3), (4, 2)),
}
NEEDS_SIZES = {"unpacking"}
RAGGED = {"mask", "row mask"}
