"""/box-cox: sweep λ over a skewed column, and watch the distribution and the likelihood answer."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import panel as pn
import param
import xarray as xr
from bokeh.models import BoxAnnotation
from scipy import stats

import workbench as wb
from workbench.dashboards.parts import charts, precision
from workbench.dashboards.parts.dashboard import Dashboard, Preset, Result, Values
from workbench.dashboards.parts.settings import Choice, Slider, decades, evenly
from workbench.ops.boxcox.reference import FLOOR
from workbench.ops.registry import OPS
from workbench.plots.palette import BLUE, GREEN, GREY, ORANGE
from workbench.studies.likelihood import BoxCoxFit
from workbench.studies.rounding import box_cox_errors

LAMBDAS = evenly(-3, 3, 0.05)
FIRST_COLUMN = {"cancer": "area error", "engel": "income", "health": "visits", "wine": "malic_acid"}


@dataclass(frozen=True, kw_only=True)
class BoxCoxResult(Result):
    values: Values
    before: np.ndarray
    after: np.ndarray
    fit: BoxCoxFit
    likelihood: np.ndarray  # At each of LAMBDAS.
    tangent: tuple[float, float]  # The likelihood and its slope at the chosen λ₁.
    curves: dict[str, np.ndarray]
    errors: xr.Dataset


def _numeric_columns(data: str | pd.DataFrame) -> dict[str, Any]:
    """The table's columns of numbers, by the text of their names."""
    frame = wb.data.load(data).frame if isinstance(data, str) else data
    columns = {str(name): column for name, column in frame.select_dtypes("number").items()}
    if not columns:
        raise ValueError("data has no column of numbers. Convert one with pd.to_numeric.")
    return columns


