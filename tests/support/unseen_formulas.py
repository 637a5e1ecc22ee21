"""Twenty faulty formulas with repairs, and ten healthy ones.

A model wrote and labelled these with no sight of the tool under test.
Inputs count as exact in their dtype. "Gradient" means the reverse-mode
gradient of the sum of the output, with respect to every float argument.
"""

import numpy as np
from ml_dtypes import bfloat16
from scipy import special

f16, bf16, f32, f64 = np.float16, bfloat16, np.float32, np.float64


# ---- The value is wrong. ----


# GPS fixes tens of metres apart. Angles are in radians.
def great_circle(lat1, lon1, lat2, lon2):
    along = np.sin(lat1) * np.sin(lat2)
    across = np.cos(lat1) * np.cos(lat2) * np.cos(lon2 - lon1)
    cosine = along + across  # culprit
    angle = np.arccos(np.clip(cosine, -1, 1))  # culprit
    return 6371000 * angle


def great_circle_fixed(lat1, lon1, lat2, lon2):
    north = np.sin((lat2 - lat1) / 2) ** 2
    east = np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 6371000 * 2 * np.arcsin(np.sqrt(north + east))


# A small plot of land, far from the origin of the map grid.
def plot_area(x, y):
    forward = x * np.roll(y, -1)  # culprit
    backward = y * np.roll(x, -1)
    cross = forward - backward  # culprit
    return np.abs(np.sum(cross)) / 2


def plot_area_fixed(x, y):
    x = x - x[0]
    y = y - y[0]
    cross = x * np.roll(y, -1) - y * np.roll(x, -1)
    return np.abs(np.sum(cross)) / 2


# A moving average of weights in bfloat16. Each step is under half an ulp.
def weight_ema(average, history, rate):
    for weights in history:
        step = rate * (weights - average)
        average = average + step  # culprit
    return average


def weight_ema_fixed(average, history, rate):
    wide = average.astype(f32)
    for weights in history.astype(f32):
        wide = wide + rate.astype(f32) * (weights - wide)
    return wide.astype(bf16)


# One channel holds large activations. The output becomes all zeros.
def rms_norm(h, gain):
    squares = h * h  # culprit
    power = np.mean(squares, axis=-1, keepdims=True)
    scale = np.sqrt(power + 1e-4)
    return h / scale * gain


def rms_norm_fixed(h, gain):
    wide = h.astype(f32)
    power = np.mean(wide * wide, axis=-1, keepdims=True)
    return (wide / np.sqrt(power + 1e-4) * gain).astype(f16)


# The chance that a call centre blocks a call. The power overflows.
def erlang_blocking(load, servers):
    k = np.arange(int(servers) + 1, dtype=f64)
    powers = load**k  # culprit
    terms = powers / special.factorial(k)
    return terms[-1] / np.sum(terms)


def erlang_blocking_fixed(load, servers):
    blocked = f64(1)
    for k in range(1, int(servers) + 1):
        blocked = load * blocked / (k + load * blocked)
    return blocked


# Two-sided p-values for strong effects.
def wald_p_value(estimate, stderr):
    z = np.abs(estimate / stderr)
    below = special.ndtr(z)  # culprit
    tail = 1 - below  # culprit
    return 2 * tail


def wald_p_value_fixed(estimate, stderr):
    z = np.abs(estimate / stderr)
    return 2 * special.ndtr(-z)


# The covariance is well conditioned, but its determinant underflows.
def gaussian_entropy(cov):
    volume = np.linalg.det(cov)  # culprit
    log_volume = np.log(volume)
    return 0.5 * (log_volume + cov.shape[0] * 2.8378770664093453)


def gaussian_entropy_fixed(cov):
    root = np.linalg.cholesky(cov)
    log_volume = 2 * np.sum(np.log(np.diagonal(root)))
    return 0.5 * (log_volume + cov.shape[0] * 2.8378770664093453)


# The level payment on a loan with a tiny rate per period.
def loan_payment(principal, rate, periods):
    growth = 1 + rate  # culprit
    discount = growth**-periods
    return principal * rate / (1 - discount)


def loan_payment_fixed(principal, rate, periods):
    log_growth = np.log1p(rate)
    return principal * rate / -np.expm1(-periods * log_growth)


# Some queries nearly equal a key. The squared distance goes negative.
def embedding_distances(queries, keys):
    qq = np.sum(queries * queries, axis=1)[:, None]
    kk = np.sum(keys * keys, axis=1)[None, :]
    dots = queries @ keys.T
    squared = qq + kk - 2 * dots  # culprit
    return np.sqrt(squared)


def embedding_distances_fixed(queries, keys):
    gaps = queries[:, None, :] - keys[None, :, :]
    return np.sqrt(np.sum(gaps * gaps, axis=-1))


