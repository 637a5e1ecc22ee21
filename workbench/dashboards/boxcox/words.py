"""What the page says of a result, and the Python that gives the same numbers."""

import numpy as np

from workbench.arrays.dtypes import resolution
from workbench.dashboards.boxcox.column import (
    LAMBDAS,
    Column,
    Shape,
    built_in,
    shift_advice,
)
from workbench.dashboards.parts import precision, text
from workbench.dashboards.parts.fields import split_names
from workbench.dashboards.parts.settings import Values
from workbench.dashboards.parts.uploads import loading
from workbench.ops.boxcox import FLOOR


def notice(v: Values, column: Column, after: Shape) -> str:
    """It names every setting that changes the numbers, since one may be left from other data."""
    fit = column.fit
    low, high = fit.interval
    where = (
        "inside it" if low <= v.lambda1 <= high else "too high" if v.lambda1 > high else "too low"
    )
    subject = f"“{v.column}” + {v.lambda2:,.15g}" if v.lambda2 else f"“{v.column}”"
    given = [
        f"“{name}” (as categories)" if name in column.factors else f"“{name}”"
        for name in split_names(v.design)
    ]
    if given:
        subject += f", given {text.listed(given)},"
    # Enough to show the interval.
    digits = int(np.clip(np.ceil(0.5 - np.log10(high - low)), 2, 6))
    best, left, right, yours = (_signed(x, digits) for x in (fit.lambda1, low, high, v.lambda1))
    sentences = [
        f"The likelihood for {subject} peaks at λ₁ = {best}, with a 95% interval from {left} to "
        f"{right}. Your λ₁ = {yours} is {where}, and takes the skewness from "
        f"{_signed(column.shape.skewness, 2)} to {_signed(after.skewness, 2)}."
    ]
    if not LAMBDAS[0] <= fit.lambda1 <= LAMBDAS[-1]:
        sentences.append("The peak is past the slider's end.")
    if v.dtype != "float64":
        kept = int(-np.log10(resolution(np.dtype(v.dtype)) / 2))
        sentences.append(f"The transform is in {v.dtype}, which holds about {kept} digits.")
    if count := column.clamped:
        values = "1 value" if count == 1 else f"{count:,} values"
        sentences.append(
            f"The {'shifted column' if v.lambda2 else 'column'} has {values} below {FLOOR:g}: "
            "clamped in the plots, left out of the fit and blank in the download. "
            + shift_advice(column.x.min())
        )
    if missing := fit.dropped - column.clamped:
        sentences.append(f"Rows left out of the fit for a missing or infinite value: {missing:,}.")
    return " ".join(sentences)


def footnote(v: Values) -> str:
    sentences = []
    if v.design:
        sentences.append("With a design, λ₁ is fitted to the residuals. The plots show the column.")
    if isinstance(v.data, str):
        sentences.append(f"Data: {built_in(v.data).credit}")
    return " ".join(sentences)


def heading(v: Values) -> str:
    """The name of the download's new column, which says all that went into it."""
    shift = f" after adding {v.lambda2:.15g}" if v.lambda2 else ""
    dtype = "" if v.dtype == "float64" else f" in {v.dtype}"
    return f"{v.column} (Box-Cox {v.lambda1:.15g}{shift}{dtype})"


def code(v: Values, column: Column) -> str:
    load = (
        f"data = wb.data.load({v.data!r}).frame"
        if isinstance(v.data, str)
        else loading(v.data, "data")
    )
    design = f"table[{split_names(v.design)}]" if v.design else "None"
    if column.factors:
        design += f".astype({dict.fromkeys(column.factors, 'category')})"
    return f"""{precision.imports(v)}

{load}
table = data.rename(columns=str)
x = table[{v.column!r}].to_numpy(float, na_value=np.nan)
kept = np.where(np.isfinite(x) & (x + {v.lambda2} >= {FLOOR}), x, np.nan)
fit = wb.fit_box_cox(kept, {design}, lambda2={v.lambda2})
likelihood = fit.log_likelihood(np.linspace(-3, 3, 121))

def transform(x, lambda1):
    return wb.box_cox(x, lambda1, {v.lambda2}, backend={precision.backend_of(v)!r})

y = transform({precision.placing("x[np.isfinite(x)]", v)}, {float(v.lambda1)})
new_column = transform({precision.placing("kept", v)}, {float(v.lambda1)})  # NaN where it is blank.
typical = np.nanquantile(kept, [0.1, 0.5, 0.9])
check = wb.check_gradient(transform, {precision.placing("typical", v)}, {float(v.lambda1)})
print(fit.lambda1, fit.interval, check)"""


def _signed(x: float, digits: int) -> str:
    return f"{x:z.{digits}f}".replace("-", "−")
