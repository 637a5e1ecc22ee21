"""Which learning rates work? Try them: climb a ladder until runs fail, and then close in on each bound."""

import math
import uuid
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
import xarray as xr

from workbench.arrays.arguments import check_count
from workbench.optim.transformations import GradientTransformation, check_transformation
from workbench.studies.training.model import Model, View, check_model
from workbench.studies.training.outcomes import Outcome, Trial
from workbench.studies.training.sharpness import largest_eigenvalue
from workbench.studies.training.trainer import seed_of

# Rates are 10^(k / PER_DECADE) for whole k, so neighbours differ by 1.8%. The ladder's differ by √10.
PER_DECADE, RUNG, FURTHEST = 128, 64, 30 * 128
REAL = 0.1  # Real progress is this share of the best run's.


@dataclass(frozen=True, repr=False, eq=False)
class Bounds:
    """What `rate_bounds` returns. A bound that no run showed is NaN, or infinite if none diverged."""

    lowest: float
    best: float
    highest: float
    theory: float
    runs: xr.Dataset

    def __repr__(self) -> str:
        steps = self.runs.sizes["step"] - 1
        found = (
            f"In {steps} steps, rates from {self.lowest:.3g} make progress, and {self.best:.3g} does best."
            if np.isfinite(self.best)
            else f"In {steps} steps, no rate lowered the loss."
        )
        limit = f" Above {self.highest:.3g}, runs fail." if np.isfinite(self.highest) else ""
        theory = (
            f" At the start 2/β is {self.theory:.3g}, which is the limit only for plain descent on a "
            "quadratic."
            if np.isfinite(self.theory)
            else ""
        )
        return found + limit + theory


def rate_bounds(
    model: Model,
    optimizer: Callable[[float], GradientTransformation],
    *,
    steps: int = 100,
    rng: int | np.random.Generator | None = 0,
    executor: Executor | None = None,
) -> Bounds:
    """The ``lowest`` rate that makes real progress in ``steps``, the ``best``, and the ``highest``.

    ``optimizer`` turns a rate into a transformation. About 25 runs are made on the same batches, and
    ``runs`` has their ``loss`` by rate and step, ``final_loss`` and ``diverged``. Real progress is a
    tenth of the best run's. Above ``highest`` a run diverges, or learns nothing. ``theory`` is 2/β at
    the start, which holds only for plain descent on a quadratic. Ctrl-C gives the bounds so far.

    >>> from workbench.optim import sgd
    >>> bounds = rate_bounds(Model(lambda w: 2 * w[0] ** 2, [1.0]), sgd)
    >>> round(bounds.highest, 2), round(bounds.theory, 2)
    (0.5, 0.5)
    """
    check_model(model)
    model, steps, seed = model._anew(), check_count("steps", steps), seed_of(rng)
    if hasattr(optimizer, "update") or hasattr(optimizer, "zero_grad") or not callable(optimizer):
        raise ValueError(
            "optimizer must be a function of the rate: wb.optim.sgd without brackets, or "
            "lambda rate: wb.optim.sgd(rate, momentum=0.9). For torch.optim.Adam, use wb.optim.adam."
        )
    check_transformation(optimizer(0.01), "What optimizer returns")
    if isinstance(executor, type):
        raise ValueError(f"executor is a class. Pass an instance, as in {executor.__name__}().")
    if not np.isfinite(model._first_loss):
        raise ValueError(
            f"The loss is {model._first_loss} at the start, so no rate can help. The findings of "
            "wb.train say why."
        )
    start, tried = model._loss.start, dict[int, Trial]()
    beta = largest_eigenvalue(View(model).hessian_times(start), start)
    theory = 2 / beta if beta > 0 else np.nan
    try:
        while wanted := sorted(set(_wanted(tried, theory)) - set(tried)):
            tasks = ((model, optimizer, _rate(k), steps, seed, uuid.uuid4().hex) for k in wanted)
            results = (executor.map if executor else map)(_trial, *zip(*tasks, strict=True))
            for k, trial in zip(wanted, results, strict=True):
                tried[k] = trial
    except KeyboardInterrupt:
        if not tried:
            raise
        warnings.warn(
            f"Interrupted after {len(tried)} runs, so the bounds are rough.", stacklevel=2
        )
    lowest, best, highest = _bounds(tried)
    is_open = highest == max(tried)
    rates = [np.nan if k is None else _rate(k) for k in (lowest, best, highest)]
    return Bounds(rates[0], rates[1], np.inf if is_open else rates[2], theory, _runs(tried, steps))


