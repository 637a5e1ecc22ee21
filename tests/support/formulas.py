"""Forty formulas that fail, each with its repair, and ordinary code that must not be accused.

A comment on a line gives the step that is to be blamed there, and the cause.
"""

import math

import numpy as np
import scipy.special
from ml_dtypes import bfloat16

import workbench as wb

f16, f32, f64 = np.float16, np.float32, np.float64
FAILING, ORDINARY = {}, {}


def normal(*shape, dtype=f32, seed=0, mean=0.0, spread=1.0):
    return (mean + spread * np.random.default_rng(seed).normal(size=shape)).astype(dtype)


def fails(verdict, *args, repaired, offered, gradient=False):
    """``offered`` is part of the advice, or None where no repair is known."""

    def register(f):
        FAILING[f.__name__] = f, args, gradient, verdict, repaired, offered
        return f

    return register


def in_float32(f):
    return lambda *args: f(*(x.astype(f32) for x in args))


@fails("inaccurate", normal(1000, mean=1000), repaired=np.var, offered="x - np.mean(x")
def one_pass_variance(x):
    squares = np.mean(x * x)
    return squares - np.mean(x) ** 2  # subtract, cancellation


@fails("inaccurate", f16(-9), repaired=lambda x: np.logaddexp(0, x), offered="np.logaddexp(0, x)")
def softplus_below(x):
    return np.log(1 + np.exp(x))  # log, absorption


@fails("not finite", f16(12), repaired=lambda x: np.logaddexp(0, x), offered="np.logaddexp(0, x)")
def softplus_above(x):
    e = np.exp(x)  # exp, overflow
    return np.log(1 + e)


@fails(
    "inaccurate",
    1e15,
    repaired=lambda x: 1 / (np.sqrt(x + 1) + np.sqrt(x)),
    offered="1 / (np.sqrt(x + 1) + np.sqrt(x))",
)
def difference_of_roots(x):
    return np.sqrt(x + 1) - np.sqrt(x)  # subtract, cancellation


@fails(
    "not finite",
    np.zeros(3, f32),
    gradient=True,
    repaired=np.linalg.norm,
    offered="np.linalg.norm(x)",
)
def length_at_zero(x):
    total = np.sum(x * x)
    return np.sqrt(total)  # sqrt, invalid


@fails("inaccurate", f32(1e-20), repaired=np.log1p, offered="np.log1p(x)")
def log_of_one_plus(x):
    return np.log(1 + x)  # log, absorption


@fails("inaccurate", np.array([1e-12, -3e-13, 0.5]), repaired=np.expm1, offered="np.expm1(x)")
def exp_minus_one(x):
    grown = np.exp(x)
    return grown - 1  # subtract, cancellation


@fails("not finite", f32([1000, 999, 990]), repaired=wb.softmax, offered="wb.softmax(z)")
def softmax(z):
    e = np.exp(z)  # exp, overflow
    return e / np.sum(e)


@fails(
    "not finite",
    normal(4, 5, mean=-200),
    repaired=lambda z: wb.softmax(z),
    offered="wb.softmax(z, axis=1)",
)
def softmax_of_low_logits(z):
    e = np.exp(z)  # exp, underflow
    return e / e.sum(axis=1)[:, None]


@fails("not finite", f32([0, -120, 3]), repaired=wb.log_softmax, offered="wb.log_softmax(")
def log_of_softmax(z):
    e = np.exp(z - z.max())  # exp, underflow
    p = e / e.sum()
    return np.log(p)


@fails(
    "not finite",
    f32([[0, 150], [2, 1]]),
    repaired=lambda z: wb.sparse_softmax_cross_entropy(z, [0, 1]).mean(),
    offered="wb.log_softmax(",
)
def cross_entropy(z):
    e = np.exp(z - z.max(axis=1, keepdims=True))  # exp, underflow
    p = e / e.sum(axis=1, keepdims=True)
    return -np.mean(np.log(p[[0, 1], [0, 1]]))


@fails("not finite", f64([800, 801]), repaired=wb.logsumexp, offered="wb.logsumexp(x)")
def log_sum_exp(x):
    return np.log(np.sum(np.exp(x)))  # exp, overflow


@fails("not finite", f32(-110), f32(-111), repaired=np.logaddexp, offered="np.logaddexp(a, b)")
def sum_of_log_probabilities(a, b):
    total = np.exp(a) + np.exp(b)  # exp, underflow
    return np.log(total)


@fails("not finite", f32(3e25), f32(4e25), repaired=np.hypot, offered="np.hypot(x, y)")
def hypotenuse_of_large(x, y):
    squares = x * x + y * y  # multiply, overflow
    return np.sqrt(squares)


