import math

import mpmath
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.support.cases import further

INF, NAN = np.inf, np.nan
TOLERANCES = {"float64": 1e-14, "float32": 1e-6, "float16": 1e-3, "bfloat16": 1e-2}


@pytest.fixture
def run(backend, device):
    """The loss and its gradient in the logits. Labels with an axis fewer are class indices."""

    def run(logits, labels, dtype="float64", sparse=False, **options):
        op = wb.sparse_softmax_cross_entropy if sparse else wb.softmax_cross_entropy

        def both(z, y):
            loss, pullback = wb.vjp(lambda z: op(z, y, backend=backend, **options), z)
            return loss, pullback(np.ones_like(loss))[0]

        results = device.run(
            both, np.array(logits, dtype), np.array(labels, int if sparse else dtype)
        )
        assert all(x.dtype == dtype for x in results)
        return [x.astype(float) for x in results]

    return run


@pytest.fixture(params=[0, 70, 1100], ids=["narrow", "wide", "wider"])
def padded(request, run):
    """Like `run` for one row, with masked classes added, so that each kernel layout gets it."""
    extra = request.param

    def padded(logits, labels, dtype="float64", **options):
        loss, gradient = run([*logits, *[-INF] * extra], [*labels, *[0] * extra], dtype, **options)
        return loss, gradient[: len(logits)]

    return padded


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("logits", "labels", "assume", "loss", "gradient"),
    [
        ([1, 1, 1, 1], [0, 0, 0, 1], False, 1.3863, [0.25, 0.25, 0.25, -0.75]),
        ([1, 2, 3, 4], [0, 0.5, 0.5, 0], False, 1.9402, [0.0321, -0.4129, -0.2631, 0.6439]),
        ([[1], [-1], [0], [1]], [[-1], [0], [1], [1]], False, 0, 0),
        ([[1], [-1], [0], [1]], [[-1], [0], [1], [1]], True, 0, [[2], [1], [0], [0]]),
        ([1, 2, 3, 4], [2], False, 15.5215, [-1.7435, -1.3028, -0.1049, 3.1513]),
        ([1, 2, 3, 4], [2], True, 15.5215, [-1.9679, -1.9129, -1.7631, -1.3561]),
    ],
)
def test_known_values(run, dtype, logits, labels, assume, loss, gradient):
    found = run(logits, labels, dtype, assume_normalized=assume)
    for ours, expected in zip(found, (loss, gradient), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=TOLERANCES[dtype], atol=6e-5)


@pytest.mark.parametrize(
    ("logits", "dtype", "loss", "slope"),
    [
        ([1, 0, -INF], "float64", 0.3132616875182228, 0.2689414213699951),
        ([0, -40], "float64", 4.248354255291589e-18, 4.248354255291589e-18),
        ([0, -15], "float32", 3.05902274e-7, 3.05902227e-7),
        ([1e8, 1e8], "float32", math.log(2), 0.5),
        ([1e8, 1e8], "float64", math.log(2), 0.5),
        ([INF, 0], "float32", 0, 0),
        ([3e38, -3e38], "float32", 0, 0),
    ],
)
def test_hard_rows_keep_their_digits(run, padded, logits, dtype, loss, slope):
    gradient = [-slope, slope, 0][: len(logits)]
    for found in (
        padded(logits, np.eye(len(logits))[0], dtype),
        run(logits, 0, dtype, sparse=True),
    ):
        np.testing.assert_allclose(found[0], loss, rtol=TOLERANCES[dtype])
        np.testing.assert_allclose(found[1], gradient, rtol=TOLERANCES[dtype])


def test_a_huge_half_precision_row_sums_in_float32(run):
    loss, gradient = run(np.zeros(100_000), 0, "float16", sparse=True)
    assert loss == pytest.approx(11.5129, rel=1e-3)
    np.testing.assert_allclose(gradient[:2], [-1, 1e-5], rtol=1e-2)


@pytest.mark.parametrize(
    "logits", [[INF, INF], [-INF, -INF], [-INF], [0, NAN], [0, -NAN], [NAN, INF]]
)
def test_undefined_rows_are_nan(padded, logits):
    for labels in (np.eye(len(logits))[0], np.zeros(len(logits))):
        assert all(np.isnan(x).all() for x in padded(logits, labels))


def test_a_label_on_a_masked_class_is_infinitely_surprising(padded):
    loss, gradient = padded([0, -INF], [0.5, 0.5])
    assert (loss, gradient.tolist()) == (INF, [0.5, -0.5])


