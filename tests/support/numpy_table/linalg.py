"""Linear algebra, products, convolutions and distances. No input is symmetric unless it is made so."""

import numpy as np
import scipy.linalg as sl
import scipy.signal as ss
from numpy import linalg as la
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import multivariate_normal

S, STACK, TALL, WIDE = (3, 3), (2, 3, 3), (5, 3), (2, 4)


def joined(*parts):
    return np.concatenate([np.ravel(x) for x in parts])


def firm(a):
    """With a large diagonal, far from singular and from ties."""
    rows, columns = (np.cumsum(np.ones_like(a), axis) for axis in (-2, -1))
    return a + np.where(rows == columns, 2 * rows + 1, 0)


def low_rank(a, b):
    return firm(a) @ firm(b) / 16


def normal(x, mean, cov):
    return joined(
        multivariate_normal.logpdf(x, mean, firm(cov)),
        multivariate_normal.pdf(x[0], mean, cov=mean),
        multivariate_normal.logpdf(x[0], mean[0]),
    )


DECOMPOSING = {
    "svd": (lambda a: joined(*la.svd(firm(a))), STACK),
    "svd thin": (lambda a, b: joined(*la.svd(firm(a), False), *sl.svd(firm(b), False)), TALL, WIDE),
    "svd null vector": (lambda a: la.svd(firm(a)).Vh, (2, 3)),
    "svd full": (lambda a: la.svd(firm(a)).U[:, :3], TALL),
    "svdvals": (lambda a: la.svdvals(firm(a)) * np.astype(la.matrix_rank(a), a.dtype), TALL),
    "qr": (lambda a, b: joined(*la.qr(firm(a)), *la.qr(firm(b))), TALL, (2, 2, 3)),
    "qr modes": (lambda a: joined(*la.qr(firm(a), "complete"), la.qr(firm(a), "r")), (3, 2)),
    "pinv": (lambda a, b: joined(la.pinv(firm(a)), sl.pinv(firm(b))), (2, 3, 2), WIDE),
    "pinv hermitian": (lambda a: la.pinv(firm(a), hermitian=True), S),
    "pinv truncated": (lambda a: la.pinv(firm(a), 0.45), (4, 3)),
    "pinv of low rank": (lambda a, b: sl.pinv(low_rank(a, b), rtol=1e-5), (4, 2), (2, 3)),
    "lstsq": (lambda a, b: joined(*(la.lstsq(firm(a), b)[k] for k in (0, 1, 3))), TALL, (5, 2)),
    "scipy lstsq": (lambda a, b: joined(*sl.lstsq(firm(a), b)[:2]), TALL, (5,)),
    "spectral norms": (lambda a: joined(*(la.norm(firm(a), p) for p in (2, -2, "nuc"))), WIDE),
    "cond": (lambda a: la.cond(firm(a)) + la.cond(firm(a), "fro"), STACK),
    "expm": (lambda a: sl.expm(a - 1), STACK),
    "sqrtm": (lambda a: sl.sqrtm(firm(a)), S),
    "multivariate normal": (normal, (2, 3), (3,), S),
}
SOLVING = {
    "solve": (lambda a, b: la.solve(firm(a), b), STACK, (3,)),
    "solve for many": (lambda a, b: la.solve(firm(a), b), S, (2, 3, 2)),
    "inv": (lambda a: joined(la.inv(firm(a)), sl.inv(firm(a[0]))), STACK),
    "det": (lambda a: la.det(a) * sl.det(a[0]), STACK),
    "slogdet": (lambda a: joined(*la.slogdet(-firm(a)), la.slogdet(a[0] + firm(a[1]))[1]), STACK),
    "cholesky": (lambda a: la.cholesky(firm(a)) + 2 * la.cholesky(firm(a), upper=True), STACK),
    "eigh": (lambda a: joined(*la.eigh(firm(a)), *la.eigh(firm(a), "U")), STACK),
    "eigvalsh": (lambda a: joined(la.eigvalsh(firm(a)), *la.svd(-firm(a), hermitian=True)), S),
    "scipy eigh": (lambda a: joined(*sl.eigh(firm(a), lower=False, subset_by_index=(1, 2))), S),
    "generalized eigh": (lambda a, b: joined(*sl.eigh(firm(a), 1 + firm(b)[::-1, ::-1])), S, S),
    "solve_triangular": (
        lambda a, b: (
            sl.solve_triangular(firm(a), b, lower=True)
            + sl.solve_triangular(a, b, "T", unit_diagonal=True)
        ),
        S,
        (3,),
    ),
    "cho_solve": (
        lambda a, b: (
            sl.cho_solve(sl.cho_factor(firm(a)), b)
            + sl.cho_solve((sl.cholesky(firm(a), lower=True), True), b)
        ),
        S,
        (3, 2),
    ),
    "scipy solve": (
        lambda a, b: joined(*(sl.solve(firm(a), b, assume_a=k) for k in ("gen", "sym", "pos"))),
        S,
        (3,),
    ),
    "negative power": (lambda a: la.matrix_power(firm(a) / 4, -3), STACK),
}
MODES = ("full", "same", "valid")
SIZED = {
    "kron": (lambda a, b: joined(np.kron(a, b), np.kron(b[0], a)), (2, 3), (2, 2)),
    "cross": (lambda a, b: np.cross(a, b) + la.cross(a.T, b[:, None], axis=0).T, (2, 3), (3,)),
    "convolve": (lambda a, v: joined(*(np.convolve(a, v, mode) for mode in MODES)), (5,), (2,)),
    "correlate": (lambda a, v: joined(*(np.correlate(a, v, mode) for mode in MODES)), (4,), (5,)),
    "signal": (
        lambda a, k: joined(ss.convolve(a, k, "same"), ss.correlate(k, a, "valid")),
        (3, 4),
        (2, 3),
    ),
    "images": (
        lambda a, k: joined(ss.convolve2d(a, k), ss.correlate2d(a, k, "same", "wrap")),
        (3, 3),
        (2, 2),
    ),
    "fftconvolve": (lambda a, k: ss.fftconvolve(a, k, "same", axes=0), (4, 2), (3, 1)),
    "pdist": (lambda x: squareform(pdist(x, "minkowski", p=3)), (3, 2)),
}
ROWS = {
    **DECOMPOSING,
    **SOLVING,
    **SIZED,
    "vector norms": (
        lambda x: joined(*(la.norm(x - 2, p, 1) for p in (0, 1, 3, 0.5, -2, np.inf, -np.inf))),
        (2, 3),
    ),
    "matrix norms": (
        lambda x: sum(la.norm(x, p, (2, 0), True) for p in ("fro", 1, -1, np.inf, -np.inf)),
        (2, 2, 3),
    ),
    "named norms": (
        lambda x: la.vector_norm(x, ord=3) * la.matrix_norm(x, keepdims=True) * sl.norm(x[0]),
        (2, 3),
    ),
    "cdist": (
        lambda a, b: sum(
            cdist(a, b, metric)
            for metric in ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine")
        ),
        (2, 3),
        (3, 3),
    ),
    "tensordot": (
        lambda a, b: joined(np.tensordot(a, b, ([0, 2], [1, 0])), la.tensordot(a, b, axes=1)),
        (2, 2, 3),
        (3, 2),
    ),
    "inner": (lambda a, b: np.inner(a, b) * np.vdot(a, b) + np.vecdot(a, b), (2, 3), (2, 3)),
    "linalg's products": (
        lambda a, v: la.matmul(a, la.outer(v, v)) * la.vecdot(a, v)[0] * np.vecdot(a, a, axis=0),
        (2, 3),
        (3,),
    ),
    "multi_dot": (
        lambda a, v: la.multi_dot([a.T, a, v]) * la.multi_dot([v, a.T, a, v]),
        WIDE,
        (4,),
    ),
    "matrix_power": (lambda a: sum(la.matrix_power(a / 3, n) for n in (0, 1, 6)), STACK),
    "einsum with sublists": (
        lambda a, b: np.einsum(a, [..., 1], b, [1, 0], [0, ...], dtype=float),
        (2, 3),
        (3, 2),
    ),
}
if hasattr(np, "matvec"):
    ROWS["matvec"] = (lambda a, v: np.matvec(a, v) * np.vecmat(v, a), STACK, (2, 3))
NEEDS_SIZES = {*DECOMPOSING, *SIZED}
NO_ONNX = {*DECOMPOSING, *SOLVING}