# A Kalman update with a vague prior and a precise sensor.
def kalman_variance(prior, noise):
    total = prior + noise  # culprit
    gain = prior / total
    keep = 1 - gain  # culprit
    return keep * prior


def kalman_variance_fixed(prior, noise):
    keep = noise / (prior + noise)
    return keep * prior


# The pixel count passes the largest float16.
def dice_score(predicted, mask):
    overlap = np.sum(predicted * mask)
    total = np.sum(predicted) + np.sum(mask)  # culprit
    return 2 * overlap / total


def dice_score_fixed(predicted, mask):
    overlap = np.sum(predicted * mask, dtype=f32)
    total = np.sum(predicted, dtype=f32) + np.sum(mask, dtype=f32)
    return (2 * overlap / total).astype(f16)


# Rotary position angles in bfloat16 are off by whole radians.
def rotary_embed(even, odd, positions, frequencies):
    angles = positions[:, None] * frequencies[None, :]  # culprit
    cos = np.cos(angles)
    sin = np.sin(angles)
    return even * cos - odd * sin


def rotary_embed_fixed(even, odd, positions, frequencies):
    angles = positions.astype(f32)[:, None] * frequencies.astype(f32)[None, :]
    turned = even.astype(f32) * np.cos(angles) - odd.astype(f32) * np.sin(angles)
    return turned.astype(bf16)


# The integral of x**18 * exp(rate * (x - 1)) over [0, 1], by parts.
# Each step magnifies the error.
def exponential_moment(rate):
    moment = -np.expm1(-rate) / rate
    for n in range(1, 19):
        moment = (1 - n * moment) / rate  # culprit
    return moment


def exponential_moment_fixed(rate):
    moment = 0 * rate
    for n in range(60, 18, -1):
        moment = (1 - rate * moment) / n
    return moment


# An optimiser has pushed the degrees of freedom very high.
def student_t_logpdf(x, dof):
    upper = special.gammaln((dof + 1) / 2)
    lower = special.gammaln(dof / 2)
    log_ratio = upper - lower  # culprit
    constant = log_ratio - 0.5 * np.log(dof * np.pi)
    return constant - (dof + 1) / 2 * np.log1p(x * x / dof)


def student_t_logpdf_fixed(x, dof):
    # This series is good to float64 precision for dof above 1e5.
    constant = -0.9189385332046727 - 0.25 / dof
    return constant - (dof + 1) / 2 * np.log1p(x * x / dof)


# A sharp peak on the circle. The Bessel function overflows.
def von_mises_logpdf(angle, mean, kappa):
    bessel = special.i0(kappa)  # culprit
    log_norm = np.log(2 * np.pi * bessel)
    return kappa * np.cos(angle - mean) - log_norm


def von_mises_logpdf_fixed(angle, mean, kappa):
    log_norm = np.log(2 * np.pi * special.i0e(kappa))
    return -2 * kappa * np.sin((angle - mean) / 2) ** 2 - log_norm


# The first diffusion steps in float16. One minus beta rounds to one.
def diffusion_log_snr(betas):
    alphas = 1 - betas  # culprit
    signal = np.cumprod(alphas)
    noise = 1 - signal  # culprit
    return np.log(signal) - np.log(noise)


def diffusion_log_snr_fixed(betas):
    log_signal = np.cumsum(np.log1p(-betas))
    return log_signal - np.log(-np.expm1(log_signal))


# ---- The value is fine. The gradient is wrong. ----


# A black pixel gives the unused branch an infinite slope.
def srgb_encode(linear):
    dark = 12.92 * linear
    curve = linear ** (1 / 2.4)  # culprit
    bright = 1.055 * curve - 0.055
    return np.where(linear <= 0.0031308, dark, bright)


def srgb_encode_fixed(linear):
    dark = 12.92 * linear
    curve = np.maximum(linear, 0.003) ** (1 / 2.4)
    bright = 1.055 * curve - 0.055
    return np.where(linear <= 0.0031308, dark, bright)


# The exponential overflows. The backward pass meets zero times infinity.
def quick_gelu(x):
    decay = np.exp(-1.702 * x)  # culprit
    gate = 1 / (1 + decay)
    return x * gate


def quick_gelu_fixed(x):
    gate = special.expit(1.702 * x)
    return x * gate


# One easy example has a probability that rounds to one.
# The square root then has an infinite slope.
def focal_loss(margins):
    p = special.expit(margins)
    miss = 1 - p  # culprit
    weight = miss**0.5  # culprit
    return -np.mean(weight * np.log(p))


def focal_loss_fixed(margins):
    weight = np.exp(-0.5 * np.logaddexp(0, margins))
    return np.mean(weight * np.logaddexp(0, -margins))


# An enzyme near saturation. Two paths to the dose cancel in the backward pass.
def saturation_curve(dose):
    total = dose + 0.02
    occupied = dose / total  # culprit
    return 3.5 * occupied


