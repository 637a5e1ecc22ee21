"""Functions that work entry by entry, the methods of ufuncs, ``math``, and SciPy's special functions."""

import math

import numpy as np
from scipy import special, stats

import workbench as wb

M, V = (2, 3), (3,)


def each(*functions):
    """The functions' results side by side."""
    return lambda *args: np.stack([f(*args) for f in functions])


def inside_unit(*functions):
    return lambda x: each(*functions)(x / 2)


def with_gaps(x):
    return np.where(x > 1.3, np.nan, np.where(x < 0.7, -np.inf, np.where(x < 0.9, np.inf, x)))


def cleaned_in_place(x):
    y = with_gaps(x)
    np.nan_to_num(y[0], copy=False, posinf=2, neginf=-2)
    return y[0] ** 2 + np.nan_to_num(y[1], nan=x.mean(), posinf=1.5, neginf=0)


def rounded(x):
    steps = np.sum(each(np.rint, np.trunc, np.fix, np.round, np.signbit)(3 - 4 * x), axis=0)
    return x**2 * (steps + x.round(1) + np.around(20 * x, -1) / 9)


def compared(x, y):
    close = np.isclose(x, y, atol=0.3) ^ np.logical_xor(x > 1, y) | np.isposinf(x) | np.isneginf(y)
    return x * y * close + x**2 * np.allclose(x, x + 1e-9, equal_nan=True)


def knots(x):
    return np.cumsum(x) / 2


def with_math(a, b):
    names = (
        "exp expm1 exp2 log log2 log10 log1p sqrt cbrt fabs sin cos tan asin acos atan sinh cosh"
    )
    ones = [getattr(math, name)(a / 2) for name in f"{names} tanh asinh atanh radians".split()]
    twos = [f(a, b + 1) for f in (math.pow, math.log, math.atan2, math.fmod, math.copysign)]
    flat = math.isfinite(a) * 1.0 + math.isnan(a) + math.isinf(b) + math.isclose(a, b, rel_tol=0.5)
    steps = math.floor(3 * a) + math.ceil(3 * b) + math.trunc(-3 * float(a))
    others = [math.acosh(a + 1), math.degrees(a) / 99, math.hypot(a, 2, b), (flat + steps) * a]
    return np.array(ones + twos + others + [math.dist((a, 1), [2, b]), math.prod([a, b, 2])], float)


def signed(a, b):
    logs, sign = special.logsumexp(a, 1, b * np.sign(b - 1.2) * 3, keepdims=True, return_sign=True)
    return logs * sign


