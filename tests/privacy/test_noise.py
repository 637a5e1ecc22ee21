import mpmath
import numpy as np
import pytest
from scipy import stats

from workbench.privacy import gaussian_sigma, sample_noise


@pytest.mark.parametrize(
    ("epsilon", "sigma"), [(0.1, 30.7495661), (1, 3.7306316), (10, 0.4998886), (1000, 0.0245818)]
)
def test_known_sigmas(epsilon, sigma):
    assert gaussian_sigma(epsilon, 1e-5) == pytest.approx(sigma, abs=1e-7)


@pytest.mark.parametrize("delta", [1e-100, 1e-9, 0.5])
@pytest.mark.parametrize("epsilon", [1e-4, 0.3, 50, 1e6])
def test_sigma_is_private_and_barely_so(epsilon, delta):
    def true_delta(s):
        a, b = 1 / (2 * mpmath.mpf(s)), epsilon * mpmath.mpf(s)
        return mpmath.ncdf(a - b) - mpmath.exp(epsilon) * mpmath.ncdf(-a - b)

    s = gaussian_sigma(epsilon, delta)
    with mpmath.workdps(60):
        assert true_delta(s) <= delta < true_delta(s * (1 - 1e-6))


def test_pure_noise_has_a_gamma_length_and_a_uniform_direction(rng):
    draws = np.array(
        [sample_noise((3, 1), sensitivity=2, epsilon=0.5, rng=rng).ravel() for _ in range(4000)]
    )
    lengths = np.linalg.norm(draws, axis=1)
    assert stats.kstest(lengths, stats.gamma(3, scale=4).cdf).pvalue > 0.01
    # On a sphere in three dimensions, each coordinate is uniform.
    assert stats.kstest(draws[:, 0] / lengths, stats.uniform(-1, 2).cdf).pvalue > 0.01


def test_noise_with_a_delta_is_gaussian():
    draws = sample_noise(20_000, sensitivity=2, epsilon=1, delta=1e-5, rng=0)
    assert stats.kstest(draws, stats.norm(scale=2 * 3.7306316).cdf).pvalue > 0.01


def test_noise_is_fresh_unless_seeded():
    first, second = (sample_noise(1, sensitivity=1, epsilon=1) for _ in range(2))
    assert first != second


@pytest.mark.parametrize(
    "change",
    [
        {"epsilon": 0},
        {"epsilon": np.nan},
        {"epsilon": 1e-310},
        {"delta": 1},
        {"delta": -0.1},
        {"sensitivity": np.inf},
    ],
)
def test_bad_settings_are_named(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        sample_noise(2, **{"sensitivity": 1, "epsilon": 1} | change)
