import copy

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.optim import Optimizer
from workbench.privacy import (
    BoltOn,
    HuberLoss,
    LogisticLoss,
    PrivacyWarning,
    sample_noise,
    sensitivity,
)
from workbench.privacy.plan import make_plan
from workbench.privacy.training import train

BLOCK = {"epsilon": 1.0, "n_samples": 10, "batch_size": 5}


def private_sgd(loss=None, **options):
    return BoltOn(Optimizer("sgd"), loss or LogisticLoss(0.1), **options)


@pytest.mark.parametrize("delta", [0, 1e-5])
def test_a_loop_by_hand_is_the_trainer_plus_one_draw_over_all_variables(delta, device, rng):
    loss, weights = LogisticLoss(0.2, max_norm=0.15), [1, 2]
    X, y = rng.uniform(-0.5, 0.5, (23, 3)), rng.integers(2, size=23)
    variables = [wb.Variable(device.put(np.zeros(size))) for size in (2, 1)]
    private, plan = private_sgd(loss), {"n_samples": 23, "batch_size": 5, "class_weight": weights}
    with private(variables, epsilon=2.0, delta=delta, rng=1, **plan):
        for first in [*range(0, 23, 5)] * 4:
            x, labels = device.put(X[first : first + 5]), device.put(y[first : first + 5])

            def batch_loss(*w, x=x, labels=labels):
                losses = loss(x @ np.concatenate(w), labels, class_weight=weights)
                return losses.sum() / 5 + loss.kernel_regularizer()(w)

            private.minimize(batch_loss, variables)
    clean = train(make_plan(loss, 23, 5, 4, None, weights), X, y, np.zeros(3), "fused")
    bound = sensitivity(loss, epochs=4, **plan)
    noise = sample_noise(3, sensitivity=bound, epsilon=2.0, delta=delta, rng=1)
    found = device.run(lambda: np.concatenate([v.value for v in variables]))
    np.testing.assert_allclose(found, clean + noise, rtol=1e-12)


@pytest.mark.parametrize(("steps", "visits"), [(0, 0), (1, 1), (2, 1), (3, 2), (5, 3)])
def test_the_noise_follows_the_steps_really_taken(steps, visits):
    """At λ = 0 nothing fades, so each visit to the row's batch adds 2Lη/b = 2·4/5."""
    private, w = private_sgd(LogisticLoss(0)), wb.Variable(np.zeros(4))
    with private([w], rng=0, **BLOCK):
        for _ in range(steps):
            private.apply_gradients([(np.zeros(4), w)])
    np.testing.assert_allclose(w.value, sample_noise(4, sensitivity=1.6 * visits, epsilon=1, rng=0))


def test_get_noise_has_a_gamma_length_and_the_dtype():
    private = private_sgd(LogisticLoss(0), dtype="float32")
    with private([w := wb.Variable(np.float32([0]))], rng=0, **BLOCK):
        private.apply_gradients([(np.float32([0]), w)])
        draws = [private.get_noise((2, 3)) for _ in range(500)]
    assert draws[0].dtype == private.dtype == w.dtype == np.float32
    assert stats.kstest([*map(np.linalg.norm, draws)], stats.gamma(6, scale=1.6).cdf).pvalue > 0.01


def test_the_rate_is_limited_by_its_own_count_of_steps():
    optimizer = Optimizer("sgd", learning_rate=99)
    optimizer.iterations = 1000
    private = BoltOn(optimizer, HuberLoss(1.0, h=0.5))  # β = 2 and γ = 1.
    for beta, expected in [(2, 0.5), (1, 1)]:
        private.limit_learning_rate(beta, 1)
        assert optimizer.learning_rate == expected
    for _ in range(2):
        with private([w := wb.Variable(0.0)], **BLOCK):
            rates = [
                (private.minimize(np.square, [w]), optimizer.learning_rate)[1] for _ in range(4)
            ]
        assert rates == [1 / 2, 1 / 2, 1 / 3, 1 / 4]


@pytest.mark.parametrize(("radius", "expected"), [(1, [0.6, 0.8]), (50, [3, 4])])
def test_projection_is_joint_and_never_lengthens(radius, expected):
    private = private_sgd(LogisticLoss(0.1, max_norm=radius))
    with private(variables := [wb.Variable(3.0), wb.Variable(4.0)], **BLOCK):
        private.project_weights_to_r()
        assert [*map(float, variables)] == pytest.approx(expected)


def test_everything_else_is_the_wrapped_optimizers():
    class Other:
        _secret = "theirs"

        def apply_gradients(self, pairs):
            return "applied", pairs

        def minimize(self, loss, variables):
            return "minimized"

    with pytest.warns(PrivacyWarning):
        private = BoltOn(other := Other(), LogisticLoss(0.1))
    with private([wb.Variable(0.0)], **BLOCK):
        assert (private.apply_gradients(7), private.minimize(1, 2)) == (("applied", 7), "minimized")
    private._note = 3
    assert (private._secret, other._note, copy.deepcopy(private)._note) == ("theirs", 3, 3)
    assert private_sgd().get_config()["name"] == private_sgd()._name == "sgd"
    with pytest.raises(AttributeError, match="absent"):
        _ = private.absent


@pytest.mark.parametrize("optimizer", [Optimizer("adam"), Optimizer("sgd", momentum=0.9)], ids=repr)
def test_all_but_plain_sgd_warn(optimizer):
    with pytest.warns(PrivacyWarning, match="No guarantee"):
        BoltOn(optimizer, LogisticLoss(0.1))


def test_an_exception_still_leaves_noise_and_closes_the_block():
    private, w = private_sgd(), wb.Variable(0.0)
    with pytest.raises(ZeroDivisionError), private([w], **BLOCK):
        private.minimize(np.square, [w]) + 1 / 0
    assert w.value != 0
    for outside in (
        lambda: private.minimize(np.square, [w]),
        lambda: private.apply_gradients([(1.0, w)]),
        lambda: private.get_noise(1),
        private.project_weights_to_r,
    ):
        with pytest.raises(RuntimeError, match="with private"):
            outside()


def test_a_step_must_move_the_blocks_variables_and_blocks_do_not_nest():
    private, w, stray = private_sgd(), wb.Variable(1.0), wb.Variable(1.0)
    with private([w], **BLOCK):
        for pairs in ([(1.0, w), (1.0, stray)], [(None, w)]):
            with pytest.raises(ValueError, match="exactly the variables"):
                private.apply_gradients(pairs)
        with pytest.raises(RuntimeError, match="already"), private([stray], **BLOCK):
            pass
    assert w.value == stray.value == 1


@pytest.mark.parametrize(
    "change", [{"epsilon": 0}, {"epsilon": -1}, {"delta": 1}, {"n_samples": 0}, {"batch_size": 0.5}]
)
def test_bad_settings_are_refused_before_the_block(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        private_sgd()([wb.Variable(0.0)], **BLOCK | change)


def test_variables_of_another_dtype_are_refused():
    with pytest.raises(ValueError, match="float32"):
        private_sgd()([wb.Variable(np.float32(0))], **BLOCK)
