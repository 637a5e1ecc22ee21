"""vmap, jvp, has_aux and dataclasses, and how the transforms nest."""

import dataclasses
import itertools

import numpy as np
import pytest
import scipy.integrate

import workbench as wb
from workbench.optim.registry import ALL_OPS
from workbench.tracing.core import Primitive
from workbench.tracing.inference import like
from workbench.tracing.transforms import derivatives


def test_axes_trees_and_shared_results(rng):
    x, y = rng.normal(size=(2, 5)), rng.normal(size=(5, 2))

    def f(pair, scale, *, shift):
        return {"each": pair["x"] * pair["y"] * scale + shift, "shared": scale, "constant": 1.0}

    out_axes = {"each": -1, "shared": None, "constant": 0}
    found = wb.vmap(f, ({"x": 1, "y": 0}, None), out_axes)({"x": x, "y": y}, 2.0, shift=1)
    np.testing.assert_allclose(found["each"], 2 * x * y.T + 1)
    assert (found["shared"], found["constant"].tolist()) == (2, [1] * 5)
    assert wb.vmap(np.sum)([[1, 2], [3, 4]]).tolist() == [3, 7]
    assert wb.vmap(wb.grad(np.linalg.norm))(np.ones((0, 3))).shape == (0, 3)
    table = wb.vmap(wb.vmap(np.dot, (None, 0)), (0, None))(y, y)
    np.testing.assert_allclose(table, y @ y.T)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wb.vmap(np.add)(np.ones(2), np.ones(3)), "2 and 3 examples"),
        (lambda: wb.vmap(np.add)(np.ones(2), 1.0), "give it None"),
        (lambda: wb.vmap(np.add, (0,))(np.ones(2), np.ones(2)), "does not fit"),
        (lambda: wb.vmap(np.exp, None)(np.ones(2)), "needs a positional"),
        (lambda: wb.vmap(np.exp, "rows")(np.ones(2)), "whole numbers"),
        (lambda: wb.vmap(np.exp, 0, None)(np.ones(2)), "differs between"),
        (lambda: wb.vmap(lambda x: x if x > 0 else 0)(np.ones(2)), "np.where"),
        (lambda: wb.jvp(np.exp, np.ones(2), np.ones(2)), r"\(x,\), \(v,\)"),
        (lambda: wb.jvp(np.exp, (np.ones(2),), (1.0,)), "A tangent has shape"),
        (lambda: wb.jvp(np.add, (1.0, 1.0), (1.0,)), "structure"),
        (lambda: wb.grad(np.exp, np.ones(2)), r"grad\(f\)\(x\)"),
        (lambda: wb.grad(np.exp)(object()), "a dataclass"),
        (lambda: wb.grad(np.exp, has_aux=True)(1.0), "a pair"),
        (lambda: wb.grad(lambda x: (x, x))(1.0), "has_aux=True"),
    ],
)
def test_bad_calls_say_what_to_do(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_vmap_says_that_examples_share_a_draw(rng):
    with pytest.warns(UserWarning, match="same ones"):
        wb.vmap(lambda x: x * rng.random())(np.ones(2))


@pytest.mark.parametrize("name", ALL_OPS)
def test_every_op_is_batched_to_second_order(name, rng):
    op = ALL_OPS[name]
    examples = [op.example(rng) for _ in range(2)]

    def everything(first, *rest):
        slope = wb.grad(lambda x: np.sum(np.sin(op.function(x, *rest))))
        return op.function(first, *rest), *wb.jvp(slope, (first,), (first,))

    found = wb.vmap(everything)(*map(np.stack, zip(*examples, strict=True)))
    for i, args in enumerate(examples):
        for ours, alone in zip(found, everything(*args), strict=True):
            np.testing.assert_allclose(ours[i], alone, rtol=1e-10, atol=1e-12)


BODIES = []


@wb.custom_gradient
def doubled_slope(x):
    """Its rule is not its body's, so a transform that went around the rule would show."""
    BODIES.append(x)
    return np.sin(x), lambda g: (2 * g * np.cos(x),)


WRAPPERS = {
    "function": wb.function,
    "vmap": lambda f: lambda x: wb.vmap(f)(np.stack([x, -x]))[0],
    "grad": wb.grad,
    "jvp": lambda f: lambda x: wb.jvp(f, (x,), (np.float64(1),))[1],
}


@pytest.mark.parametrize("order", list(itertools.product(WRAPPERS, repeat=3)), ids=" of ".join)
def test_transforms_nest_in_any_order(order, device):
    f, x = doubled_slope, np.float64(0.3)
    for name in reversed(order):
        f = WRAPPERS[name](f)
    count = sum(name in ("grad", "jvp") for name in order)
    expected = np.sin(x + count * np.pi / 2) * (2 if count else 1)
    if device.name == "cpu" or "jvp" not in order:
        assert device.run(f, x) == pytest.approx(expected, rel=1e-14)


def test_a_rule_is_batched_if_it_can_be_and_looped_over_if_not():
    @wb.custom_gradient
    def integral(x):
        def pullback(g):
            return (np.float64(np.format_float_positional(g)) * np.exp(-x * x),)

        return np.float64(scipy.integrate.quad(lambda t: np.exp(-t * t), 0, x)[0]), pullback

    x = np.linspace(0, 1, 20)
    BODIES.clear()
    np.testing.assert_allclose(wb.vmap(wb.grad(doubled_slope))(x), 2 * np.cos(x))
    assert len(BODIES) == 2
    for slopes in (
        wb.vmap(wb.grad(integral)),
        wb.function(wb.vmap(wb.grad(integral))),
        wb.grad(lambda x: np.sum(wb.vmap(integral)(x))),
        lambda x: np.diag(wb.jacobian(lambda x: np.stack(list(map(integral, x))))(x)),
    ):
        np.testing.assert_allclose(slopes(x), np.exp(-x * x))


def test_a_primitive_of_the_users_needs_no_batching_rule():
    cube = Primitive(
        "cube", lambda x, by: by * x**3, like(0), [lambda g, out, x, by: g * by * 3 * x**2]
    )
    assert wb.vmap(wb.grad(lambda x: cube(x, by=2)))(np.arange(3.0)).tolist() == [0, 6, 24]
    assert wb.hessian(lambda x: np.sum(wb.vmap(lambda x: cube(x, by=1))(x)))(np.ones(1)) == 6


def test_a_large_jacobian_is_found_in_parts(monkeypatch, rng):
    monkeypatch.setattr(derivatives, "ROOM", 40)
    A = rng.normal(size=(7, 2))
    np.testing.assert_array_equal(wb.jacobian(lambda x: A @ x)(np.ones(2)), A)


def test_aux_comes_back_as_plain_values():
    def f(x):
        return x * x, {"double": 2 * x, "note": "text"}

    aux = {"double": 6, "note": "text"}
    assert wb.grad(f, has_aux=True)(3.0) == (6, aux)
    assert wb.value_and_grad(f, has_aux=True)(3.0) == ((9, aux), 6)
    assert wb.grad(lambda x: wb.grad(f, has_aux=True)(x)[1]["double"])(3.0) == 2


@dataclasses.dataclass(frozen=True)
class Layer:
    weights: np.ndarray
    scale: float
    power: int = 2
    activation: object = np.abs

    def __post_init__(self):
        assert self.scale > 0

    def loss(self):
        return -self.scale * np.sum(self.activation(self.weights) ** self.power)


def test_a_dataclass_is_a_tree_whose_settings_are_carried_along():
    layer = Layer(np.array([1.0, 2.0]), 3.0)
    for gradient in (wb.grad(Layer.loss)(layer), wb.function(wb.grad(Layer.loss))(layer)):
        assert (gradient.weights.tolist(), gradient.scale, gradient.power) == ([-6, -12], -5, 2)
    assert wb.check_gradient(Layer.loss, layer).verdict == "right"
    assert wb.optim.apply_updates(layer, gradient).scale == -2
    traced = wb.function(Layer.loss)
    assert [traced(dataclasses.replace(layer, power=n)) for n in (1, 2)] == [-9, -15]
    with pytest.raises(ValueError, match=r"Write 3\.0"):
        wb.grad(Layer.loss)(Layer(np.ones(2), 3))


def test_a_function_that_ignores_its_argument_gets_a_warning():
    layer = Layer(np.ones(2), 1.0)
    for transform in (wb.grad, wb.jacobian):
        with pytest.warns(UserWarning, match="never uses the argument") as caught:
            assert not transform(lambda weights: layer.loss())(layer.weights).any()
        assert caught[0].filename == __file__
    assert wb.hessian(lambda x: 2 * x)(1.0) == wb.grad(lambda x: 1.0 if x > 0 else 0.0)(1.0) == 0


def test_a_dataclass_that_derives_an_array_gets_a_warning():
    @dataclasses.dataclass
    class Doubled:
        w: float

        def __post_init__(self):
            self.twice = 2 * self.w

    with pytest.warns(UserWarning, match="'twice'"):
        wb.grad(lambda d: d.w + d.twice)(Doubled(1.0))


def test_a_dataclass_may_hold_axes_and_flags_in_the_place_of_its_arrays():
    layer = Layer(np.ones(2), 3.0)
    many = dataclasses.replace(layer, weights=np.ones((4, 2)))
    axes = dataclasses.replace(layer, weights=0)
    object.__setattr__(axes, "scale", None)
    assert wb.vmap(Layer.loss, (axes,))(many).tolist() == [-6] * 4
    guarded = wb.optim.apply_if_finite(wb.optim.chain(wb.optim.zero_nans(), wb.optim.sgd(0.5)), 3)
    updates, _ = wb.function(guarded.update)(layer, guarded.init(layer), layer)
    assert updates.weights.tolist() == [-0.5, -0.5]


@pytest.mark.parametrize(
    "derivative",
    [
        wb.hessian(lambda x: np.sum(np.abs(x))),
        wb.grad(lambda x: np.sum(np.floor(x)) + round(x[0], 2)),
        lambda x: wb.jvp(np.floor, (x,), (x,))[1],
    ],
)
def test_a_graph_of_a_derivative_that_is_zero(derivative):
    assert not wb.function(derivative)(np.ones(2) / 3).any()


def test_a_masked_update_under_vmap():
    def leaky(x):
        y = x * x - 1
        y[y < 0] *= 0.25
        return np.sum(y)

    assert wb.vmap(wb.grad(leaky))(np.array([[0.5, 2], [2, 2]])).tolist() == [[0.25, 4], [4, 4]]


def test_an_optimizer_follows_its_loss():
    w = wb.Variable([1.0, 2.0])
    wb.optim.Optimizer("sgd", 0.5).minimize(lambda w: np.array([w[0], w[1]]) @ w, [w])
    assert w.value.tolist() == [0, 0]
