"""What a first-time user writes: pandas' own meanings, layouts in memory, and Python's numbers."""

import math

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import scipy.special

import workbench as wb

FRAME = pd.DataFrame({
    "id": [3, 2**40 + 1, 8], "m": [True, True, False], "f": np.float32([0.1, 0.7, 0.05]),
    "k": [True, False, False], "label": np.int8([2, 0, 1]), "x": [1.0, np.nan, 5],
})  # fmt: skip
X = np.float32([[1, 2, 4], [0.5, 3, 7]])


def assert_same(f, *args, transform=wb.function):
    with np.errstate(all="ignore"):
        found, expected = transform(f)(*args), f(*args)
    for ours, theirs in zip(found, expected, strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), 1e-6, strict=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda d: (d.x.argmax(), d.x.argmin(), np.argmax(d.x), np.amax(d.x), (d.x * 0).any()),
        lambda d: (d.x.iloc[1:].argmax(), d.f.iloc[1:].std(), d.f[d.m].std(), d[d.m].f.var()),
        lambda d: (d["id"] % 2, (d.m + d.k).sum(), d.f <= 0.1, d.m & d.k, d["f"][d["m"]]),
        lambda d: (d.x.values[d["label"].to_numpy()], d.iloc[:, 2], d.iloc[1, 0], d.id.cumsum()),
        lambda d: (d[["m", "k"]].to_numpy(), d[1:].label, d.copy().f, d[["m", "k"]].all()),
        lambda d: (d[["f", "x"]] <= 0.1, (d * 2).id, (d * 2).f, d.cumsum().id, d.round(1).f),
        lambda d: (d.iloc[..., 2], d[[True, False, True]].id, d.f.squeeze().transpose().std()),
        lambda d: (d.id // 0, d.id % 0, d.label // [1, 0, 0], d.id // 2, d.label // d.id),
        lambda d: (d[["f", "id"]].take([2, 0]), (d[["f", "id"]] - d[["f", "id"]].mean()).id),
    ],
)
def test_a_frame_means_what_it_does_in_pandas(f):
    assert_same(f, FRAME)


