"""Whole trajectories beside real optax, eagerly, on each device and inside a trace."""

import importlib
from functools import partial

import numpy as np
import optree
import pytest

import workbench as wb
from tests.support.cases import further
from tests.support.tools import missing


def finally_projected(o, name, *args):
    projection = partial(getattr(getattr(o, "projections", o), name), **dict(*args))
    if o is wb.optim:
        return o.chain(o.sgd(0.3), o.keep_params_in(projection))

    def land(updates, params):
        return o.tree.sub(projection(o.apply_updates(params, updates)), params)

    return o.chain(o.sgd(0.3), o.stateless(land))


OPTIMIZERS = {
    "sgd": lambda o: o.sgd(0.1),
    "momentum": lambda o: o.sgd(0.1, 0.9),
    "nesterov": lambda o: o.sgd(o.constant_schedule(0.1), 0.9, nesterov=True),
    "adam": lambda o: o.adam(o.linear_schedule(0.2, 0.01, 9), 0.8, 0.9, 1e-3),
    "rmsprop": lambda o: o.rmsprop(o.cosine_decay_schedule(0.2, 9, 0.1), 0.8, 1e-3),
    "adamw": lambda o: o.adamw(
        o.warmup_cosine_decay_schedule(0.01, 0.2, 3, 11, 0.02), 0.8, weight_decay=0.3
    ),
    "adagrad": lambda o: o.adagrad(o.warmup_cosine_decay_schedule(0.0, 0.3, 0, 9), 0.2, 1e-3),
    "clipped": lambda o: o.chain(
        o.clip(0.7), o.clip_by_global_norm(1.5), o.sgd(o.exponential_decay(0.3, 4, 0.5))
    ),
    "decayed": lambda o: o.chain(
        o.add_decayed_weights(0.2), o.adam(o.exponential_decay(0.3, 4, 0.5, staircase=True))
    ),
    "non-negative": lambda o: o.chain(o.sgd(0.3, 0.5), o.keep_params_nonnegative()),
    "NaN zeroed": lambda o: o.chain(o.zero_nans(), o.adam(0.1)),
    "NaN skipped": lambda o: o.apply_if_finite(o.adam(0.1), 2),
    "NaN let through": lambda o: o.apply_if_finite(o.sgd(0.1, 0.5), 1),
    "box": lambda o: finally_projected(
        o, "projection_box", {"lower": {"w": -0.2, "b": 0.0}, "upper": {"w": 0.4, "b": 1.0}}
    ),
    "ball": lambda o: finally_projected(o, "projection_l2_ball", {"scale": 0.7}),
    "simplex": lambda o: finally_projected(o, "projection_simplex", {"scale": 2.0}),
}


def trajectory(params, pushes, *, library, name, wrap=lambda f: f):
    optimizer = OPTIMIZERS[name](library)

    def step(params, state, push):
        gradients = {key: x * x * x + push for key, x in params.items()}
        updates, state = optimizer.update(gradients, state, params)
        return library.apply_updates(params, updates), state

    state, step, visited = optimizer.init(params), wrap(step), []
    for push in pushes:
        params, state = step(params, state, push)
        visited.append(params)
    return visited


@pytest.fixture
def args(name, rng):
    pushes = rng.normal(size=15)
    pushes[[4, 9, 10]] *= np.nan if "NaN" in name else 1
    return {"w": rng.uniform(-1, 1, (2, 3)), "b": rng.uniform(-1, 1, 3)}, list(pushes)


def agree(found, expected, tolerance):
    for ours, theirs in zip(*map(optree.tree_leaves, (found, expected)), strict=True):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance)


@pytest.mark.parametrize("name", ["adam", *further(*(n for n in OPTIMIZERS if n != "adam"))])
def test_trajectories_are_optaxs(name, args):
    try:
        optax, jax = map(importlib.import_module, ("optax", "jax"))
    except ModuleNotFoundError:
        missing("Needs optax.")
    with jax.enable_x64(True):
        theirs = trajectory(*args, library=optax, name=name)
    # Its schedules are float32.
    agree(trajectory(*args, library=wb.optim, name=name), theirs, 1e-6)


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize(
    ("traced", "dtype", "tolerance"),
    [
        (True, "float64", 1e-13),
        (False, "float16", 0.03),
        *further((False, "float64", 1e-13), (True, "float16", 0.03)),
    ],
)
def test_every_device_and_trace_agrees_and_keeps_the_dtype(
    name, args, device, traced, dtype, tolerance
):
    wrap = wb.function if traced else lambda f: f
    run = partial(trajectory, library=wb.optim, name=name)
    found = device.run(run, *optree.tree_map(lambda x: x.astype(dtype), args), wrap=wrap)
    assert {x.dtype.name for x in optree.tree_leaves(found)} == {dtype}
    agree(found, run(*args), tolerance)
