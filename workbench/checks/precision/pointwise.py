"""The digits of a function of one number at many numbers, from one run under vmap."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.checks.precision.digits import floor_of, possible_in, relative
from workbench.checks.precision.exact import MOST_WORK, exactly
from workbench.checks.precision.report import PrecisionReport
from workbench.checks.precision.wider import Reference
from workbench.tracing.transforms.batching import vmap
from workbench.tracing.transforms.witness import Operation, on_host, witness


@np.errstate(all="ignore")
def digits_at(f: Callable[[Any], Any], points: np.ndarray, gradient: bool) -> np.ndarray | None:
    """None if each point needs a run of its own: the function branches, or gives an array.

    An answer that is too small for its dtype to hold has NaN.
    """
    try:
        run = witness(vmap(f), [points], [0], [0] if gradient else [])
    except Exception:  # If the function is at fault, it raises again for one point.
        return None
    results = [*run.values, *run.gradients]
    if any(x.shape != points.shape for x in results):
        return None
    if (exact := exactly(run.steps, results, 5 * MOST_WORK)) is None:
        return None
    errors = [
        np.where(np.isfinite(on_host(x)), relative(*exact.at(x, slice(None)), floor_of(x.dtype)), 1)
        for x in results
    ]
    possible = min(possible_in(x.dtype) for x in (*run.inputs, *run.values))
    digits = np.minimum(0 - np.log10(np.max(errors, axis=0)), possible)
    return np.where(np.all([_is_too_small(x, exact) for x in run.values], axis=0), np.nan, digits)


def digits_in(report: PrecisionReport) -> float:
    """The same from one point's report."""
    if found := report._evidence:
        reference = found.judgment.reference
        if all(_is_too_small(x, reference).all() for x in found.run.values):
            return np.nan
    return report.digits


def _is_too_small(step: Operation, reference: Reference) -> np.ndarray:
    exact, _ = reference.at(step, slice(None))
    return (
        (exact != 0) & (np.abs(exact) < floor_of(step.dtype)) & np.isfinite(on_host(step)).ravel()
    )
