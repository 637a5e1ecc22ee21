"""Exported models run in onnxruntime, with their inputs fed by name."""

import contextlib
import itertools

import numpy as np
import optree
import pytest

import workbench as wb
from tests.support.cases import a_quarter, further
from tests.support.numpy_table import NEEDS_SIZES, NEEDS_VALUES, NO_ONNX, TABLE
from workbench.optim.registry import ALL_OPS
from workbench.tracing.core import Primitive
from workbench.tracing.inference import like

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
Spec = wb.TensorSpec


def session(f, *specs):
    concrete = wb.function(f).get_concrete_function(*specs)
    onnx.checker.check_model(model := concrete.to_onnx(), full_check=True)
    running = onnxruntime.InferenceSession(model.SerializeToString())
    names = [spec.name for spec in concrete.inputs]
    return model, lambda *args: running.run(
        None, dict(zip(names, map(np.asarray, args), strict=True))
    )


def with_gradients(f, count):
    def both(*args):
        value, pullback = wb.vjp(lambda *x: f(*x, *args[count:]), *args[:count])
        return value, pullback(np.sin(value))

    return both


def agree(found, expected, tolerance, floor=1):
    for ours, theirs in zip(found, optree.tree_leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, tolerance, floor * tolerance, strict=True)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 3e-4), *further(("float64", 1e-11))])
@pytest.mark.parametrize("name", a_quarter([name for name in TABLE if name not in NEEDS_VALUES], 0))
def test_every_primitive_and_its_gradient(name, dtype, tolerance, rng):
    f, *shapes = TABLE[name]
    args = [rng.uniform(0.5, 1.5, shape).astype(dtype) for shape in shapes]
    specs = [Spec(s if name in NEEDS_SIZES else (None,) * len(s), dtype) for s in shapes]
    both = with_gradients(f, len(args))
    if name in NO_ONNX:
        with pytest.raises(ValueError, match="no ONNX form"):
            session(both, *specs)
        return
    agree(session(both, *specs)[1](*args), both(*args), tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-13)])
@pytest.mark.parametrize("name", ALL_OPS)
def test_every_op_to_second_order_on_several_batch_sizes(name, dtype, tolerance, rng):
    args = [x.astype(dtype) if x.dtype == float else x for x in ALL_OPS[name].example(rng)]
    count = sum(x.dtype == dtype for x in args)
    once = with_gradients(ALL_OPS[name].function, count)
    twice = with_gradients(lambda *x: sum(np.sum(g**2) for g in once(*x)[1]), count)

    def everything(*args):
        return once(*args), twice(*args)

    specs = [Spec((None, *x.shape[1:]) if len(x) == 3 else x.shape, x.dtype) for x in args]
    _, run = session(everything, *specs)
    for rows in ([0], [0, 1, 2], [2, 1, 0, 1, 2, 2, 0]):
        batch = [x[rows] if len(x) == 3 else x for x in args]
        found, (first, second) = run(*batch), everything(*batch)
        agree(found[: count + 1], first, tolerance)
        agree(found[count + 1 :], second, 1000 * tolerance)  # Its sine of a large sum rounds more.


def test_hard_inputs_keep_their_digits():
    def f(z, k, x, power):
        loss = wb.sparse_softmax_cross_entropy
        smoothed = loss(z.T, k, axis=0, label_smoothing=0.1, ignore_index=1)
        return with_gradients(loss, 1)(z, k), smoothed, with_gradients(wb.box_cox, 2)(x, power)

    z = np.float32([[0, -15, -np.inf], [1e8, 1e8, 0], [np.nan, 0, 0], [np.inf, 0, 0]])
    args = z, np.array([0, 1, 1, 0]), np.float32([2, 2, -1, np.nan]), np.float32([1e-8, 0, 0.5, 1])
    _, run = session(f, *(Spec(x.shape, x.dtype) for x in args))
    with np.errstate(invalid="ignore"):
        agree(run(*args), f(*args), 1e-5, floor=0)


def test_an_unknown_size_may_turn_out_to_be_broadcast():
    gradient = wb.grad(lambda x, y: np.sum(x * y), (0, 1))
    _, run = session(gradient, Spec((None,)), Spec((None,)))
    for sizes in [(1, 4), (4, 1), (3, 3), (0, 1)]:
        args = [np.arange(2, n + 2, dtype="float32") for n in sizes]
        agree(run(*args), gradient(*args), 0)


def test_names_sizes_unused_inputs_and_variables():
    scale = wb.Variable(np.float32(3))

    def f(x, unused, v0):
        return {"größe": x * scale, "x": x, "parts": (v0, 1.5)}

    model, run = session(f, Spec((None, 2)), Spec((), name="δ"), Spec(()))
    assert [x.name for x in model.graph.input] == ["x", "δ", "v0"]
    assert [x.name for x in model.graph.output] == ["größe", "parts_0", "parts_1", "x_out"]
    assert [
        d.dim_param or d.dim_value for d in model.graph.input[0].type.tensor_type.shape.dim
    ] == ["x_0", 2]
    assert model.opset_import[0].version == 18
    assert run(np.ones((1, 2), "float32"), np.float32(0), np.float32(0))[0].tolist() == [[3, 3]]


