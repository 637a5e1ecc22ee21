import numpy as np
import pytest

from workbench import optim
from workbench.arrays.dtypes import FLOATS


def updates_from(transformation, gradients, params):
    state, updates = transformation.init(params), []
    for gradient in gradients:
        update, state = transformation.update(gradient, state, params)
        updates.append(update)
    return updates


@pytest.mark.parametrize(
    ("nesterov", "expected"), [(False, [1, 1.9, 2.71]), (True, [1.9, 2.71, 3.439])]
)
def test_trace(device, nesterov, expected):
    found = device.run(lambda g: updates_from(optim.trace(0.9, nesterov), [g] * 3, g), np.ones(1))
    np.testing.assert_allclose(np.ravel(found), expected)


@pytest.mark.parametrize("decay", [0, [0.0]])
def test_trace_without_decay_recovers_from_an_infinity(decay):
    gradients = [np.array([np.inf]), np.array([2.0])]
    assert updates_from(optim.trace(decay), gradients, np.ones(1))[1] == 2


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("start", "free", "kept"),
    [(-1, [-6, 4, -1], [0, 4, 0]), (1, [-4, 6, 1], [0, 6, 1]), (0, [-5, 5, 0], [0, 5, 0])],
)
def test_a_step_with_and_without_the_constraint(device, dtype, start, free, kept):
    sgd = optim.chain(optim.trace(0), optim.scale(-0.01))
    for transformation, expected in [
        (sgd, free),
        (optim.chain(sgd, optim.keep_params_nonnegative()), kept),
    ]:

        def step(params, gradient, transformation=transformation):
            update = updates_from(transformation, [gradient], params)[0]
            return update, optim.apply_updates(params, update)

        update, params = device.run(
            step, {"w": np.full(3, start, dtype)}, {"w": np.array([500, -500, 0], dtype)}
        )
        assert update["w"].dtype == params["w"].dtype == dtype
        np.testing.assert_allclose(params["w"].astype(float), expected, rtol=1e-6)


def test_a_narrow_update_cannot_round_a_parameter_below_zero():
    params = np.array([0.1])
    update, _ = optim.keep_params_nonnegative().update(np.array([-1], "float32"), (), params)
    assert optim.apply_updates(params, update) == 0


def test_half_types_keep_float32_state():
    assert optim.trace(0.9).init(np.ones(2, "float16")).trace.dtype == "float32"


def test_zero_nans_reports_each_leaf_for_the_latest_step(device):
    def run(clean, dirty):
        guard = optim.zero_nans()
        first = guard.init((clean, clean))
        updates, second = guard.update((dirty, clean), first)
        return updates[0], first, second, guard.update((clean, clean), second)[1]

    update, *states = device.run(run, np.ones(3), np.array([np.nan, np.inf, 1]))
    assert update.tolist() == [0, np.inf, 1]
    assert [state.found_nan for state in states] == [(False, False), (True, False), (False, False)]


def test_an_empty_chain_and_none_updates_change_nothing():
    assert updates_from(optim.chain(), [3.0], 1.0) == [3.0]
    everything = optim.chain(
        optim.zero_nans(), optim.trace(0.5), optim.scale(-1), optim.keep_params_nonnegative()
    )
    params = {"frozen": 1.0, "w": 2.0}
    update = updates_from(everything, [{"frozen": None, "w": 0.5}], params)[0]
    assert optim.apply_updates(params, update) == {"frozen": 1.0, "w": 1.5}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: optim.scale(1).init({"a": [np.arange(2)]}), r"params\['a'\]\[0\] holds int"),
        (
            lambda: optim.apply_updates({"a": np.ones(2)}, {"a": np.ones(1)}),
            r"params\['a'\] has shape",
        ),
        (lambda: optim.apply_updates({"a": 1.0}, {"b": 1.0}), r"params\['a'\] has no update"),
        (lambda: optim.keep_params_nonnegative().update(1.0, ()), "needs the parameters"),
        (lambda: optim.trace(-0.1), "decay"),
        (lambda: optim.scale([1, np.nan]), "step_size"),
        (lambda: optim.chain(optim.zero_nans), "Call each one"),
        (lambda: optim.chain(optim.scale(1)).update(1.0, ()), "own init"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