def saturation_curve_fixed(dose):
    ratio = 0.02 / dose
    return 3.5 / (1 + ratio)


# ---- Healthy functions. ----


def attention(q, k, v):
    scores = q @ k.T / q.shape[1] ** 0.5
    weights = np.exp(scores - np.max(scores, axis=1, keepdims=True))
    weights = weights / np.sum(weights, axis=1, keepdims=True)
    return weights @ v


def gru_cell(x, h, w, u):
    n = h.shape[1]
    from_x, from_h = x @ w, h @ u
    reset = special.expit(from_x[:, :n] + from_h[:, :n])
    update = special.expit(from_x[:, n : 2 * n] + from_h[:, n : 2 * n])
    fresh = np.tanh(from_x[:, 2 * n :] + reset * from_h[:, 2 * n :])
    return (1 - update) * fresh + update * h


def ridge_fit(features, targets):
    gram = features.T @ features + 0.1 * np.eye(features.shape[1])
    return np.linalg.solve(gram, features.T @ targets)


def batch_norm(x, gain, bias):
    centred = x - np.mean(x, axis=0)
    variance = np.mean(centred * centred, axis=0)
    return gain * centred / np.sqrt(variance + 1e-5) + bias


def conv3x3_relu(image, kernel):
    rows, cols = image.shape[0] - 2, image.shape[1] - 2
    out = 0
    for i in range(3):
        for j in range(3):
            out = out + kernel[i, j] * image[i : i + rows, j : j + cols]
    return np.maximum(out, 0)


def cross_entropy(logits, targets):
    shifted = logits - np.max(logits, axis=1, keepdims=True)
    log_p = shifted - np.log(np.sum(np.exp(shifted), axis=1, keepdims=True))
    return -np.mean(np.sum(targets * log_p, axis=1))


def vae_kl(mean, log_var):
    terms = np.exp(log_var) + mean * mean - 1 - log_var
    return 0.5 * np.mean(np.sum(terms, axis=1))


def half_mlp(x, w1, w2):
    hidden = np.maximum(x @ w1, 0)
    return x + hidden @ w2


def gated_residual(x, gate, update):
    opened = np.tanh(gate)
    return x + opened * update


def welch_t(a, b):
    spread = np.var(a, axis=0, ddof=1) / len(a) + np.var(b, axis=0, ddof=1) / len(b)
    return (np.mean(a, axis=0) - np.mean(b, axis=0)) / np.sqrt(spread)


# ---- Inputs. ----

_rng = np.random.default_rng(7321)


def _normal(dtype, shape, scale=1.0, centre=0.0):
    return _rng.normal(centre, scale, shape).astype(dtype)


def _uniform(dtype, shape, low, high):
    return _rng.uniform(low, high, shape).astype(dtype)


_lat, _lon = _uniform(f32, 12, 0.6, 0.9), _uniform(f32, 12, -0.2, 0.3)
_fixes = (_lat, _lon, _lat + _normal(f32, 12, 1e-5), _lon + _normal(f32, 12, 1e-5))
_plot = (
    np.array([448251.31, 448283.72, 448291.16, 448270.53, 448246.88], f32),
    np.array([5411932.5, 5411928.0, 5411957.5, 5411974.0, 5411961.5], f32),
)
_ema = (_uniform(bf16, 8, 1.0, 1.2), _normal(bf16, (600, 8), 0.05, 2.0), bf16(0.002))
_hidden = _normal(f16, (4, 64), 8.0)
_hidden[:, 17] = [410, -655, 380, 902]
_samples = _rng.normal(0, 0.05, (400, 48))
_cov = (_samples.T @ _samples / 400).astype(f32)
_keys = _normal(f32, (16, 32))
_queries = _keys + _normal(f32, (16, 32), 2e-5)
_mask = (_rng.random((256, 256)) < 0.7).astype(f16)
_predicted = (0.8 * _mask + _rng.uniform(0, 0.2, _mask.shape)).astype(f16)
_rotary = (
    _normal(bf16, (6, 8)),
    _normal(bf16, (6, 8)),
    np.array([1096, 1704, 2512, 3088, 3632, 4048], bf16),
    (10000.0 ** (-np.arange(1, 9) / 32)).astype(bf16),
)
_pixels = _uniform(f32, (6, 6), 0, 1)
_pixels[0, :2] = 0
_labels = np.eye(10, dtype=f32)[_rng.integers(0, 10, 64)]

