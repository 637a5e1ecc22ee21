from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import workbench as wb
from workbench import optim

SETS = {
    optim.projection_non_negative: lambda x: (x >= 0).all(),
    partial(optim.projection_box, lower=-1, upper=np.arange(5)): lambda x: (
        (x >= -1) & (x <= np.arange(5))
    ).all(),
    partial(optim.projection_l2_ball, scale=2): lambda x: np.linalg.norm(x) <= 2 + 1e-14,
    partial(optim.projection_simplex, scale=2): lambda x: (
        (x >= 0).all() and abs(x.sum() - 2) < 1e-14
    ),
}
POINTS = arrays(float, 5, elements=st.floats(-1e3, 1e3))


@pytest.mark.parametrize("project", SETS)
@given(x=POINTS, other=POINTS)
def test_a_projection_is_feasible_idempotent_and_nearest(project, x, other):
    p = project(x)
    assert SETS[project](p)
    np.testing.assert_allclose(project(p), p, atol=1e-14)
    # In a convex set, p is nearest exactly if no other point of it lies towards x.
    assert (x - p) @ (project(other) - p) <= 1e-11


@pytest.mark.parametrize(
    "x", [np.float16([300, 400]), np.float32([3e19, 4e19]), np.array([3e300, 4e300])]
)
def test_norms_never_overflow(x, device):
    clipped = device.run(
        lambda x: optim.clip_by_global_norm(1).update({"a": x[:1], "b": x[1:]}, ())[0], x
    )
    for found in (device.run(optim.projection_l2_ball, x), np.concatenate(list(clipped.values()))):
        np.testing.assert_allclose(
            found, np.array([0.6, 0.8], x.dtype), np.finfo(x.dtype).eps * 2, strict=True
        )


def test_hard_cases():
    assert optim.clip_by_global_norm(0).update(np.zeros(2), ())[0].tolist() == [0, 0]
    assert optim.projection_l2_ball(np.array([3e-200, 4e-200]), 1e-200) == pytest.approx(
        [6e-201, 8e-201], rel=1e-15, abs=0
    )
    assert optim.projection_simplex(np.full(4, 1e30, "float32")).tolist() == [0.25] * 4
    assert optim.projection_l2_ball([np.zeros(0), 2.0])[1] == 1


@pytest.mark.parametrize("project", [optim.projection_l2_ball, optim.projection_simplex])
@pytest.mark.parametrize("axis", [0, -1])
def test_an_axis_projects_each_slice(project, axis, rng):
    x = rng.normal(size=(3, 4))
    np.testing.assert_allclose(project(x, axis=axis), np.apply_along_axis(project, axis, x))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: optim.projection_box({"w": np.ones(2)}, 1, {"w": 0}),
            r"tree\['w'\].*lower must be at most",
        ),
        (
            lambda: optim.projection_box({"w": np.ones(2)}, np.zeros((3, 2)), 1),
            r"tree\['w'\] has shape",
        ),
        (lambda: optim.projection_simplex([np.ones(2, int)]), r"tree\[0\] holds int"),
        (lambda: optim.projection_l2_ball(1.0, -1), "scale"),
        (lambda: optim.clip(-1), "max_delta"),
        (lambda: optim.clip_by_global_norm(-1), "max_norm"),
        (lambda: optim.sgd(-0.1), "learning_rate"),
        (lambda: optim.adam(0.1, b2=1), "b2"),
        (lambda: optim.adam(0.1).init({"k": 1}), r"params\['k'\] holds int"),
        (lambda: optim.keep_params_in(abs).update(1.0, ()), "needs the parameters"),
        (lambda: optim.linear_schedule(1, 0, 0), "transition_steps"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("wrap", [lambda f: f, wb.function], ids=["eager", "traced"])
@pytest.mark.parametrize(
    "project",
    [
        partial(optim.projection_l2_ball, scale=0.0, axis=1),
        partial(optim.projection_simplex, scale=0.0, axis=1),
        partial(optim.projection_box, lower=0, upper=0),
        lambda x: optim.clip_by_global_norm(0.0).update(x[0], ())[0],
    ],
    ids=["ball", "simplex", "box", "clipping"],
)
def test_a_projection_onto_one_point_has_no_slope(project, wrap):
    x = np.array([[0.0, 0.0], [3.0, 4.0], [2.0, 2.0]])
    np.testing.assert_array_equal(project(x), 0)
    np.testing.assert_array_equal(wrap(wb.grad(lambda x: np.sum(project(x) * [1, 5])))(x), 0)


def test_only_the_pinned_entries_of_a_box_lose_their_slope():
    slope = wb.grad(lambda x: optim.projection_box(x, 0, np.array([0, 1])).sum())(np.zeros(2))
    assert slope.tolist() == [0, 1]
    assert wb.grad(lambda x: optim.projection_l2_ball(x).sum())(np.zeros(2)).tolist() == [1, 1]