ROWS = {
    "tan and inverses": (inside_unit(np.tan, np.arcsin, np.arccos, np.arctan, np.arctanh), V),
    "hyperbolic": (each(np.sinh, np.cosh, np.arcsinh, lambda x: np.arccosh(x + 1)), V),
    "arctan2 and hypot": (lambda x, y: each(np.arctan2, np.hypot)(x - 1, 1 - y), (2, 1), V),
    "angles and numbers": (lambda x: np.hypot(2, x) * np.arctan2(x, -1) + np.arctan2(0.5, x), V),
    "degrees": (lambda x: np.deg2rad(np.rad2deg(x) ** 2 / 9) + np.radians(np.degrees(x)), V),
    "sinc": (lambda x: np.sinc(2 * x - 2), M),
    "other powers": (each(np.exp2, np.reciprocal, lambda x: np.cbrt(-x) * np.fabs(x - 1)), V),
    "powers of two": (each(np.logaddexp2, np.float_power), (2, 1), V),
    "signs": (lambda x, y: np.copysign(x, y - 1) * np.heaviside(np.floor(3 * x) - 2, y), M, V),
    "remainders": (lambda x, y: each(np.mod, np.fmod, np.floor_divide)(7 - 6 * x, y) * x, M, V),
    "divmod": (lambda x: np.stack(divmod(3 * x, -0.75)) * (2 % x + 2 // x), V),
    "rounding": (rounded, V),
    "complex parts": (lambda x: x.conj() * np.real_if_close(x) + np.imag(x) + np.angle(x - 1), V),
    "real": (np.real, V),
    "fmax and fmin": (
        lambda x, y: each(np.fmax, np.fmin)(np.where(x > 1, np.nan, x), y) ** 2,
        M,
        V,
    ),
    "nan_to_num": (cleaned_in_place, (2, 6)),
    "select": (lambda x, y: np.select([x < 0.8, y > 1, x < 1.2], [x * y, y**3, 2.0], -1), M, V),
    "piecewise": (
        lambda x: np.piecewise(x, [x < 0.8, x > 1.3], [lambda v: v * v.sum(), 2, np.sin]),
        M,
    ),
    "closeness": (compared, M, V),
    "array_equal": (lambda x: x**2 * np.array_equal(x, x + 0) + np.array_equal(x, x[0]), M),
    "interp": (lambda x, xp, fp: np.interp(3 * x - 1.5, knots(xp), fp), M, (4,), (4,)),
    "interp ends": (
        lambda x, end: np.interp(x, [0.7, 1, 1.2], [1, 3, 2], left=end**2, right=-1) * x,
        (6,),
        (),
    ),
    "interp period": (lambda x, xp, fp: np.interp(3 * x, knots(xp), fp, period=1.25), V, V, V),
    "polyval": (lambda p, x: np.polyval(p, x) + np.polyval([2, 0, 1], x), V, M),
    "rising polyval": (np.polynomial.polynomial.polyval, V, (3, 2)),
    "ufunc outer": (each(np.subtract.outer, np.maximum.outer, special.xlogy.outer), (2,), M),
    "ufunc reduce": (each(np.add.reduce, np.maximum.reduce, np.minimum.reduce), M),
    "logaddexp.reduce": (lambda x: np.logaddexp.reduce(x, -1, keepdims=True, initial=0.5), M),
    "logical reduce": (
        lambda x: x**2 * np.logical_or.reduce(x > 1) + x * np.logical_and.reduce(x < 1.4, None),
        M,
    ),
    "accumulate": (
        lambda x: each(np.add.accumulate, np.minimum.accumulate, np.logaddexp.accumulate)(x, -1),
        (2, 5),
    ),
    "running extremes": (
        lambda x: np.maximum.accumulate(x) ** 2 * np.logical_and.accumulate(x > 0.6),
        (3, 2),
    ),
    "math": (with_math, (), ()),
    "math's special": (each(math.erf, math.erfc, math.gamma, math.lgamma), ()),
    "fsum": (lambda x: np.float64(math.fsum(x) * math.fsum(v * v for v in x)), V),
    "logsumexp": (lambda x: special.logsumexp(x) * wb.logsumexp(x, axis=(0, -1)), (2, 3, 2)),
    "weighted logsumexp": (lambda a, b: special.logsumexp(a, axis=-1, b=b), M, V),
    "signed logsumexp": (signed, (2, 1), M),
    "scipy's softmax": (lambda x: special.softmax(x) + special.log_softmax(x, axis=0), M),
    "logistic": (inside_unit(special.logit, special.log_expit, special.entr), V),
    "entropies": (
        each(special.xlogy, special.xlog1py, special.rel_entr, special.kl_div),
        (2, 1),
        V,
    ),
    "erf": (inside_unit(special.erf, special.erfc, special.erfinv, special.erfcinv), V),
    "normal tails": (
        lambda x: each(special.ndtr, special.log_ndtr)(4 * x - 4) + special.ndtri(x / 2),
        M,
    ),
    "erfcx": (lambda x: special.erfcx(8 * x), M),
    "gamma": (each(special.gamma, special.gammaln, special.digamma, special.factorial), V),
    "gamma's kin": (
        lambda x: special.polygamma(1, x) + special.rgamma(3 - 3 * x) * special.gammasgn(x),
        M,
    ),
    "multigammaln": (lambda x: special.multigammaln(x + 1, 3), V),
    "beta": (each(special.beta, special.betaln), (2, 1), V),
    "incomplete": (
        lambda x: (
            special.gammainc(2.5, x) / special.gammaincc(3, x) + special.betainc(2, 1.5, x / 2)
        ),
        V,
    ),
    "bessel j and y": (each(special.j0, special.j1, special.y0, special.y1), V),
    "bessel i": (each(special.i0, special.i1, special.i0e, special.i1e, np.i0), V),
    "bessel orders": (
        lambda x: each(special.jv, special.iv, special.ive, special.yv, special.kv)(0.5, x),
        V,
    ),
    "norm's density": (each(stats.norm.logpdf, stats.norm.pdf), M, V, ()),
    "norm's tails": (
        each(stats.norm.cdf, stats.norm.logcdf, stats.norm.sf, stats.norm.logsf),
        V,
        (),
    ),
    "t": (lambda x, df, s: stats.t.logpdf(x, df, 1, s) + stats.t.pdf(x, df=4), V, (), ()),
    "waiting times": (
        lambda x, a: stats.gamma.logpdf(x, a, scale=a) + stats.expon.pdf(x, 1, scale=a),
        M,
        V,
    ),
    "beta's density": (lambda x, a, b: stats.beta.logpdf(x / 2, a, b), V, (), V),
    "counts": (
        lambda x: stats.poisson.logpmf([0, 2, 5], x) + stats.binom.pmf([0, 2, 6], 5, x / 2),
        V,
    ),
}
NEEDS_SIZES = {"array_equal", "polyval", "rising polyval", "accumulate", "running extremes", "fsum"}
RAGGED = {"piecewise"}
NO_ONNX = {
    "math's special", "fsum", "erf", "normal tails", "erfcx", "gamma", "gamma's kin", "multigammaln",
    "beta", "incomplete", "bessel j and y", "bessel i", "bessel orders", "norm's tails", "t",
    "waiting times", "beta's density",
}  # fmt: skip