def test_what_a_frames_trace_cannot_hold_raises_and_only_where_it_is_used():
    large, parity = FRAME.assign(id=2**53 + 1), wb.function(lambda d: d.id % 2)
    assert parity(FRAME).tolist() == [1, 1, 0]
    assert parity(FRAME.astype({"id": float})).dtype == float
    with pytest.raises(ValueError, match=r"argument of its own.*test_like_numpy"):
        parity(large)
    assert_same(lambda d: (d.f * 2, d.copy().x, (d / 2).id), large)
    with pytest.raises(ValueError, match=r"divided by zero.*astype"):
        wb.function(lambda d: d.id // d.label)(FRAME)
    with pytest.raises(TypeError, match="labels are not known"):
        wb.function(lambda d: d.f[d.m][0])(FRAME)


def test_a_column_of_integers_keeps_its_slope():
    value, slopes = wb.value_and_grad(lambda d: (d.label * (d.m + d.k)).sum())(FRAME)
    assert (value, slopes[:, 4].tolist()) == (2, [1, 1, 0])


LAYOUTS = [
    lambda x: x,
    lambda x: x.reshape(6, 4).T,
    lambda x: np.repeat(x, 2, 1)[:, ::2],
    lambda x: np.tile(x, 2)[:, :6],
    lambda x: x[::-1, ::-1],
]


@pytest.mark.parametrize(
    "flat",
    [
        np.ravel,
        np.ascontiguousarray,
        np.asfortranarray,
        lambda a: a.reshape(-1),
        lambda a: a.T.ravel(),
        lambda a: a[0].ravel(),
    ],
)
def test_an_arguments_layout_decides_whether_a_reshape_is_a_view(flat):
    def f(a):
        flat(a)[0] = 77
        return a.sum()

    traced = wb.function(f)
    declared = wb.function(f, input_signature=[wb.TensorSpec((4, 6), float)])
    nested = wb.function(lambda a: traced(a))
    for layout in LAYOUTS * 2:
        for g in (traced, declared, nested):
            ours, theirs = (layout(np.arange(24.0).reshape(4, 6)) for _ in range(2))
            assert wb.vmap(f)(ours[None])[0] == g(ours) == f(theirs)
            np.testing.assert_array_equal(ours, theirs)


def test_a_layout_matters_only_to_a_graph_that_writes_after_a_reshape():
    def bumped(a):
        a.ravel()[0] = 77
        return a.sum()

    reads = wb.function(lambda a: a.ravel()[1])
    assert (reads(X), reads(np.asfortranarray(X)), len(reads.trace_log)) == (2, 2, 1)
    with pytest.raises(ValueError, match="one layout"):
        wb.function(bumped).get_concrete_function(X)(np.asfortranarray(X))
    with pytest.raises(RuntimeError, match=r"Take \.copy"):
        wb.function(lambda a: wb.function(bumped)(a.T * 2))(X)


SCALE = 1.0


def test_a_custom_body_sees_what_has_changed_on_either_backend(backend, monkeypatch):
    c = {"s": 1.0}
    closed = wb.custom_gradient(lambda x: (x * c["s"], lambda g: (g * c["s"],)))
    named = wb.custom_gradient(lambda x: (x * SCALE, lambda g: (g * SCALE,)))
    f = wb.function(lambda x: (closed(x) + named(x)).sum(), backend=backend)
    for c["s"], scale in [(1.0, 1.0), (2.0, 1.0), (2.0, 5.0)]:
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert f(np.ones(1)) == wb.grad(f)(np.ones(1))[0] == c["s"] + scale


@pytest.mark.parametrize("transform", [wb.function, lambda f: lambda x: wb.vjp(f, x)[0]])
def test_pythons_numbers_widen_no_array(transform):
    def f(x):
        total = float(x.sum())
        total += 1
        return (
            *(x / total, x / math.sqrt(x.var()), x * (1 / max(-total, 1e-3) ** 2)),
            *(np.where(x > 2, x, total), np.clip(x, 0, total), x * x.astype(float).max().item()),
            wb.function(np.multiply)(x, total),
            *(x * np.sqrt(total), x * np.array(total), x * math.fsum(x[0]), x.astype(int) * total),
        )

    assert_same(f, X, transform=transform)


@pytest.mark.parametrize(
    ("f", "dtype"),
    [
        (lambda x: (x.std(0), np.clip(x, 0, 1), np.clip(x, 0, None)), ml_dtypes.bfloat16),
        (lambda x: (np.linalg.norm(x), np.linalg.norm(x, axis=0)), ml_dtypes.bfloat16),
        (lambda x: (x**2, x**3, np.round(x)), bool),
        (lambda x: (np.clip(x, 0, 255), np.clip(x, -500, 3), x >> 1, 1 << x), "int8"),
        (lambda x: (np.clip(x, -5, 300), x.clip(2, 256)), "uint8"),
        (lambda x: [f(x.sum(), axis=0) for f in (np.max, np.sum, np.any, np.argmin)], float),
    ],
)
def test_rare_dtypes_bounds_and_axes(f, dtype):
    assert_same(f, np.array([[1, 0, 4], [3, 4, 4]], dtype))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: np.histogram(x), "custom_gradient.*pass its result in"),
        (lambda x: x.view("u8"), "custom_gradient.*pass its result in"),
        (lambda x: x.fillna(0), "pass its result in"),
        (np.unique, "shape .* depends on a traced value"),
        (np.bincount, "shape .* depends on a traced value.*minlength="),
    ],
)
def test_the_advice_in_a_graph_works_there(f, message):
    with pytest.raises((TypeError, AttributeError), match=message) as caught:
        wb.function(f)(np.arange(3))
    assert "stop_gradient" not in str(caught.value)
    counts = wb.custom_gradient(lambda x: (np.histogram(x, 2)[0], lambda g: (None,)))
    assert wb.function(counts)(np.arange(3)).tolist() == [1, 2]


def test_entropy_has_scipys_zeros(backend):
    x = np.array([0.0, -0.0, 1.0])
    found = wb.function(scipy.special.entr, backend=backend)(x)
    assert found.tobytes() == scipy.special.entr(x).tobytes()
