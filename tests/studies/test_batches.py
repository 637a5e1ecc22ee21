import numpy as np
import pytest

import workbench as wb
from workbench.studies import batches
from workbench.studies.batches import Pointwise
from workbench.tracing.transforms.batching import Batched

# Every size is 3, the number of points too, so that no mix-up of axes can show as a wrong shape.
X, y = np.sin(np.arange(9.0)).reshape(3, 3), np.array([1.0, -2, 0.5])


@wb.custom_gradient
def softmax(w):
    return np.sum(w), lambda g: (g * np.arange(3.0),)


def forgiving(w):
    try:
        return w[0] ** 2 if w[0] > -1 else w[1]
    except Exception:
        return w[0] ** 2


BATCHED = {
    "sum": lambda w: (w[0] - 1) ** 2 + np.sum(w**2),
    "least squares": lambda w: np.mean((X @ w - y) ** 2),
    "products": lambda w: w @ X @ w + np.sum(np.outer(w, y) @ X @ np.outer(w, w)),
    "einsum": lambda w: np.einsum("i,ij,j", w, X, w),
    "last axis": lambda w: np.max(X * w, axis=-1) @ y + w[..., -1] + np.min(w),
    "indices": lambda w: np.sum(w[[2, 0]] * w[::-2]) + np.sum((X * w)[y > 0, None, 1]),
    "shapes": lambda w: np.sum(X * (X * w).T.reshape(-1).reshape(3, 1, 3).squeeze()),
    "broadcast": lambda w: np.sum(X * np.broadcast_to(np.expand_dims(w, -1), (3, 3))),
    "joins": lambda w: np.cumsum(np.concatenate([w, y]))[4] * np.stack([w, y], -1)[1, 0],
    "statistics": lambda w: np.std(w) + np.linalg.norm(w),
    "where": lambda w: np.sum(np.where(w > 0, w * y, np.zeros_like(w))),
    "cross entropy": lambda w: wb.softmax_cross_entropy(X * w, [0.2, 0, 0.8]) @ y,
    "sparse": lambda w: wb.sparse_softmax_cross_entropy(X * w, [0, 2, 1]) @ wb.softmax(w),
    "sort": lambda w: np.sort(w) @ y,
    "own gradient": softmax,
    "inner gradient": lambda w: wb.grad(lambda v: np.sum(v**3))(w) @ y,
}
IN_TURN = {
    "branch": lambda w: w[0] ** 2 if w[0] > 0 else w[1],
    "caught branch": forgiving,
}


@pytest.mark.parametrize("name", [*BATCHED, *IN_TURN])
def test_each_point_gets_what_it_would_alone(name):
    f, points, calls = (BATCHED | IN_TURN)[name], np.array([y, -2 * y, y**2]), []
    each = Pointwise(lambda w: (calls.append(w.shape), f(w))[1])
    for found, *alone in zip(each(points), *map(wb.value_and_grad(f), points.T), strict=True):
        np.testing.assert_allclose(found.T, alone, atol=1e-14)
    assert set(calls) == {(3,)}
    calls.clear()
    each(points)
    assert len(calls) == (1 if name in BATCHED else 3)


def test_a_random_loss_draws_anew_for_each_point(rng):
    losses, _ = Pointwise(lambda w: w[0] * rng.normal())(np.ones((1, 5)))
    assert len(set(losses)) == 5


def test_a_large_loss_takes_fewer_points_at_once():
    rows, held = np.ones(batches.ROOM // 2), []

    def f(w):
        held.append(len(w.value.value) if isinstance(w.value, Batched) else 1)
        return np.mean(rows * w[0])

    losses, _ = Pointwise(f)(np.arange(5.0)[None])
    assert losses.tolist() == [0, 1, 2, 3, 4]
    assert max(held) == 2
