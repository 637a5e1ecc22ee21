"""Thirty programs in plain NumPy, which a language model wrote with no sight of the tracer."""

import runpy
from pathlib import Path

import numpy as np
import optree
import pytest

import workbench as wb
from tests.support.cases import further

PROGRAMS = sorted((Path(__file__).parent.parent / "programs").glob("*/*.py"))


@pytest.mark.parametrize(
    "path", [*PROGRAMS[::3], *further(*PROGRAMS[1::3], *PROGRAMS[2::3])], ids=lambda path: path.stem
)
def test_it_differentiates_unchanged(path, rng):
    program = runpy.run_path(str(path))
    loss, params = program["loss"], program["params"]
    if path.stem == "magnetotelluric":
        with pytest.raises(TypeError, match="complex"):
            wb.grad(loss)(params)
        return
    value, gradient = wb.value_and_grad(loss)(params)
    assert value == pytest.approx(loss(params), rel=1e-12)
    assert wb.check_gradient(loss, params, gradient=gradient, rng=rng)
    direction = optree.tree_map(lambda x: rng.normal(size=np.shape(x)), params)
    along = sum(optree.tree_leaves(optree.tree_map(np.vdot, gradient, direction)))
    assert wb.jvp(loss, (params,), (direction,))[1] == pytest.approx(along, rel=1e-9)
