"""Noise that hides a move of length Δ in any direction.

For δ = 0 its density must fall as exp(−ε‖x‖/Δ): a uniform direction times a Gamma(d, Δ/ε) length.
Laplace noise on each entry is not enough, since it hides a move only in the L1 norm. For δ > 0 the
noise is Gaussian, with the smallest σ that Balle and Wang's (2018) exact condition allows.
"""

import math
import secrets
from functools import lru_cache

import numpy as np
from randomgen import ChaCha
from scipy.special import log_ndtr

from workbench.arrays.arguments import check_count, check_number


def sample_noise(
    shape: int | tuple[int, ...],
    *,
    sensitivity: float,
    epsilon: float,
    delta: float = 0.0,
    draws: int | None = None,
    rng: int | np.random.Generator | None = None,
) -> np.ndarray:
    """One draw that makes weights of this shape (ε, δ)-private, for ε > 0 and 0 ≤ δ < 1.

    With no ``rng`` it comes from a cryptographic generator. A seed that others know voids the privacy.
    For simulations and audits, ``draws`` stacks that many independent ones along a new first axis.

    >>> sample_noise((2, 3), sensitivity=0.02, epsilon=1.0).shape
    (2, 3)
    """
    sizes = tuple(
        check_count("Each size in shape", n, at_least=0) for n in np.ravel(shape).tolist()
    )
    stack = () if draws is None else (check_count("draws", draws),)
    size = noise_size(sensitivity, epsilon, delta)
    unit = unit_noise(math.prod(sizes), delta, generator(rng), stack)
    return size * unit.reshape(stack + sizes)


def generator(rng: int | np.random.Generator | None) -> np.random.Generator:
    """With no seed it is the cipher ChaCha20, under a key from the system.

    NumPy's own generator is not built to keep its state from someone who sees its output.
    """
    if rng is None:
        return np.random.Generator(ChaCha(key=secrets.randbits(256), rounds=20))
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ValueError(
            f"rng must be None, a whole number from 0, or a Generator, not {rng!r}."
        ) from None


def rounded(noisy: np.ndarray, size: float) -> np.ndarray:
    """On a grid of about a thousandth of the noise's size, since the last bits can betray the clean value.

    >>> rounded(np.array([0.123456789]), 1.0) * 1024
    array([126.])
    """
    if not size:
        return noisy
    step = 2.0 ** (math.floor(math.log2(size)) - 10)
    return np.rint(noisy / step) * step + 0.0


def noise_size(sensitivity: float, epsilon: float, delta: float) -> float:
    """What `unit_noise` is multiplied by."""
    size = check_number("sensitivity", sensitivity, at_least=0) * noise_scale(epsilon, delta)
    if not size < 1e290:  # The draw itself, and scores made from it, need room too.
        raise ValueError("The noise overflows. Raise epsilon, or lower the sensitivity.")
    return size


def noise_scale(epsilon: float, delta: float) -> float:
    """What `unit_noise` is multiplied by, for each unit of sensitivity."""
    epsilon = check_number("epsilon", epsilon, above=0)
    delta = check_number("delta", delta, at_least=0, below=1)
    return gaussian_sigma(epsilon, delta) if delta else 1 / epsilon


def unit_noise(
    size: int, delta: float, rng: np.random.Generator, stack: tuple[int, ...] = ()
) -> np.ndarray:
    """A vector, or a stack of them, of the kind of noise that δ calls for, at scale 1."""
    normal = rng.standard_normal((*stack, size))
    if delta or size == 0:
        return normal
    direction = normal / np.linalg.norm(normal, axis=-1, keepdims=True)
    return direction * rng.gamma(size, size=(*stack, 1))


def gaussian_sigma(epsilon: float, delta: float) -> float:
    """The smallest s for which Gaussian noise with σ = sΔ is (ε, δ)-private, erring upward.

    >>> round(gaussian_sigma(1.0, 1e-5), 7)
    3.7306316
    """
    epsilon = check_number("epsilon", epsilon, above=0)
    return _search(epsilon, check_number("delta", delta, above=0, below=1))


@lru_cache(maxsize=256)
def _search(epsilon: float, delta: float) -> float:
    log_delta = math.log(delta)

    def is_private(s: float) -> bool:
        """Φ(a) − e^ε·Φ(b) ≤ δ, in logarithms since e^ε overflows, and with rounding against us."""
        first = float(log_ndtr(0.5 / s - epsilon * s))
        if first <= log_delta:
            return True
        second = float(log_ndtr(-0.5 / s - epsilon * s))
        ratio = epsilon + second - first - 2e-15 * (epsilon - second - first)
        return first + math.log(-math.expm1(ratio)) <= log_delta

    low, high = 1e-160, 1e160
    if not is_private(high):
        raise ValueError(
            f"No finite noise gives epsilon={epsilon} and delta={delta}. Raise either."
        )
    while high > low * (1 + 1e-14):
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (low, middle) if is_private(middle) else (middle, high)
    return high * (1 + 1e-12)