FAULTY = [
    ("great_circle", great_circle, great_circle_fixed, _fixes, False, "inaccurate"),
    ("plot_area", plot_area, plot_area_fixed, _plot, False, "inaccurate"),
    ("weight_ema", weight_ema, weight_ema_fixed, _ema, False, "inaccurate"),
    (
        "rms_norm",
        rms_norm,
        rms_norm_fixed,
        (_hidden, _uniform(f16, 64, 0.8, 1.2)),
        False,
        "inaccurate",
    ),
    (
        "erlang_blocking",
        erlang_blocking,
        erlang_blocking_fixed,
        (f64(140.0), np.int64(160)),
        False,
        "not finite",
    ),
    (
        "wald_p_value",
        wald_p_value,
        wald_p_value_fixed,
        (np.array([0.91, -1.52, 2.3, 0.47]), np.array([0.12, 0.19, 0.25, 0.06])),
        False,
        "inaccurate",
    ),
    ("gaussian_entropy", gaussian_entropy, gaussian_entropy_fixed, (_cov,), False, "not finite"),
    (
        "loan_payment",
        loan_payment,
        loan_payment_fixed,
        (f32(25000), f32(2.7e-6), f32(1825)),
        False,
        "inaccurate",
    ),
    (
        "embedding_distances",
        embedding_distances,
        embedding_distances_fixed,
        (_queries, _keys),
        False,
        "not finite",
    ),
    (
        "kalman_variance",
        kalman_variance,
        kalman_variance_fixed,
        (np.array([1e9, 1e10, 5e9]), np.array([1e-4, 2.5e-5, 4e-4])),
        False,
        "inaccurate",
    ),
    ("dice_score", dice_score, dice_score_fixed, (_predicted, _mask), False, "not finite"),
    ("rotary_embed", rotary_embed, rotary_embed_fixed, _rotary, False, "inaccurate"),
    (
        "exponential_moment",
        exponential_moment,
        exponential_moment_fixed,
        (f64(1.0),),
        False,
        "inaccurate",
    ),
    (
        "student_t_logpdf",
        student_t_logpdf,
        student_t_logpdf_fixed,
        (_normal(f64, 10), f64(3e12)),
        False,
        "inaccurate",
    ),
    (
        "von_mises_logpdf",
        von_mises_logpdf,
        von_mises_logpdf_fixed,
        (_normal(f32, 10, 0.04, 1.0), f32(1.0), f32(150)),
        False,
        "not finite",
    ),
    (
        "diffusion_log_snr",
        diffusion_log_snr,
        diffusion_log_snr_fixed,
        (np.linspace(1e-4, 0.02, 1000)[:24].astype(f16),),
        False,
        "not finite",
    ),
    ("srgb_encode", srgb_encode, srgb_encode_fixed, (_pixels,), True, "not finite"),
    (
        "quick_gelu",
        quick_gelu,
        quick_gelu_fixed,
        (np.array([-75.0, -2.5, -0.3, 0.4, 1.7, 12.0], f32),),
        True,
        "not finite",
    ),
    (
        "focal_loss",
        focal_loss,
        focal_loss_fixed,
        (np.array([-1.3, 0.2, 0.9, 21.0, -0.4, 1.6], f32),),
        True,
        "not finite",
    ),
    (
        "saturation_curve",
        saturation_curve,
        saturation_curve_fixed,
        (np.array([9000.0, 23000.0, 51000.0, 120000.0], f32),),
        True,
        "inaccurate",
    ),
]

HEALTHY = [
    ("attention", attention, tuple(_normal(f32, (32, 16)) for _ in range(3)), True),
    (
        "gru_cell",
        gru_cell,
        (
            _normal(f32, (16, 20)),
            _uniform(f32, (16, 24), -1, 1),
            _normal(f32, (20, 72), 0.2),
            _normal(f32, (24, 72), 0.2),
        ),
        True,
    ),
    ("ridge_fit", ridge_fit, (_normal(f64, (200, 8)), _normal(f64, 200)), False),
    (
        "batch_norm",
        batch_norm,
        (_normal(f32, (64, 24), 2.0, 0.5), _uniform(f32, 24, 0.5, 1.5), _normal(f32, 24, 0.1)),
        False,
    ),
    ("conv3x3_relu", conv3x3_relu, (_normal(f32, (32, 32)), _normal(f32, (3, 3), 0.3)), False),
    ("cross_entropy", cross_entropy, (_normal(f32, (64, 10), 2.0), _labels), True),
    ("vae_kl", vae_kl, (_normal(f64, (32, 16)), _normal(f64, (32, 16), 0.7)), True),
    (
        "half_mlp",
        half_mlp,
        (_normal(f16, (16, 24)), _normal(f16, (24, 48), 0.2), _normal(f16, (48, 24), 0.15)),
        False,
    ),
    ("gated_residual", gated_residual, tuple(_normal(bf16, (16, 32)) for _ in range(3)), False),
    ("welch_t", welch_t, (_normal(f64, (80, 12), 1.0, 1.0), _normal(f64, (60, 12), 1.5)), False),
]
