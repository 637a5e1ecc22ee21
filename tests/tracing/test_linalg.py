"""Linear algebra where it is hard: singular matrices, ties, huge and tiny numbers, and odd sizes."""

import itertools

import numpy as np
import pytest
import scipy.linalg as sl
import scipy.signal as ss
from numpy import linalg as la
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import multivariate_normal

import workbench as wb

ORDERS = [1, 2, 3, 0.5, -1, np.inf, -np.inf]


def leibniz(a):
    return sum(
        round(la.det(np.eye(3)[[i, j, k]])) * a[0, i] * a[1, j] * a[2, k]
        for i, j, k in itertools.permutations(range(3))
    )


def same_value(f, *args):
    assert_allclose(wb.vjp(f, *args)[0], f(*args), rtol=1e-12, atol=1e-13, strict=True)


@pytest.mark.parametrize("rank", range(4))
def test_a_determinant_is_a_polynomial_at_every_rank(rank, rng):
    a = rng.integers(-3, 4, (3, rank)) @ rng.integers(-3, 4, (rank, 3)) * 1.0
    for derivative in (wb.grad, wb.hessian, lambda f: wb.jacobian(wb.hessian(f))):
        assert_allclose(derivative(la.det)(a), derivative(leibniz)(a), atol=1e-11)


def test_a_badly_scaled_determinant_keeps_its_digits(rng):
    a = rng.normal(size=(3, 3)) * [[1e-20], [1], [1e20]]
    assert_allclose(wb.grad(la.det)(a), wb.grad(leibniz)(a), rtol=1e-10)


def test_a_singular_matrix_spoils_only_its_own_gradient():
    stack = np.stack([2 * np.eye(2), np.zeros((2, 2))])
    found = wb.grad(lambda a: la.slogdet(a).logabsdet[0])(stack)
    assert_allclose(found, stack / 4)


@pytest.mark.parametrize("a", [np.eye(3), np.zeros((3, 3)), np.ones((3, 3))])
def test_tied_values_have_a_gradient(a):
    assert_allclose(wb.grad(lambda a: np.sum(la.eigh(a + a.T)[0] ** 2))(a), 8 * a, atol=1e-14)
    for b in (a, a[:2], a[:, :2]):
        assert_allclose(wb.grad(lambda b: np.sum(la.svd(b).S ** 2))(b), 2 * b, atol=1e-14)


def test_a_vector_has_a_gradient_though_others_are_tied():
    a = np.ones((4, 4)) + np.eye(4)
    for f in (
        lambda a: la.eigh(a).eigenvectors[:, -1] ** 2,
        lambda a: la.svd(a).U[:, 0] ** 2,
        lambda a: la.svd(a[:3]).Vh[0] ** 2,
    ):
        assert wb.check_gradient(f, a).verdict == "right"


@pytest.mark.parametrize("turned", [False, True])
def test_tied_vectors_give_nan_and_no_wrong_number(turned, rng):
    q = la.qr(rng.normal(size=(3, 3))).Q if turned else np.eye(3)
    a = q @ q.T

    def logarithm(a):
        w, v = la.eigh(a)
        return ((v * np.log(w)) @ v.T)[1, 0]

    assert np.isnan(wb.grad(logarithm)(a)[1, 0])
    for values, shift in itertools.product((la.eigvalsh, la.svdvals), (0, 1)):
        f = lambda a, values=values, shift=shift: np.sum((values(a) - shift) ** 2)  # noqa: E731
        assert np.isnan(wb.hessian(f)(a)[1, 0, 1, 0])


def test_vectors_that_the_matrix_does_not_fix_give_nan(rng):
    a = rng.normal(size=(5, 2))
    for basis in (lambda a: la.svd(a).U, lambda a: la.qr(a, "complete").Q):
        assert np.isnan(wb.grad(lambda a, basis=basis: basis(a)[0, -1])(a)).all()

        def projector(a, basis=basis):
            rest = basis(a)[:, 2:]
            return rest @ rest.T

        assert wb.check_gradient(projector, a).verdict == "right"
    assert np.isnan(wb.grad(lambda a: la.qr(a).Q[0, 1])(np.ones((3, 2)))).any()


@pytest.mark.parametrize("cutoff", [None, 1e-10])
def test_a_pseudoinverse_has_two_derivatives_at_ties(cutoff):
    f = lambda a: la.pinv(a, cutoff)  # noqa: E731
    assert wb.check_gradient(f, np.eye(3, 2), order=2).verdict == "right"


