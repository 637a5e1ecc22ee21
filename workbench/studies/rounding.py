"""How many digits a formula loses: the textbook's beside ours, against 400-digit arithmetic."""

from collections.abc import Callable, Mapping
from decimal import Decimal, localcontext
from functools import lru_cache

import numpy as np
import xarray as xr

from workbench.arrays.dtypes import accumulator
from workbench.ops.boxcox import FLOOR, box_cox
from workbench.ops.cross_entropy.op import sparse_softmax_cross_entropy


@lru_cache(maxsize=4)
@np.errstate(all="ignore")
def cross_entropy_errors(dtype: str) -> xr.Dataset:
    """The relative error of the loss when the right class leads the other by ``lead``."""
    reach = -np.log(float(np.finfo("float32" if dtype == "bfloat16" else dtype).tiny))
    lead = np.geomspace(0.5, 0.99 * reach, 70).astype(dtype)
    z = np.stack([lead, np.zeros_like(lead)], axis=1)
    formulas = {
        "textbook": -np.log(np.exp(lead) / np.exp(z).sum(axis=1)),
        "workbench": sparse_softmax_cross_entropy(z, 0),
    }
    return _errors("lead", lead, formulas, lambda x: (1 + (-x).exp()).ln(), digits=400)


@lru_cache(maxsize=128)
@np.errstate(all="ignore")
def box_cox_errors(x: float, dtype: str, lambda2: float = 0.0) -> xr.Dataset:
    """The relative error of the transform of ``x``, as ``lambda1`` nears 0."""
    data = np.asarray(x, dtype)
    shift = np.asarray(lambda2, accumulator(data.dtype))
    lambda1 = np.geomspace(1e-7 if dtype == "float16" else 1e-18, 1, 70).astype(dtype)
    u = (data + shift).astype(dtype)
    formulas = {
        "textbook": (u**lambda1 - np.ones_like(u)) / lambda1,
        "workbench": box_cox(data, lambda1, shift),
    }

    def exact(at: Decimal) -> Decimal:
        return (max(Decimal(float(data)) + Decimal(float(shift)), Decimal(FLOOR)) ** at - 1) / at

    return _errors("lambda1", lambda1, formulas, exact, digits=60)


def _errors(
    name: str,
    points: np.ndarray,
    formulas: Mapping[str, np.ndarray],
    exact: Callable[[Decimal], Decimal],
    digits: int,
) -> xr.Dataset:
    """An error above 1, or a result that is not finite, counts as 1: no digit is right."""
    with localcontext(prec=digits):
        truths = [exact(Decimal(float(point))) for point in points]
        errors = {
            formula: [
                float(abs(Decimal(value) - truth) / (abs(truth) or 1))
                for value, truth in zip(values.astype(float), truths, strict=True)
            ]
            for formula, values in formulas.items()
        }
    variables = {formula: (name, np.fmin(values, 1)) for formula, values in errors.items()}
    return xr.Dataset(variables, {name: points.astype(float)})