@fails("inaccurate", 3e-200, 4e-200, repaired=np.hypot, offered="np.hypot(x, y)")
def hypotenuse_of_small(x, y):
    squares = x**2 + y**2  # power, underflow
    return math.sqrt(squares)


@fails(
    "inaccurate",
    f32(1e-3),
    repaired=lambda x: 2 * (np.sin(x / 2) / x) ** 2,
    offered="np.sin(x / 2)**2",
)
def versine(x):
    drop = 1 - np.cos(x)  # subtract, cancellation
    return drop / x**2


@fails(
    "inaccurate",
    1.0,
    1e8,
    1.0,
    repaired=lambda a, b, c: -2 * c / (b + np.sqrt(b * b - 4 * a * c)),
    offered="np.sqrt(b**2 - 4 * a * c) + b",
)
def small_root(a, b, c):
    root = np.sqrt(b * b - 4 * a * c)
    return (-b + root) / (2 * a)  # add, cancellation


@fails(
    "inaccurate",
    np.full(3000, 0.1, f16),
    repaired=lambda x: x.sum(dtype=f32),
    offered="dtype=np.float32",
)
def running_total(x):
    total = f16(0)
    for entry in x:
        total += entry  # add, absorption
    return total


@fails(
    "inaccurate",
    np.ones(2000, bfloat16),
    repaired=lambda x: x.astype(f32).sum(),
    offered="np.sum(x, dtype=np.float32)",
)
def sum_in_bfloat16(x):
    return np.sum(x)  # sum, absorption


@fails(
    "inaccurate",
    np.ones((5000, 2), f16),
    repaired=lambda x: np.cumsum(x, 0, f32),
    offered="np.cumsum(x, axis=0, dtype=np.float32)",
)
def cumulative_count(x):
    return np.cumsum(x, axis=0)  # cumsum, absorption


def _rms_norm(x):
    return x / np.sqrt(np.mean(x * x))


@fails(
    "inaccurate",
    normal(64, dtype=f16, spread=200),
    repaired=in_float32(_rms_norm),
    offered="dtype=np.float32",
)
def rms_norm(x):
    power = np.mean(x * x)  # multiply, overflow
    return x / np.sqrt(power)


@fails(
    "not finite",
    np.zeros(4, f16),
    repaired=in_float32(lambda g: g / (np.sqrt(g * g) + 1e-8)),
    offered="float32",
)
def adam_step(g):
    scale = np.sqrt(g * g) + 1e-8  # add, underflow
    return g / scale


@fails(
    "inaccurate",
    normal(64, dtype=f16, mean=900),
    gradient=True,
    repaired=lambda w: np.mean(w * 1e-3) * (1e-2 * 2**10),
    offered="Multiply the loss by 2**",
)
def faint_loss(w):
    small = w * 1e-3  # multiply, underflow
    return np.mean(small) * 1e-2


@fails(
    "not finite",
    f32([20, -3]),
    f32([0, 0]),
    repaired=lambda z, y: np.mean(np.logaddexp(0, z) - y * z),
    offered="np.logaddexp(0, z)",
)
def binary_cross_entropy(z, y):
    p = 1 / (1 + np.exp(-z))
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))  # log, invalid


@fails(
    "not finite",
    f64([0.5, 0.5, 0]),
    repaired=lambda p: -np.sum(scipy.special.xlogy(p, p)),
    offered="xlogy(p, p)",
)
def entropy(p):
    logs = np.log(p)  # log, invalid
    return -np.sum(p * logs)


@fails(
    "not finite",
    np.full(200, 0.5, f32),
    repaired=lambda p: np.sum(np.log(p)),
    offered="np.sum(np.log(p))",
)
def log_likelihood(p):
    likelihood = np.prod(p)  # prod, underflow
    return np.log(likelihood)


@fails("not finite", 200.0, repaired=scipy.special.gammaln, offered="gammaln(n)")
def log_factorial(n):
    return np.log(scipy.special.gamma(n))  # gamma, overflow


@fails(
    "not finite",
    100 * np.eye(30, dtype=f32),
    repaired=lambda a: np.linalg.slogdet(a)[1],
    offered="slogdet(a)",
)
def log_determinant(a):
    volume = np.linalg.det(a)  # det, overflow
    return np.log(volume)


@fails("inaccurate", 7.5, repaired=lambda z: scipy.special.ndtr(-z), offered="ndtr(-z)")
def upper_tail(z):
    below = scipy.special.ndtr(z)
    return 1 - below  # subtract, cancellation


@fails("inaccurate", f32(2), f32(1e-6), repaired=wb.box_cox, offered="wb.box_cox(x, power)")
def box_cox(x, power):
    return (x**power - 1) / power  # subtract, cancellation