def test_what_cannot_be_exported_is_named():
    @wb.custom_gradient
    def gap(x):
        return np.spacing(x), lambda g: (None,)

    with pytest.raises(ValueError, match="rank of the input 'x'"):
        session(lambda x: x + 1, Spec(None))
    with pytest.raises(ValueError, match="'gap' has no ONNX form"):
        session(gap, Spec((3,)))


def test_linear_algebra_is_refused_by_name():
    with pytest.raises(ValueError, match="'eigh' has no ONNX form"):
        session(lambda a: np.linalg.eigvalsh(a), Spec((2, 2)))


def test_a_users_primitive_may_have_the_name_of_one_of_ours():
    def named_exp(**fields):
        return lambda x: Primitive("exp", lambda x: 2 * x, like(0), **fields)(x)

    assert session(named_exp(formula=lambda x: x + x), Spec(()))[1](np.float32(3)) == [6]
    with pytest.raises(ValueError, match="'exp' has no ONNX form"):
        session(named_exp(), Spec(()))


def awkward(dtype):
    if dtype.kind == "f":
        return np.array([0, np.inf, np.nan, -np.inf, 0.1, -2.5, 300, 1, -0.0, 3], dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    values = [
        0,
        1,
        2,
        high,
        low,
        high - 1,
        high // 2 + 2,
        7,
        min(high, 2**31 + 5),
        -1 if low else 3,
    ]
    return np.array(values, dtype)


UNARY = """negative absolute sign square floor ceil rint sqrt exp log1p arctan invert logical_not isnan
    isinf"""
BINARY = """add subtract multiply divide maximum minimum fmod remainder floor_divide hypot logaddexp
    bitwise_and bitwise_or bitwise_xor logical_and less less_equal greater greater_equal equal not_equal"""
ALONG_AN_AXIS = "sum max min argmax argmin any all cumsum sort"
PROGRAMS = {
    **{name: getattr(np, name) for name in UNARY.split()},
    **{name: lambda x, name=name: getattr(np, name)(x[:, None], x) for name in BINARY.split()},
    **{
        f"{name} {axis}": lambda x, name=name, axis=axis: getattr(np, name)(x.reshape(2, 5), axis)
        for name in ALONG_AN_AXIS.split()
        for axis in (None, 0, 1)
    },
    "numbers": lambda x: np.stack([x < 300, x == -1, x != 0.1, x != 256, np.less(-(2**40), x)]),
    "signed": lambda x: x[:, None] <= np.array([-1, 0, 2**63 - 1]),
    "power": lambda x: x**3 + x ** x[7],
    "where": lambda x: np.where(x, x, x[::-1]),
    "products": lambda x: x.reshape(2, 5).T @ x[:2] + np.einsum("ij->j", x.reshape(2, 5)),
    "picks": lambda x: np.concatenate([x[x > 0], x[[1, 1]], x[True][0], x[:0].sum()[None]]),
}


@pytest.mark.parametrize("dtype", list("?BbHhIiQqefd"))
@np.errstate(all="ignore")
def test_every_dtype_follows_numpy_at_its_limits(dtype):
    x, expected = awkward(np.dtype(dtype)), {}
    for name, f in PROGRAMS.items():
        with contextlib.suppress(TypeError):  # NumPy has no such function for this dtype.
            expected[name] = f(x)
    _, run = session(lambda x: [PROGRAMS[name](x) for name in expected], Spec((None,), dtype))
    for found, (name, wanted) in zip(run(x), expected.items(), strict=True):
        if wanted.dtype.kind == "f":
            tolerance = 8 * np.finfo(wanted.dtype).eps
            np.testing.assert_allclose(found, wanted, tolerance, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(found, wanted, name, strict=True)


@pytest.mark.parametrize("size", [None, 3])
def test_every_slice_of_every_size(size):
    ends = [None, -(2**70), -4, -3, -1, 0, 2, 3, 2**70]
    slices = [slice(*s) for s in itertools.product(ends, ends, [1, 2, -1, -2])]

    def f(x):
        return [x[part] for part in slices]

    _, run = session(f, Spec((size,)))
    for n in range(6) if size is None else [size]:
        agree(run(x := np.arange(n, dtype="float32")), f(x), 0)


def test_the_body_of_a_custom_gradient_is_followed():
    @wb.custom_gradient
    def squares(x):
        out = np.zeros(2)
        out[0], out[1] = x[1] ** 2, x[0] ** 2
        return out, lambda g: (2 * x * g[::-1],)

    assert session(squares, Spec((2,), float))[1](np.array([2.0, 3.0]))[0].tolist() == [9, 4]