class BoxCox(Dashboard):
    """The Box-Cox transform of a ``column`` of ``data``: a built-in name, or your own DataFrame.

    The other settings are lambda1, lambda2, dtype and backend.
    """

    _route, _title = "box-cox", "Box-Cox"
    _summary = (
        "Sweep λ until a skewed column turns symmetric. Follow the likelihood to its peak, with "
        "derivatives that stay exact through λ = 0."
    )
    _formula = OPS["box_cox"].formula

    _presets: ClassVar = {
        "The best power": Preset(
            "At the likelihood's peak the long tail is gone, and the Q-Q plot is nearly straight.",
            lambda1=-0.45,
        ),
        "Zeros need a shift": Preset(
            "Many people saw no doctor. log 0 does not exist, so their zeros are clamped and pile "
            "up far to the left. Raise λ₂ to 1.",
            data="health",
            column="visits",
        ),
        "Too few digits": Preset(
            "A strong negative power squeezes all the values towards −1/λ₁, where bfloat16 has "
            "only a few numbers to hold them.",
            lambda1=-1.5,
            dtype="bfloat16",
        ),
    }

    data = Choice(
        "Data",
        {
            "cancer": "breast cancer",
            "engel": "Engel's budgets",
            "health": "RAND health",
            "wine": "wine",
        },
        own=pd.DataFrame,
    )
    column: Any = Choice("Column", {FIRST_COLUMN["cancer"]: FIRST_COLUMN["cancer"]})
    lambda1 = Slider(0.0, "Power λ₁", LAMBDAS)
    lambda2 = Slider(0.0, "Shift λ₂", (0.0, *decades(-2, 4)))
    dtype = precision.dtype_choice()
    backend = precision.backend_choice()

    @param.depends("data", watch=True, on_init=True)
    def _offer_columns(self) -> None:
        names = list(_numeric_columns(self.data))
        self.param["column"].options = {name: name for name in names}
        self.column = FIRST_COLUMN[self.data] if isinstance(self.data, str) else names[0]

    @classmethod
    def _compute(cls, values: Values) -> BoxCoxResult:
        v = values
        built_in = isinstance(v.data, str)
        x, fit, likelihood = (_cached_fit if built_in else _fit)(v.data, v.column, v.lambda2)

        def transform(x: np.ndarray, lambda1: Any) -> Any:
            return wb.box_cox(x, lambda1, v.lambda2, backend=precision.backend_of(v))

        placed = precision.place(x, v)
        after, ran = precision.timed(lambda: transform(placed, v.lambda1), v)
        if not np.abs(after).max() < 1e30:
            raise ValueError(
                f"At λ₁ = {v.lambda1:g} the values are too large to draw in {v.dtype}. Move it "
                "towards 0, or choose a wider dtype."
            )

        kept = x[x + v.lambda2 >= FLOOR]
        grid = np.geomspace(kept.min() + v.lambda2, kept.max() + v.lambda2, 150) - v.lambda2
        curve, pullback = wb.vjp(transform, precision.place(grid, v), np.full_like(grid, v.lambda1))
        curve, by_data, by_lambda = map(precision.fetch, (curve, *pullback(np.ones_like(curve))))
        typical = precision.place(np.quantile(kept, [0.1, 0.5, 0.9]), v)
        return BoxCoxResult(
            values=v,
            before=x,
            after=after,
            fit=fit,
            likelihood=likelihood,
            tangent=wb.value_and_grad(fit.log_likelihood)(float(v.lambda1)),
            curves={"x": grid, "value": curve, "by_data": by_data, "by_lambda": by_lambda},
            errors=box_cox_errors(float(np.median(kept) + v.lambda2), v.dtype),
            notice=_notice(v, x, after, fit),
            check=wb.check_gradient(transform, typical, float(v.lambda1)),
            checked="The gradient in x and λ₁",
            ran=ran,
            footnote=f"Data: {wb.data.load(v.data).credit}" if built_in else "",
            code=_code(v),
        )

    def _build(self) -> pn.viewable.Viewable:
        self._likelihood = charts.source("likelihood", "lambda1 value")
        self._tangent = charts.source("tangent", "lambda1 value")
        self._point = charts.source("point", "lambda1 value")
        self._curves = charts.source("curves", "x value by_data by_lambda")
        self._bars = {
            when: charts.source(when, "left right density") for when in ("before", "after")
        }
        self._bells = {when: charts.source(f"{when} normal", "x density") for when in self._bars}

        self._peak = peak = charts.chart(
            "Likelihood of each λ₁",
            "λ₁",
            "log-likelihood, from its peak",
            height=285,
            x_range=charts.fixed(LAMBDAS[0], LAMBDAS[-1]),
            y_range=charts.fixed(),
        )
        self._interval = BoxAnnotation(fill_color=GREEN, fill_alpha=0.3, line_color=GREEN)
        peak.add_layout(self._interval)
        peak.line("lambda1", "value", color=BLUE, width=3, source=self._likelihood)
        tangent = peak.line("lambda1", "value", color=ORANGE, width=2, source=self._tangent)
        peak.scatter(
            "lambda1", "value", size=12, color=ORANGE, line_color="white", source=self._point
        )
        swatch = peak.quad(
            left=[0], right=[0], top=[0], bottom=[0], line_width=0, color=GREEN, alpha=0.3
        )
        charts.add_legend(peak, {"95% interval": swatch, "your λ₁": tangent})

        self._histograms = {}
        for when, colour in (("before", GREY), ("after", BLUE)):
            self._histograms[when] = plot = charts.chart("", "", "density", height=285)
            plot.y_range.start = 0
            plot.xaxis.ticker.desired_num_ticks = 4
            bars = plot.quad(
                "left", "right", "density", 0, color=colour, alpha=0.7, source=self._bars[when]
            )
            bell = plot.line("x", "density", color=GREEN, width=2, source=self._bells[when])
            charts.add_legend(plot, {"data": bars, "best normal": bell})

        curves = []
        for column, title, label in (
            ("value", "The transform", "y"),
            ("by_data", "Derivative in x", "∂y/∂x"),
            ("by_lambda", "Derivative in λ₁", "∂y/∂λ₁"),
        ):
            curves.append(plot := charts.chart(title, "x", label, height=235))
            plot.xaxis.ticker.desired_num_ticks = 4
            plot.line("x", column, color=BLUE, width=3, source=self._curves)
        self._lost = precision.ErrorPlot("λ₁ near 0, at the median x", 235)
        self._quantiles = charts.source("quantiles", "normal before after")
        straightness = []
        for when, colour in (("before", GREY), ("after", BLUE)):
            plot = charts.chart(f"Q-Q plot {when}", "normal quantile", "standard score", height=235)
            plot.line("normal", "normal", color=GREEN, width=2, source=self._quantiles)
            plot.scatter("normal", when, color=colour, size=5, source=self._quantiles)
            straightness.append(plot)
        return charts.grid(
            peak, *self._histograms.values(), self._lost.plot, *straightness, *curves
        )

    def _draw(self, result: BoxCoxResult) -> None:
        at, fit = result.values.lambda1, result.fit
        best = float(fit.log_likelihood(fit.lambda1))
        drop, (value, slope) = result.likelihood - best, result.tangent
        reach = np.array([-0.6, 0.6])
        charts.fill(self._likelihood, lambda1=LAMBDAS, value=drop)
        charts.fill(self._tangent, lambda1=at + reach, value=value - best + slope * reach)
        charts.fill(self._point, lambda1=at, value=value - best)
        lowest = min(np.median(drop) * 1.5, (value - best) * 1.15, -3)
        charts.set_range(self._peak.y_range, lowest, -0.12 * lowest)
        left, right = np.clip(fit.interval, LAMBDAS[0] - 1, LAMBDAS[-1] + 1).tolist()
        self._interval.update(left=left, right=right)

        for when, data in (("before", result.before), ("after", result.after)):
            # A strong power squeezes the values into their last digits, which a plot would lose.
            origin = data.min() if np.ptp(data) < 1e-3 * np.abs(data).max() else 0
            data, plot = data - origin, self._histograms[when]
            name = "x" if when == "before" else "y"
            plot.xaxis.axis_label = f"{name} − {origin:.6g}" if origin else name
            density, edges = np.histogram(data, bins=30, density=True)
            charts.fill(self._bars[when], left=edges[:-1], right=edges[1:], density=density)
            x = np.linspace(edges[0], edges[-1], 120)
            charts.fill(
                self._bells[when], x=x, density=stats.norm.pdf(x, data.mean(), data.std() or 1)
            )
            plot.title.text = f"{when.capitalize()}: skewness {_skewness(data):.2f}"
        charts.fill(self._curves, **result.curves)
        self._lost.draw(result.errors, result.values.dtype)
        levels = stats.norm.cdf(normal := np.linspace(-1, 1, 60) * stats.norm.isf(1 / len(data)))
        before, after = (np.quantile(_standard(x), levels) for x in (result.before, result.after))
        charts.fill(self._quantiles, normal=normal, before=before, after=after)