def test_least_squares_of_low_rank(rng):
    left, right, b = rng.normal(size=(5, 2)), rng.normal(size=(2, 3)), rng.normal(size=5)

    def fit(left, right, b):
        x, errors, rank, _ = la.lstsq(left @ right, b)
        assert (errors.shape, rank) == ((0,), 2)
        return x

    same_value(fit, left, right, b)
    assert wb.check_gradient(fit, left, right, b, order=2).verdict == "right"
    assert np.isnan(wb.function(la.lstsq)(left @ right, b)[1]).all()


@pytest.mark.parametrize("order", [*ORDERS, "fro", "nuc", -2])
def test_every_norm_is_flat_at_zero(order):
    shapes = [(3,)] if order in ORDERS else []
    shapes += [] if order in (3, 0.5) else [(2, 3)]
    for shape, norm in itertools.product(shapes, (la.norm, sl.norm)):
        with np.errstate(divide="ignore"):
            assert not wb.grad(lambda x, norm=norm: norm(x, order))(np.zeros(shape)).any()


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    "x", [np.float32([6e21, 8e21]), np.float32([6e-26, 8e-26]), np.float16([600, 800])]
)
def test_a_norms_direction_has_no_scale(x, order):
    for norm in (la.norm, sl.norm):
        slope = wb.grad(lambda x, norm=norm: norm(x, order))
        with np.errstate(all="ignore"):
            assert_allclose(slope(x), slope(np.array([6.0, 8.0])), rtol=2e-3)


def test_distances_of_points_to_themselves_add_nothing(rng):
    x = rng.normal(size=(4, 2))
    expected = wb.grad(lambda x: 2 * np.sum(pdist(x)))(x)
    assert_allclose(wb.grad(lambda x: np.sum(cdist(x, x)))(x), expected)
    same_value(lambda x: squareform(cdist(x, x, "mahalanobis", VI=x.T @ x)), x)
    same_value(lambda x: pdist(x.T, "correlation"), x)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolutions_are_centred_as_the_originals_are(mode, rng):
    for m, n in itertools.product(range(1, 6), repeat=2):
        for f in (np.convolve, np.correlate, ss.convolve, ss.correlate, ss.fftconvolve):
            same_value(lambda a, v, f=f: f(a, v, mode), rng.normal(size=m), rng.normal(size=n))
        pair = rng.normal(size=(m, m + 1)), rng.normal(size=(n, n + 1))
        for f, edge in itertools.product((ss.convolve2d, ss.correlate2d), ("fill", "wrap", "symm")):
            same_value(lambda a, k, f=f, edge=edge: f(a, k, mode, edge, len(a) % 2), *pair)


def test_long_signals_need_no_matrix(rng):
    x = rng.normal(size=20_000)
    for f in (np.convolve, ss.convolve):
        assert_allclose(wb.grad(lambda v, f=f: np.sum(f(x, v)))(x), np.sum(x))


def test_the_shapes_that_scipy_gives(rng):
    for x, mean, cov in [((), (), ()), ((4,), (), ()), ((1, 2), (2,), ()), ((4, 1, 2), (2,), (2,))]:
        same_value(multivariate_normal.logpdf, *(rng.uniform(1, 2, s) for s in (x, mean, cov)))
    a, b = rng.normal(size=(3, 3)) + 4 * np.eye(3), rng.normal(size=3)
    same_value(lambda a: multivariate_normal(b, a).pdf(a), a)
    same_value(multivariate_normal(b, a).pdf, a)
    same_value(lambda a: sl.cho_factor(a)[0], a)
    same_value(lambda a: sl.solve(a, b, transposed=True), a)
    same_value(lambda a: sl.lstsq(a, b)[1], a)
    same_value(la.cond, np.zeros((2, 2)))


@pytest.mark.parametrize(
    ("f", "error", "words"),
    [
        (la.eigvals, TypeError, "eigh"),
        (sl.eig, TypeError, "eigh"),
        (lambda a: la.qr(a, "raw"), TypeError, "mode='raw'"),
        (lambda a: cdist(a, a, "jaccard"), TypeError, "'jaccard'"),
        (lambda a: sl.sqrtm(-a), ValueError, "complex"),
        (lambda a: la.cholesky(-a), la.LinAlgError, "positive definite"),
        (lambda a: la.inv(a[:1]), la.LinAlgError, "square"),
    ],
)
def test_refusals(f, error, words):
    with pytest.raises(error, match=words):
        wb.vjp(f, np.eye(2))
