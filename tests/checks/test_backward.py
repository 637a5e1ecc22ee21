"""A layer's hand-written backward pass, for an f that returns arrays."""

import numpy as np
import pytest

import workbench as wb
from tests.support.networks import framework


def affine(x, W, b):
    return x @ W + b


def affine_backward(dout, x, W, b):
    return dout @ W.T, x.T @ dout, dout.sum(axis=0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_right_layer_passes_and_each_slip_is_named(rng, dtype):
    args = [rng.normal(size=shape).astype(dtype) for shape in [(6, 3), (3, 3), 3]]
    assert wb.check_gradient(affine, *args, backward=affine_backward).verdict == "right"

    def averaged(dout, x, W, b):
        return dout @ W, x.T @ dout, dout.mean(axis=0)

    report = wb.check_gradient(affine, *args, backward=averaged)
    assert [leaf.verdict for leaf in report.leaves.values()] == ["wrong", "right", "wrong"]
    assert "factor of 6" in report.leaves["b"].diagnosis


@pytest.mark.parametrize("shape", [(), (4,)])
def test_a_backward_pass_that_ignores_dout_is_wrong(rng, shape):
    x = rng.normal(size=shape)
    assert wb.check_gradient(np.sin, x, backward=lambda dout, x: dout * np.cos(x))
    assert wb.check_gradient(np.sin, x, backward=lambda dout, x: np.cos(x)).verdict == "wrong"


def test_it_may_use_what_the_forward_pass_stored_and_write_to_dout(rng):
    class Relu:
        def forward(self, x):
            self.off = x < 0
            return np.where(self.off, 0, x)

        def backward(self, dout, x):
            dout[self.off] = 0
            return dout

    layer = Relu()
    assert (
        wb.check_gradient(layer.forward, rng.normal(size=9), backward=layer.backward).verdict
        == "right"
    )


def test_several_results_whole_numbers_and_tensors(rng):
    def pick(x, rows):
        return x[rows], x**2

    def backward(dout, x, rows):
        np.add.at(dx := 2 * x * dout[1], rows, dout[0])
        return dx

    assert wb.check_gradient(pick, rng.normal(size=4), np.array([0, 0, 2]), backward=backward)
    torch = framework("torch")
    assert wb.check_gradient(torch.sin, torch.arange(3.0), backward=lambda dout, x: dout * x.cos())


def test_it_is_one_or_the_other():
    with pytest.raises(ValueError, match="not both"):
        wb.check_gradient(np.sin, 1.0, gradient=np.cos, backward=np.cos)
    with pytest.raises(ValueError, match="pass backward="):
        wb.check_gradient(np.sin, np.ones(2), gradient=np.cos)
