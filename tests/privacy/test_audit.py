import numpy as np
import pytest
from scipy import stats

from workbench.privacy import BoltOnClassifier, NoisyGradientClassifier, audit, sample_noise
from workbench.privacy.auditing import lower_bound
from workbench.studies.neighbours import AUDITED, FLAWS, attack, boundary_clouds


def shifted(delta=0.0):
    return lambda w, draws, rng: (
        w + sample_noise(2, sensitivity=1, epsilon=1, delta=delta, draws=draws, rng=rng)
    )


def test_the_bound_uses_clopper_pearson_limits():
    low, high = (stats.binomtest(k, 1000).proportion_ci()[end] for k, end in [(500, 0), (184, 1)])
    assert lower_bound(500, 184, 1000, 0) == pytest.approx(0.80523, abs=5e-6)
    assert lower_bound(500, 184, 1000, 0.1) == pytest.approx(np.log((low - 0.1) / high))
    assert lower_bound(0, 0, 1000, 0) == lower_bound(1000, 1000, 1000, 0) == 0


def test_it_comes_close_to_a_true_epsilon_from_below():
    assert 0.7 < audit(shifted(), [0, 0], [0.6, 0.8], draws=200_000).epsilon_lower_bound < 1
    assert (
        0.2
        < audit(shifted(1e-3), [0, 0], [0.6, 0.8], draws=200_000, delta=1e-3).epsilon_lower_bound
        < 1
    )


def test_it_rarely_accuses_a_mechanism_that_ignores_its_data():
    bounds = [audit(shifted(), 0, 0, draws=400, rng=k).epsilon_lower_bound for k in range(100)]
    assert np.count_nonzero(bounds) <= 5


@pytest.mark.parametrize("order", [1, -1])
def test_a_leak_in_either_tail_is_found(order):
    def one_sided(shift, draws, rng):
        return shift + rng.exponential(size=(draws, 1))

    assert audit(one_sided, *[0, 0.1][::order], draws=20_000).epsilon_lower_bound > 4


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "model",
    [
        BoltOnClassifier(epsilon=2, shuffle=False, classes=[0, 1], batch_size=10, **AUDITED),
        NoisyGradientClassifier(epsilon=2, delta=0.01, steps=3, classes=[0, 1]),
    ],
    ids=["bolt-on", "noisy gradient"],
)
def test_it_clears_the_real_estimators_though_it_sees_the_row(model):
    X = np.array([[0.0, 1.0]] * 19 + [[1.0, 0.0]])

    def mechanism(label, draws, rng):
        fits = (
            model.set_params(random_state=r).fit(X, [1] * 19 + [label]) for r in rng.spawn(draws)
        )
        return [np.append(fit.coef_, fit.intercept_) for fit in fits]

    assert 0.1 < audit(mechanism, 0, 1, draws=1200, delta=model.delta).epsilon_lower_bound < 2


@pytest.mark.parametrize("delta", [0, 1e-5])
@pytest.mark.parametrize("flaw", FLAWS)
def test_it_catches_each_broken_mechanism_and_no_other(flaw, delta):
    bound = attack(flaw, epsilon=1, delta=delta, draws=20_000).epsilon_lower_bound
    assert 0.1 < bound < 1 if flaw == "none" else bound > 7


def test_the_clouds_centres_are_within_the_sensitivity():
    clouds = boundary_clouds(epsilon=1, delta=0, draws=2000, max_learning_rate=0.2)
    assert 0.3 < np.linalg.norm(clouds.clean[0] - clouds.clean[1]) / clouds.sensitivity < 1
    lengths = np.linalg.norm(clouds.noisy - clouds.clean, axis=-1)
    assert lengths.mean() == pytest.approx(3 * float(clouds.sensitivity), rel=0.05)


@pytest.mark.parametrize(
    ("output", "message"), [(np.zeros(3), "shape"), (np.full((10, 2), np.nan), "finite")]
)
def test_a_mechanism_that_returns_the_wrong_thing_is_named(output, message):
    with pytest.raises(ValueError, match=message):
        audit(lambda *_: output, 0, 1, draws=10)
