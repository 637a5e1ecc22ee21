"""Where descent with momentum converges, measured. Theory says below a rate of 2(1 + m)/β."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from workbench.arrays.arguments import check_count
from workbench.optim.adaptive import sgd
from workbench.studies.paths import as_point, descend
from workbench.studies.surfaces import curvature
from workbench.tracing.derivatives import Function

NUDGE = 1e-3  # Runs start this near the minimum, where any smooth loss is a bowl.


def stability_map(
    f: Function, minimum: Sequence[float], *, rates: int = 80, momenta: int = 20, steps: int = 300
) -> xr.Dataset:
    """Run heavy-ball descent from beside ``minimum``, over rates up to 4/β and momenta up to 1.

    ``contraction`` (momentum, rate) is what each step multiplied the distance by, and ``diverged``
    says that it grew. ``limit`` is theory's rate for each momentum. Write ``f`` as for ``runs=``.

    >>> measured = stability_map(lambda w: w[0] ** 2, [0.0], rates=4, momenta=1)
    >>> measured.rate.values, measured.diverged.values
    (array([0.25, 0.75, 1.25, 1.75]), array([[False, False,  True,  True]]))
    """
    centre = as_point(minimum, "minimum")
    beta, _ = curvature(f, centre)
    if beta <= 0:
        raise ValueError("The loss does not curve upward at this minimum, so no rate is too large.")
    rate = (np.arange(check_count("rates", rates)) + 0.5) / rates * 4 / beta
    momentum = np.arange(check_count("momenta", momenta)) / momenta
    offset = NUDGE * np.random.default_rng(0).uniform(0.5, 1, centre.shape)
    grid = np.meshgrid(rate, momentum)
    runs = descend(
        f,
        centre + offset,
        sgd(grid[0].ravel(), grid[1].ravel()),
        check_count("steps", steps),
        runs=grid[0].size,
    )

    with np.errstate(all="ignore"):
        growth = np.linalg.norm(runs.params.values - centre, axis=-1) / np.linalg.norm(offset)
    growth = np.nan_to_num(growth, nan=np.inf)
    # A swinging run passes through the minimum, so judge it by the farthest that it goes from then on.
    envelope = np.maximum.accumulate(growth[:, ::-1], axis=1)[:, ::-1][:, : max(2, 9 * steps // 10)]
    last = np.maximum((envelope > 1e-4).sum(axis=1) - 1, 1)  # Closer in, rounding takes over.
    run, middle = np.arange(len(last)), last // 2  # The first steps are not yet typical.
    with np.errstate(all="ignore"):
        contraction = (envelope[run, last] / envelope[run, middle]) ** (1 / (last - middle))
    # On a bounded loss, a run that has left may wander back, or settle somewhere else.
    diverged = (envelope[:, 0] > 100) | (envelope[:, -1] >= np.maximum(envelope[:, 0] / 2, 1))
    dims, shape = ("momentum", "rate"), grid[0].shape
    variables = {
        "contraction": (dims, contraction.reshape(shape)),
        "diverged": (dims, diverged.reshape(shape)),
        "limit": ("momentum", 2 * (1 + momentum) / beta),
    }
    return xr.Dataset(variables, {"rate": rate, "momentum": momentum}, {"beta": beta})
