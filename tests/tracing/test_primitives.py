"""One table of NumPy code. Each row is held to NumPy's value and to finite differences."""

import numpy as np
import optree
import pytest
import scipy.special

import workbench as wb
from tests.support.cases import a_quarter, further
from tests.support.numpy_table import NEEDS_SIZES, NEEDS_VALUES, RAGGED, TABLE, basics
from workbench.tracing.transforms import foreign


@pytest.fixture(params=TABLE)
def name(request):
    return request.param


@pytest.fixture
def case(name, rng):
    f, *shapes = TABLE[name]
    return f, [rng.uniform(0.5, 1.5, shape) for shape in shapes]


def test_the_value_is_numpys(case):
    f, args = case
    np.testing.assert_allclose(wb.vjp(f, *args)[0], f(*args), rtol=1e-13, atol=1e-14, strict=True)


def test_first_and_second_derivatives_match_finite_differences(case):
    f, args = case
    assert wb.check_gradient(f, *args, order=2).verdict == "right"


@pytest.mark.parametrize("name", a_quarter(TABLE, 0))
def test_gradients_keep_their_arguments_shape_dtype_and_device(case, device):
    f, args = case
    gradient = wb.grad(lambda args: np.sum(f(*args) ** 2))
    narrow = [x.astype("float32") for x in args]
    for found, expected in zip(device.run(gradient, narrow), gradient(args), strict=True):
        assert (found.dtype, found.shape) == ("float32", expected.shape)
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", a_quarter(TABLE, 1))
def test_a_result_has_numpys_dtype_and_is_a_view_where_numpys_is(case):
    f, args = case

    def overwritten(*args):
        own = [x * 1 for x in args]
        result = f(*own)
        for x in own:
            if np.ndim(x):
                x[...] = 0.25
        return result

    narrow = [x.astype("float32") for x in args]
    found, expected = wb.vjp(overwritten, *narrow)[0], overwritten(*narrow)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4, strict=True)


@pytest.mark.parametrize("name", a_quarter(TABLE, 2))
def test_vmap_is_a_loop_in_one_pass_and_jvp_agrees_with_vjp(name, case, rng, monkeypatch):
    f, args = case
    tangents = [rng.normal(size=x.shape) for x in args]
    value, slope = wb.jvp(f, args, tangents)
    pulled = wb.vjp(f, *args)[1](np.cos(value))
    expected = sum(np.sum(g * v) for g, v in zip(pulled, tangents, strict=True))
    assert np.sum(slope * np.cos(value)) == pytest.approx(expected, rel=1e-9, abs=1e-12)

    def everything(*args):
        return f(*args), wb.grad(lambda args: np.sum(f(*args) ** 2))(args)

    monkeypatch.setattr(foreign, "in_turn", None)
    # Each argument alone has examples, and then all do.
    for chosen in {*((k,) for k in range(len(args))), tuple(range(len(args)))}:
        axes = [0 if k in chosen else None for k in range(len(args))]
        many = [rng.uniform(0.5, 1.5, (3, *x.shape)) for x in args]
        given = [many[k] if k in chosen else x for k, x in enumerate(args)]
        if name in RAGGED | NEEDS_VALUES:
            with pytest.raises(TypeError, match="vmap"):
                wb.vmap(everything)(*many)
            return
        found = optree.tree_leaves(wb.vmap(everything, axes)(*given))
        for i in range(3):
            alone = everything(*(x[i] if k in chosen else x for k, x in enumerate(given)))
            for ours, theirs in zip(found, optree.tree_leaves(alone), strict=True):
                np.testing.assert_allclose(ours[i], theirs, rtol=1e-9, atol=1e-11, strict=True)


@pytest.mark.parametrize("sizes", ["known", "unknown"])
@pytest.mark.parametrize("name", a_quarter(TABLE, 3))
def test_a_graph_knows_its_shapes_and_replays_to_second_order(name, case, sizes, device):
    f, args = case
    specs = [wb.TensorSpec(x.shape if sizes == "known" else (None,) * x.ndim, float) for x in args]
    if name in NEEDS_VALUES or (sizes == "unknown" and name in NEEDS_SIZES):
        with pytest.raises(TypeError, match="not known"):
            wb.function(f).get_concrete_function(*specs)
        return

    def everything(*args):
        slopes = wb.grad(lambda args: np.sum(f(*args) ** 2))
        return f(*args), slopes(args), wb.vjp(slopes, args)[1](args)

    concrete = wb.function(everything).get_concrete_function(*specs)
    trees = concrete.graph.structured_outputs, device.run(concrete, *args), everything(*args)
    for symbol, replayed, eager in zip(*map(optree.tree_leaves, trees), strict=True):
        np.testing.assert_allclose(replayed, eager, rtol=1e-12, atol=1e-12, strict=True)
        assert symbol.dtype == eager.dtype
        assert all(n in (None, m) for n, m in zip(symbol.shape, eager.shape, strict=True))
        assert sizes == "unknown" or None not in symbol.shape or name in RAGGED


@pytest.mark.parametrize(
    ("name"),
    [x for k, name in enumerate(TABLE) for x in ([name] if k % 16 == 0 else further(name))],
)
def test_compiled_it_has_the_same_value_and_gradient(name, case):
    f, args = case

    def both(f):
        return f(*args), wb.grad(lambda args: np.sum(f(*args) ** 2))(args)

    if name in NEEDS_VALUES:
        pytest.skip("It has no graph.")
    trees = both(wb.function(f, backend="fused")), both(f)
    for fused, eager in zip(*map(optree.tree_leaves, trees), strict=True):
        np.testing.assert_allclose(fused, eager, rtol=1e-12, atol=1e-12, strict=True)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: x**0, 0.0, 0),
        (lambda x: x**2, 0.0, 0),
        (lambda y: 0.0**y, 2.0, 0),
        (lambda x: np.maximum(x, x), 1.0, 1),
        (lambda x: np.max(x * np.ones(4)), 1.0, 1),
        (lambda x: np.linalg.norm(x * np.ones(2)), 0.0, 0),
        (np.tanh, 20.0, 4 * np.exp(-40)),
        (scipy.special.expit, 40.0, np.exp(-40)),
        (np.expm1, -40.0, np.exp(-40)),
        (lambda x: np.logaddexp(x, 0), 1000.0, 1),
    ],
)
def test_slopes_at_hard_points(f, x, expected):
    assert wb.grad(f)(x) == pytest.approx(expected, rel=1e-14, abs=0)


def test_half_precision_gradients_are_summed_wide():
    ones = np.ones((5000, 2), "float16")
    assert wb.grad(lambda w: np.sum((ones * w).astype("float32")))(ones[0]).tolist() == [5000, 5000]
    assert wb.grad(np.mean)(np.ones(2**17, "float16"))[0] == 2**-17


@pytest.mark.parametrize("row", [name for name in basics.ROWS if TABLE[name][1:] == ((2, 3),)])
def test_an_empty_batch_has_an_empty_gradient_or_numpys_error(row):
    f, x = TABLE[row][0], np.ones((0, 3))
    try:
        expected = f(x)
    except (ValueError, IndexError) as error:
        with pytest.raises(type(error)):
            wb.vjp(f, x)
    else:
        value, pullback = wb.vjp(f, x)
        assert (value.shape, pullback(expected)[0].shape) == (expected.shape, x.shape)