def _rate(k: int) -> float:
    return float(f"{10 ** (k / PER_DECADE):.4g}")


def _trial(model: Model, optimizer: Callable, rate: float, steps: int, seed: int, _: str) -> Trial:
    """The last argument keeps Dask from taking two calls for one."""
    return Outcome.of(model, optimizer(rate), steps, seed).summary()


def _bounds(tried: dict[int, Trial]) -> tuple[int | None, int | None, int | None]:
    stable = [k for k in sorted(tried) if not tried[k].diverged]
    best = min(stable, key=lambda k: tried[k].last, default=None)
    if best is None or tried[best].fall <= 1e-12 * abs(tried[best].last):
        return None, None, max(stable, default=None)
    good = [k for k in stable if tried[k].fall >= REAL * tried[best].fall]
    # Far past the edge, a run may land well by luck. It counts only if the gap is within 4 times.
    highest = best
    for k in (k for k in good if k > best):
        if not any(highest < j < k for j in tried) or _rate(k) <= 4.1 * _rate(highest):
            highest = k
    return good[0], best, highest


def _wanted(tried: dict[int, Trial], theory: float) -> Iterable[int]:
    """The rates to try next. None is new once every bound is known."""
    if not tried:
        guess = min(max(round(2 * math.log10(theory)), -56), 56) if theory > 0 else -2
        return [RUNG * k for k in (guess - 1, guess + 1, guess - 3, min(guess - 5, -6))]
    lowest, best, highest = _bounds(tried)
    bottom, top = min(tried), max(tried)
    ladder = [*range(bottom, min(top, (highest or 0) + 2 * RUNG), RUNG)]
    if (
        highest is None
        or bottom == lowest
        or tried[bottom].diverged
        or _is_restless(tried[bottom], best)
    ):
        ladder += [bottom - RUNG]
    if highest == top:
        ladder += [top + RUNG]
    if new := [k for k in ladder if abs(k) <= FURTHEST and k not in tried]:
        return new

    def halfway(k: int | None, side: int, within: int) -> list[int]:
        gap = min(
            (side * (j - k) for j in tried if k is not None and side * (j - k) > 0), default=0
        )
        return [k + side * (gap // 2)] if k is not None and gap > within else []

    closer = (
        halfway(lowest, -1, 8) + halfway(best, -1, 8) + halfway(best, 1, 8) + halfway(highest, 1, 1)
    )
    # Last, see that four times the highest does fail.
    return closer or ([] if highest in (None, top) else [highest + 77])


def _is_restless(trial: Trial, best: int | None) -> bool:
    """Whether nothing has worked yet, and even this rate still changes the loss."""
    return best is None and abs(trial.fall) > 1e-6 * abs(trial.last)


def _runs(tried: dict[int, Trial], steps: int) -> xr.Dataset:
    trials = [tried[k] for k in sorted(tried)]
    losses = [
        np.pad(x.losses, (0, steps + 1 - len(x.losses)), constant_values=np.nan) for x in trials
    ]
    return xr.Dataset(
        {
            "loss": (("rate", "step"), losses),
            "final_loss": ("rate", [x.last for x in trials]),
            "diverged": ("rate", [x.diverged for x in trials]),
        },
        {"rate": [_rate(k) for k in sorted(tried)], "step": np.arange(steps + 1)},
    )


def rate_map(
    model: Model, optimizer: Callable[[float], GradientTransformation], rates: Iterable[float]
) -> list[float]:
    """The loss after 100 steps at each rate, on the batches of `rate_bounds`. NaN if it diverged."""
    ends = (Outcome.of(model, optimizer(rate), 100, seed_of(0)) for rate in rates)
    return [np.nan if end.diverged else end.last for end in ends]
