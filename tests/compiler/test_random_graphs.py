"""Seeded random graphs, fused against the reference.

Where every step is exactly rounded, the two must agree bit for bit, on the hardest numbers too.
"""

import numpy as np
import optree
import pytest
import scipy.special

import workbench as wb

SHAPES = [(), (1,), (70,), (0, 5), (3, 0), (5, 1), (9, 9), (37, 3), (19, 16), (3, 33), (2, 600)]
SHAPES += [(1, 129), (17, 40), (4, 3, 5), (2, 18, 34), (3, 1, 20), (2, 3, 4, 16), (700, 5)]
HARD = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -3e-39, 5e-324, 3e38, -1e308, 1, -1, 2]


def summable(x):
    """Whole numbers add up exactly, in any order."""
    return np.where(np.isfinite(x), np.rint(np.clip(x, -50, 50)), x)


def picked(x):
    """One entry of each row, in the two ways that people write it."""
    if x.ndim < 2 or not x.size:
        return x
    labels = np.where(x[..., 0] > 0, -1, x.shape[-1] // 2)
    if x.ndim == 2:
        return x[np.arange(len(x)), labels][:, None]
    return np.take_along_axis(x, labels[..., None], -1)


EXACT = [
    lambda x, y: x + y,
    lambda x, y: x - y,
    lambda x, y: x * y,
    lambda x, y: x / y,
    lambda x, y: x * y - x * y + 0.0,
    lambda x, y: -x * 1 / 4 - 0.1,
    lambda x, y: np.sqrt(x) + abs(-y),
    lambda x, y: x**2 * np.sign(y),
    lambda x, y: np.where(x < y, x, -0.0),
    lambda x, y: np.where((x >= y) | np.isnan(x), np.floor(y), np.ceil(x)),
    lambda x, y: np.where(np.logical_and(x, y) ^ np.isinf(y), np.trunc(x), y),
    # Which zero wins a tie depends on the processor.
    lambda x, y: np.maximum(x, y) + 0.0,
    lambda x, y: np.minimum(x, 1.5) + 0.0,
    lambda x, y: x.astype("float32") * (y != 0),
    lambda x, y: x.astype("float32").astype("float16").astype("float64"),
    lambda x, y: ((x > 0).astype("int8") * 100 * 3 - (y < 0)) / 2,
    lambda x, y: np.ones_like(x) * y,
    lambda x, y: np.flip(x),
    lambda x, y: x[..., None][..., 0],
    lambda x, y: x.T if x.shape == x.shape[::-1] else (x.T * 2).T,
    lambda x, y: (x.reshape(-1) * 3).reshape(x.shape),
    lambda x, y: picked(x * 2),
    lambda x, y: np.sort(x + 0.0, -1) if x.ndim else x,
]
EXACT_TOTALS = [
    lambda x, **axes: np.sum(summable(x), **axes),
    lambda x, **axes: np.mean(summable(x), **axes) if x.size else np.sum(x, **axes),
    lambda x, **axes: np.max(x, initial=-np.inf, **axes) + 0.0,
    lambda x, **axes: np.min(x, initial=3.0, **axes) + 0.0,
    lambda x, **axes: np.sum(x > 0, **axes) * 1.0,
    lambda x, **axes: np.any(x == 0, **axes) * 1.0,
]
SMOOTH = [
    lambda x, y: x * np.tanh(y),
    lambda x, y: x - y / 3,
    lambda x, y: x / (1 + y**2),
    lambda x, y: np.exp(-(x**2)) + np.log1p(y * y),
    lambda x, y: np.sin(x) * np.cos(y),
    lambda x, y: scipy.special.expit(x) * scipy.special.erf(y),
    lambda x, y: np.logaddexp(x, 0.3) + np.log(2 + np.tanh(y) ** 3),
    lambda x, y: (1.5 + np.tanh(x)) ** np.tanh(y),
    lambda x, y: np.where(x > 0.123, np.sqrt(x), np.expm1(x)),
    lambda x, y: np.cumsum(x, -1) / 9 if x.ndim else x,
    lambda x, y: picked(x * y) * x,
    lambda x, y: wb.softmax(x) if x.ndim and x.size else x,
    lambda x, y: wb.box_cox(1 + x * x, np.tanh(y)),
]
SMOOTH_TOTALS = [
    lambda x, **axes: np.sum(x, **axes) / (x.size + 1) ** 0.5,
    lambda x, **axes: np.var(x, **axes) if x.size else np.sum(x, **axes),
    lambda x, **axes: wb.logsumexp(x, **axes) if x.size else np.sum(x, **axes),
]


def random_function(seed, steps, totals):
    def function(*pool):
        rng, pool = np.random.default_rng(seed), list(pool)
        for _ in range(rng.integers(3, 14)):
            x, y = pool[-1 - rng.integers(3)], pool[rng.integers(len(pool))]
            if rng.random() < 0.35 and x.ndim:
                some = tuple(np.flatnonzero(rng.random(x.ndim) < 0.5).tolist())
                axis = [-1, -1, 0, None, some][rng.integers(5)]
                total, keeps = totals[rng.integers(len(totals))], bool(rng.integers(2))
                y = total(x, axis=axis, keepdims=keeps)
                # In a square, a row's total that has lost its axis runs along the columns.
                if not keeps and axis not in (0, None) and x.shape != (9, 9):
                    y = np.expand_dims(y * 2, axis)
                pool.append(y)
            pool.append(steps[rng.integers(len(steps))](x, y))
        return pool[-1], pool[-2], pool[rng.integers(len(pool))]

    return function


def random_arrays(rng, hard, dtypes):
    """Three that broadcast, and how to take a view of each once it is on its device."""
    whole, arrays, views = SHAPES[rng.integers(len(SHAPES))], [], []
    for k in range(3):
        shape = tuple(1 if k and rng.random() < 0.3 else n for n in whole)
        shape = shape[1:] if k and rng.random() < 0.2 else shape
        x = rng.normal(size=shape)
        x = np.where(rng.random(shape) < hard, rng.choice(HARD, shape), x)
        with np.errstate(over="ignore"):
            x = x.astype(rng.choice(dtypes))
        layouts = [(x, lambda x: x)] * 3 + [(x.T.copy(), lambda x: x.T)]
        if x.ndim:
            layouts += [
                (x.repeat(2, -1), lambda x: x[..., ::-2]),
                (x.repeat(2, 0), lambda x: x[::2]),
            ]
        stored, view = layouts[rng.integers(len(layouts))]
        arrays.append(stored)
        views.append(view)
    return arrays, lambda *xs: [view(x) for view, x in zip(views, xs, strict=True)]


def both(device, function, arrays, viewed):
    fused, reference = (wb.function(function, backend=name) for name in ("fused", "reference"))
    found = device.run(lambda *xs: fused(*viewed(*xs)), *arrays)
    return zip(*map(optree.tree_leaves, (found, reference(*viewed(*arrays)))), strict=True)


def on_each_device(seeds, few):
    """The host builds each CUDA kernel with a C++ compiler, which is slow."""
    cases = [("cpu", seed) for seed in seeds] + [("stand-in", seed) for seed in seeds[:few]]
    more = [("cpu", seed) for seed in range(1000, 1000 + 8 * len(seeds))]
    more += [("stand-in", seed) for seed in range(2000, 2000 + 8 * few)]
    on_gpu = [pytest.param("gpu", seed, marks=pytest.mark.gpu) for seed in seeds]
    every = cases + [pytest.param(*case, marks=pytest.mark.exhaustive) for case in more] + on_gpu
    return pytest.mark.parametrize(("device", "seed"), every, indirect=["device"])


@on_each_device(range(60), 6)
def test_exactly_rounded_steps_give_numpys_bits(device, seed):
    rng = np.random.default_rng(seed)
    arrays, viewed = random_arrays(
        rng, rng.choice([0, 0.01, 0.4]), ["float32", "float32", "float64"]
    )
    for found, expected in both(device, random_function(seed, EXACT, EXACT_TOTALS), arrays, viewed):
        np.testing.assert_array_equal(found, expected, strict=True)
        np.testing.assert_array_equal(
            np.signbit(found) & (found == 0), np.signbit(expected) & (expected == 0)
        )


@on_each_device(range(12), 2)
@pytest.mark.parametrize("taped", [False, True], ids=["function(grad)", "grad(function)"])
def test_smooth_graphs_have_the_references_gradients(device, seed, taped):
    arrays, viewed = random_arrays(np.random.default_rng(seed), 0, ["float64"])
    function = random_function(seed, SMOOTH, SMOOTH_TOTALS)

    def gradients(inner):
        """A result may be 1e8, whose last bit a sine would turn into the eighth digit."""
        return wb.value_and_grad(
            lambda *xs: sum(np.sum(np.arcsinh(y)) for y in inner(*xs)), (0, 1, 2)
        )

    fused = gradients(wb.function(function, backend="fused")) if taped else None
    fused = fused or wb.function(gradients(function), backend="fused")
    found = device.run(lambda *xs: fused(*viewed(*xs)), *arrays)
    with np.errstate(all="ignore"):
        expected = gradients(function)(*viewed(*arrays))
    for ours, exact in zip(*map(optree.tree_leaves, (found, expected)), strict=True):
        np.testing.assert_allclose(ours, exact, rtol=1e-10, atol=1e-11, strict=True)