@pytest.mark.parametrize("classes", [5, 300])
def test_the_bits_do_not_depend_on_the_weights_of_earlier_calls(classes, rng):
    z, labels = rng.normal(size=(300, classes)).astype("float32"), rng.integers(classes, size=300)

    def both(weights, backend="fused"):
        op = wb.sparse_softmax_cross_entropy
        loss, pullback = wb.vjp(lambda z: op(z, labels, backend=backend), z)
        return loss, *(pullback(weights * np.ones_like(loss))[0] for _ in range(2))

    for weights in (1 / 300, 2.0, rng.random(300, "float32"), 1 / 300, 0.0):
        first, second = both(weights), both(weights)
        np.testing.assert_equal(first, second)
        np.testing.assert_array_equal(first[1], first[2])
        assert not np.shares_memory(second[1], second[2])
        np.testing.assert_allclose(first[1], both(weights, "reference")[1], rtol=1e-5)


def test_nan_stays_in_its_row(run):
    loss, gradient = run([[0, 0], [NAN, 0], [0, 0]], [1, 0])
    assert np.isnan(loss).tolist() == np.isnan(gradient).any(1).tolist() == [False, True, False]


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    "shape", [(300, 3), (131, 31), (9, 32), (67, 63), (5, 64), (3, 1000), (2, 5001)]
)
def test_random_batches_match_scipy(run, shape, dtype, rng):
    z = rng.normal(scale=4, size=shape).astype(dtype).astype(float)
    y = rng.dirichlet(np.ones(shape[1]), shape[0]).astype(dtype).astype(float)
    loss, gradient = run(z, y, dtype)
    close = {"rtol": TOLERANCES[dtype], "atol": TOLERANCES[dtype]}
    np.testing.assert_allclose(loss, -(y * scipy.special.log_softmax(z, 1)).sum(1), **close)
    np.testing.assert_allclose(
        gradient, y.sum(1)[:, None] * scipy.special.softmax(z, 1) - y, **close
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@given(
    gaps=st.lists(st.floats(-60, 60), min_size=1, max_size=6),
    offset=st.sampled_from([0, 1e4, -1e6]),
    label=st.integers(0, 5),
)
def test_relative_error_against_mpmath(run, dtype, gaps, offset, label):
    z, label = (np.array(gaps) + offset).astype(dtype), label % len(gaps)
    loss, gradient = run(z, label, dtype, sparse=True)
    with mpmath.workdps(120):
        e = [mpmath.exp(mpmath.mpf(float(v)) - float(z.max())) for v in z]
        exact_loss = float(mpmath.log(sum(e) / e[label]))
        exact_gradient = [float(v / sum(e) - (j == label)) for j, v in enumerate(e)]
    # Rounding z − max(z) is a relative error of that size in exp of it.
    close = {"rtol": np.finfo(dtype).eps * (4 + np.ptp(z)), "atol": np.finfo(dtype).tiny}
    np.testing.assert_allclose(loss, exact_loss, **close)
    np.testing.assert_allclose(gradient, exact_gradient, **close)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_any_axis_dense_and_sparse(run, axis, rng):
    z = rng.normal(size=(2, 3, 4))
    classes = rng.integers(z.shape[axis], size=np.delete(z.shape, axis))
    y = np.moveaxis(np.eye(z.shape[axis])[classes], -1, axis)
    for loss, gradient in (run(z, y, axis=axis), run(z, classes, sparse=True, axis=axis)):
        np.testing.assert_allclose(loss, -(y * scipy.special.log_softmax(z, axis)).sum(axis))
        np.testing.assert_allclose(gradient, scipy.special.softmax(z, axis) - y)
    np.testing.assert_allclose(wb.softmax(z, axis=axis), scipy.special.softmax(z, axis))
    np.testing.assert_allclose(wb.log_softmax(z, axis=axis), scipy.special.log_softmax(z, axis))
    assert run(np.zeros((0, 2, 4)), np.zeros((0, 2, 4)))[0].shape == (0, 2)


@pytest.mark.parametrize("smoothing", [0.2, 1.0])
def test_smoothing_spreads_over_the_open_classes(run, padded, smoothing):
    z, y = [0.5, -INF, 2, 1], np.array([2.0, 0, 0, 0])
    by_hand = (1 - smoothing) * y + smoothing * 2 / 3 * np.array([1, 0, 1, 1])
    dense = padded(z, y, label_smoothing=smoothing)
    sparse = run(z, 0, sparse=True, label_smoothing=smoothing)
    for found, half, expected in zip(dense, sparse, run(z, by_hand), strict=True):
        np.testing.assert_allclose([found, 2 * half], [expected, expected])


@pytest.mark.parametrize("ignored", [-100, 1])
def test_ignored_rows_are_exactly_zero_to_second_order(run, backend, ignored):
    z, labels = np.array([[NAN, INF], [1, 2]]), [ignored, 0]
    options = {"ignore_index": ignored, "label_smoothing": 0.1}
    loss, gradient = run(z, labels, sparse=True, **options)
    hessian = wb.hessian(
        lambda z: wb.sparse_softmax_cross_entropy(z, labels, backend=backend, **options).sum()
    )(z)
    assert [np.count_nonzero(x[0]) for x in (loss, gradient, hessian)] == [0, 0, 0]
    assert [np.count_nonzero(x[1]) for x in (loss, gradient, hessian)] == [1, 2, 4]


@pytest.mark.parametrize("smoothing", [0.3, *further(0)])
@pytest.mark.parametrize("shape", [(3, 4), (1, 4), (3, 1), (4,), ()])
def test_broadcast_labels_of_any_sign_differentiate_twice(shape, smoothing, backend, rng):
    def f(z, y):
        return (
            wb.softmax_cross_entropy(z, y, axis=0, label_smoothing=smoothing, backend=backend) ** 2
        )

    report = wb.check_gradient(f, rng.normal(size=(3, 4)), rng.normal(size=shape), order=2)
    assert report.verdict == "right"


def test_second_derivatives_have_their_closed_forms(backend, rng):
    z, y = rng.normal(size=4), rng.random(4)
    p = scipy.special.softmax(z)
    f = wb.hessian(lambda z, y: wb.softmax_cross_entropy(z, y, backend=backend), (0, 1))
    (zz, zy), (yz, yy) = f(z, y)
    np.testing.assert_allclose(zz, y.sum() * (np.diag(p) - np.outer(p, p)))
    np.testing.assert_allclose([zy, yz.T], [p[:, None] - np.eye(4)] * 2)
    assert not yy.any()
    tiny = f(np.array([0.0, -40]), np.array([1.0, 0]))[0][0]
    np.testing.assert_allclose(tiny, np.exp(-40) * np.array([[1, -1], [-1, 1]]), rtol=1e-14)


def test_plain_central_differences_agree(backend, rng):
    z, y, h = rng.normal(size=(3, 4)), rng.dirichlet(np.ones(4), 3), 1e-3

    def f(z, y):
        return wb.softmax_cross_entropy(z, y, backend=backend).sum()

    for step in h * np.eye(12).reshape(12, 3, 4):
        for g, dz, dy in ((f, step, 0 * step), (f, 0 * step, step), (wb.grad(f), step, 0 * step)):
            numeric = (g(z + dz, y + dy) - g(z - dz, y - dy)) / (2 * h)
            by_z, by_y = wb.jacobian(g, (0, 1))(z, y)
            analytic = (np.tensordot(by_z, dz) + np.tensordot(by_y, dy)) / h
            np.testing.assert_allclose(analytic, numeric, rtol=0, atol=5e-8)


def test_label_gradients_at_zero_labels(device):
    gradient = wb.grad(wb.softmax_cross_entropy, 1)
    found = device.run(gradient, np.array([0, 0, -INF]), np.array([1.0, 0, 0]))
    np.testing.assert_allclose(found, [math.log(2), math.log(2), 0])


@pytest.mark.parametrize(("total", "verdict"), [(1, "right"), (2, "wrong")])
def test_the_assumed_rule_is_right_only_for_probabilities(total, verdict, backend, rng):
    y = total * rng.dirichlet(np.ones(4), 3)
    report = wb.check_gradient(
        lambda z: wb.softmax_cross_entropy(z, y, assume_normalized=True, backend=backend),
        rng.normal(size=(3, 4)),
    )
    assert report.verdict == verdict


@pytest.mark.parametrize(
    ("logits", "labels", "options", "message"),
    [
        (np.ones((2, 2)), np.ones((2, 3)), {}, r"labels has shape \(2, 3\).*\(2, 2\)"),
        (np.ones(2), np.ones((3, 2)), {}, "labels has shape"),
        (np.ones((2, 0)), np.ones((2, 0)), {}, "at least one class"),
        (1.0, 1.0, {}, "axis of classes"),
        (np.ones(2), np.ones(2), {"axis": 1}, "axis is 1"),
        (np.ones(2), np.ones(2), {"label_smoothing": 1.5}, "label_smoothing"),
        (np.ones((2, 3)), [0, 3], {"sparse": True}, "labels holds 3.*from 0 to 2"),
        (np.ones((2, 3)), [0, -1], {"sparse": True}, "ignore_index=-1"),
        (np.ones((2, 3)), np.eye(3)[:2], {"sparse": True}, "one-hot"),
        (np.ones((2, 3)), [0, 1], {"sparse": True, "ignore_index": 0.5}, "ignore_index"),
    ],
)
def test_bad_arguments_are_named(run, logits, labels, options, message):
    with pytest.raises(ValueError, match=message):
        run(logits, labels, **options)


def test_fractional_class_indices_are_an_error():
    with pytest.raises(ValueError, match="must be integers"):
        wb.sparse_softmax_cross_entropy([[1, 2]], [0.5])