def _fit(data: Any, column: str, lambda2: float) -> tuple[np.ndarray, BoxCoxFit, np.ndarray]:
    """The column's finite values, their fit without those that are clamped, and its likelihood."""
    x = _numeric_columns(data)[column].to_numpy(float, na_value=np.nan)
    x = x[np.isfinite(x)]
    kept = x + lambda2 >= FLOOR
    fit = wb.fit_box_cox(np.where(kept, x, np.nan) if kept.sum() > 2 else x, lambda2=lambda2)
    return x, fit, fit.log_likelihood(LAMBDAS)


_cached_fit = lru_cache(maxsize=64)(_fit)


def _standard(data: np.ndarray) -> np.ndarray:
    return (data - data.mean()) / (data.std() or 1)


def _skewness(data: np.ndarray) -> float:
    return float(np.mean(_standard(data) ** 3))


def _notice(v: Values, before: np.ndarray, after: np.ndarray, fit: BoxCoxFit) -> str:
    low, high = fit.interval
    where = (
        "inside it" if low <= v.lambda1 <= high else "too high" if v.lambda1 > high else "too low"
    )
    clamped = (
        f" There are {fit.dropped:,} values that are not positive, so they are clamped to {FLOOR:g} "
        "and left out of the fit. Raise λ₂ to keep them."
    )
    return (
        f"The likelihood for “{v.column}” peaks at λ₁ = {fit.lambda1:.2f}, with a 95% interval from "
        f"{low:.2f} to {high:.2f}. Your λ₁ = {v.lambda1:g} is {where}, and takes the skewness from "
        f"{_skewness(before):.2f} to {_skewness(after):.2f}.{clamped if fit.dropped else ''}"
    )


def _code(v: Values) -> str:
    load = (
        f"data = wb.data.load({v.data!r}).frame"
        if isinstance(v.data, str)
        else "# data is your table"
    )
    return f"""{precision.imports(v)}

{load}
x = data.rename(columns=str)[{v.column!r}].to_numpy(float, na_value=np.nan)
x = x[np.isfinite(x)]
kept = x[x + {v.lambda2} >= {FLOOR}]
fit = wb.fit_box_cox(kept, lambda2={v.lambda2})
likelihood = fit.log_likelihood(np.linspace(-3, 3, 121))

def transform(x, lambda1):
    return wb.box_cox(x, lambda1, {v.lambda2}, backend={precision.backend_of(v)!r})

y = transform({precision.placing("x", v)}, {float(v.lambda1)})
typical = np.quantile(kept, [0.1, 0.5, 0.9])
check = wb.check_gradient(transform, {precision.placing("typical", v)}, {float(v.lambda1)})
print(fit.lambda1, fit.interval, check)"""
