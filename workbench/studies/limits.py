"""Where descent with momentum converges, measured. Theory says below a rate of 2(1 + m)/β."""

import numpy as np
import xarray as xr

from workbench.arrays.arguments import check_count
from workbench.arrays.trees import Tree
from workbench.studies.batches import Pointwise
from workbench.studies.minima import Bowl, bowl_near
from workbench.studies.vectors import flatten, in_float64, unflatten
from workbench.tracing.transforms.derivatives import Function

ARRIVED = 1e-8  # Of the first distance to the minimum.


@np.errstate(all="ignore")
def stability_map(
    f: Function, minimum: Tree, *, rates: int = 80, momenta: int = 20, steps: int = 300
) -> xr.Dataset:
    """Run heavy-ball descent from beside a minimum, over rates up to 4/β and momenta up to 1.

    ``minimum`` may be rough: the runs start beside the one that descent finds from it, which is in
    the attribute ``minimum``. ``contraction`` (momentum, rate) is what each step multiplied the
    distance by, and ``diverged`` says that it grew. ``limit`` is theory's rate for each momentum.

    >>> measured = stability_map(lambda w: w[0] ** 2, [0.0], rates=4, momenta=1)
    >>> measured.rate.values, measured.diverged.values
    (array([0.25, 0.75, 1.25, 1.75]), array([[False, False,  True,  True]]))
    """
    rates, momenta = check_count("rates", rates), check_count("momenta", momenta)
    steps, guess = check_count("steps", steps), in_float64(minimum, "minimum")
    if (bowl := bowl_near(f, guess)) is None:
        raise ValueError(
            "The loss does not curve upward like a bowl near this minimum, so it has no β to judge "
            "a rate by. It is flat there, has a kink, or falls further. Try rates with descend."
        )
    rate, momentum = (np.arange(rates) + 0.5) / rates * 4 / bowl.beta, np.arange(momenta) / momenta
    each_rate, each_momentum = (grid.ravel() for grid in np.meshgrid(rate, momentum))
    distances = _distances(f, guess, bowl, each_rate, each_momentum, steps)

    # A swinging run passes through the minimum, so judge it by the farthest that it goes from then on.
    ahead = np.fmax.accumulate(distances[:, ::-1], axis=1)[:, ::-1][:, : max(2, 9 * steps // 10)]
    # On a bounded loss, a run that has left may wander back, or settle somewhere else.
    diverged = np.isnan(distances[:, -1]) | (ahead[:, -1] >= np.maximum(ahead[:, 0] / 2, 1))
    envelope = np.where(
        diverged[:, None], np.maximum.accumulate(distances, axis=1)[:, : ahead.shape[1]], ahead
    )
    dims, shape = ("momentum", "rate"), (momenta, rates)
    variables = {
        "contraction": (dims, _factor(envelope).reshape(shape)),
        "diverged": (dims, diverged.reshape(shape)),
        "limit": ("momentum", 2 * (1 + momentum) / bowl.beta),
    }
    found = {"beta": bowl.beta, "minimum": bowl.centre}
    return xr.Dataset(variables, {"rate": rate, "momentum": momentum}, found)


def _factor(distances: np.ndarray) -> np.ndarray:
    """What each step multiplies the distance by: the slope of a line fitted to its logarithm."""
    # Rounding may halt a run before it has arrived, and its first steps are not yet typical.
    floor = np.clip(10 * np.nan_to_num(distances[:, -1:]), ARRIVED, 1e-4)
    last = np.maximum((distances > floor).sum(axis=1, keepdims=True) - 1, 1)
    first, step = last // 4, np.arange(distances.shape[1])
    typical = (first <= step) & (step <= last)
    offsets = np.where(typical, step - (first + last) / 2, 0)
    logs = np.log(np.where(typical, distances, 1))
    return np.exp((offsets * logs).sum(axis=1) / (offsets**2).sum(axis=1))


def _distances(
    f: Function, like: Tree, bowl: Bowl, rate: np.ndarray, momentum: np.ndarray, steps: int
) -> np.ndarray:
    """(run, step), as multiples of the first. A run stops once it has arrived (0) or left (NaN)."""
    direction = np.random.default_rng(0).uniform(0.5, 1, (bowl.centre.size, 1))
    nudge, centre, differentiate = bowl.radius / 100, bowl.centre[:, None], Pointwise(f)
    points = np.tile(centre + nudge * direction / np.linalg.norm(direction), len(rate))
    velocity, runs = np.zeros_like(points), np.arange(len(rate))
    distances = np.zeros((len(rate), steps + 1))
    distances[:, 0] = 1
    for step in range(1, steps + 1):
        gradients = flatten(differentiate(unflatten(points, like))[1]).reshape(points.shape)
        velocity = gradients + momentum[runs] * velocity
        points = points - rate[runs] * velocity
        distances[runs, step] = np.linalg.norm(points - centre, axis=0) / nudge
        # Just below the limit, a run swings out to about 2/(1 − m) before it comes back.
        left = ~(distances[runs, step] < 100 / (1 - momentum[runs]))
        distances[runs[left], step + 1 :] = np.nan
        going = ~left & (distances[runs, step - 1 : step + 1].max(axis=1) > ARRIVED / 10)
        runs, points, velocity = runs[going], points[:, going], velocity[:, going]
        if not runs.size:
            break
    return distances