@fails(
    "inaccurate",
    f32(1e-7),
    f32(1e6),
    repaired=lambda rate, n: np.exp(n * np.log1p(rate)),
    offered="np.exp(n * np.log1p(rate))",
)
def compound_interest(rate, n):
    factor = 1 + rate
    return factor**n  # power, absorption


@fails("inaccurate", f32([0.5, 8]), repaired=lambda x: 1 / np.cosh(x) ** 2, offered="np.cosh(x)")
def slope_of_tanh(x):
    t = np.tanh(x)
    return 1 - t * t  # subtract, cancellation


@fails(
    "not finite", f32([-100, 2]), gradient=True, repaired=scipy.special.expit, offered="expit(x)"
)
def sigmoid(x):
    e = np.exp(-x)  # exp, overflow
    return 1 / (1 + e)


@fails(
    "not finite",
    np.ones(8, f32),
    gradient=True,
    repaired=lambda x: np.sqrt(np.var(x) + 1e-12),
    offered="+ 1e-12",
)
def spread_of_equals(x):
    variance = np.mean((x - x.mean()) ** 2)
    return np.sqrt(variance)  # sqrt, invalid


@fails(
    "inaccurate",
    normal(6, 3, mean=300, spread=0.1),
    normal(5, 3, mean=300, spread=0.1, seed=1),
    repaired=lambda a, b: ((a[:, None] - b) ** 2).sum(-1),
    offered="float64",
)
def squared_distances(a, b):
    lengths = (a * a).sum(1)[:, None] + (b * b).sum(1)
    return lengths - 2 * a @ b.T  # subtract, cancellation


@fails(
    "not finite",
    f32([1000.7, 1000.71, 1000.7]),
    repaired=lambda x: np.std(x - x[0]),
    offered="x - np.mean(x",
)
def one_pass_deviation(x):
    variance = np.sum(x**2) / 3 - (np.sum(x) / 3) ** 2
    return np.sqrt(variance)  # sqrt, invalid


@fails("inaccurate", f64([-1e7, 2]), repaired=np.arcsinh, offered="np.arcsinh(x)")
def inverse_sinh(x):
    inner = x + np.sqrt(x**2 + 1)  # add, cancellation
    return np.log(inner)


@fails(
    "inaccurate",
    f32(1),
    repaired=lambda x: 2 * np.cos(x + 5e-6) * np.sin(f32(5e-6)) / 1e-5,
    offered="float64",
)
def finite_difference(x):
    rise = np.sin(x + 1e-5) - np.sin(x)  # subtract, cancellation
    return rise / 1e-5


@fails("inaccurate", -25.0, repaired=np.exp, offered=None)
def exponential_series(x):
    term = total = 1.0
    for k in range(1, 120):
        term = term * x / k
        total = total + term  # add, cancellation
    return total


@fails(
    "inaccurate",
    normal(50, dtype=f64),
    repaired=lambda x: np.array([v * v for v in x]),
    offered="float64",
)
def narrow_buffer(x):
    out = np.zeros(len(x), f32)
    out[:] = x * x  # astype, absorption
    return out + x


# Ordinary code. Each takes a function that makes normal arrays of the dtype under test.


def ordinary(*shapes):
    def register(f):
        ORDINARY[f.__name__] = f, shapes
        return f

    return register


@ordinary((60, 40), (40, 50))
def matrix_product(a, b):
    return a @ b


@ordinary((32, 48), (48,), (48,))
def layer_norm(x, gain, bias):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(np.mean(centred**2, -1, keepdims=True) + 1e-5) * gain + bias


@ordinary((16, 12), (12, 20), (20,), (20, 5))
def small_network(x, w1, b1, w2):
    hidden = np.maximum(x @ w1 / 4 + b1, 0)
    return wb.sparse_softmax_cross_entropy(np.tanh(hidden) @ w2 / 4, np.arange(len(x)) % 5).mean()


@ordinary((16, 12), (12, 10), (10,))
def batch_norm_after_a_bias(x, w, b):
    h = x @ w + b
    return np.tanh((h - h.mean(0)) / np.sqrt(h.var(0) + 1e-5))


@ordinary((12, 8), (12, 8), (12, 8))
def attention(q, k, v):
    scores = q @ k.T / math.sqrt(8)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


@ordinary((40, 6), (6,), (40,))
def least_squares_loss(x, w, y):
    return np.mean((x @ w - y) ** 2)


@ordinary((2000,), (2000,))
def entrywise(x, y):
    return np.sin(2 * x) * y + 0.3 * x - np.exp(y / 4)


@ordinary((10, 6), (6, 6))
def recurrence(xs, w):
    state = np.zeros_like(xs[0])
    for x in xs:
        state = np.tanh(state @ w / 4 + x)
    return state
