"""/box-cox: sweep λ over a skewed column, and watch the distribution and the likelihood answer."""

import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import panel as pn
import param
from bokeh.models import BoxAnnotation
from scipy import stats

import workbench as wb
from workbench.dashboards.parts import charts
from workbench.dashboards.parts.dashboard import Dashboard, Result, Values
from workbench.dashboards.parts.settings import Choice, Slider, backend_choice, decades, evenly
from workbench.ops.boxcox.reference import FLOOR
from workbench.ops.registry import OPS
from workbench.plots.palette import BLUE, GREEN, GREY, ORANGE
from workbench.studies.likelihood import BoxCoxFit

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


def _numeric_columns(data: str | pd.DataFrame) -> dict[str, Any]:
    """The table's columns of numbers, by the text of their names."""
    frame = wb.data.load(data).frame if isinstance(data, str) else data
    columns = {str(name): column for name, column in frame.select_dtypes("number").items()}
    if not columns:
        raise ValueError("data has no column of numbers. Convert one with pd.to_numeric.")
    return columns


class BoxCox(Dashboard):
    """The Box-Cox transform of a ``column`` of ``data``: a built-in name, or your own DataFrame.

    The other settings are lambda1, lambda2 and backend.
    """

    _route, _title = "box-cox", "Box-Cox"
    _summary = (
        "Sweep λ until a skewed column turns symmetric. Follow the likelihood to its peak, with "
        "derivatives that stay exact through λ = 0."
    )
    _formula = OPS["box_cox"].formula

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
    column = Choice("Column", {FIRST_COLUMN["cancer"]: FIRST_COLUMN["cancer"]})
    lambda1 = Slider(0.0, "Power λ₁", LAMBDAS)
    lambda2 = Slider(0.0, "Shift λ₂", (0.0, *decades(-2, 4)))
    backend = backend_choice()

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
            return wb.box_cox(x, lambda1, v.lambda2, backend=v.backend)

        transform(x[:1], v.lambda1)  # The first call may have to compile.
        began = time.perf_counter()
        after = transform(x, v.lambda1)
        milliseconds = 1000 * (time.perf_counter() - began)
        if not np.abs(after).max() < 1e30:
            raise ValueError(
                f"At λ₁ = {v.lambda1:g} the values are too large to draw. Move it towards 0."
            )

        kept = x[x + v.lambda2 >= FLOOR]
        grid = np.geomspace(kept.min() + v.lambda2, kept.max() + v.lambda2, 150) - v.lambda2
        curve, pullback = wb.vjp(transform, grid, np.full_like(grid, v.lambda1))
        by_data, by_lambda = pullback(np.ones_like(grid))
        return BoxCoxResult(
            values=v,
            before=x,
            after=after,
            fit=fit,
            likelihood=likelihood,
            tangent=wb.value_and_grad(fit.log_likelihood)(float(v.lambda1)),
            curves={"x": grid, "value": curve, "by_data": by_data, "by_lambda": by_lambda},
            notice=_notice(v, x, after, fit),
            check=wb.check_gradient(
                transform, np.quantile(kept, [0.1, 0.5, 0.9]), float(v.lambda1)
            ),
            checked="The gradient in x and λ₁",
            ran=f"The {v.backend} backend transformed {len(x):,} values in {milliseconds:.2f} ms.",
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
        return charts.grid(peak, *self._histograms.values(), *curves)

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


def _fit(data: Any, column: str, lambda2: float) -> tuple[np.ndarray, BoxCoxFit, np.ndarray]:
    """The column's finite values, their fit without those that are clamped, and its likelihood."""
    x = _numeric_columns(data)[column].to_numpy(float, na_value=np.nan)
    x = x[np.isfinite(x)]
    kept = x + lambda2 >= FLOOR
    fit = wb.fit_box_cox(np.where(kept, x, np.nan) if kept.sum() > 2 else x, lambda2=lambda2)
    return x, fit, fit.log_likelihood(LAMBDAS)


_cached_fit = lru_cache(maxsize=64)(_fit)


def _skewness(data: np.ndarray) -> float:
    return float(np.mean(((data - data.mean()) / (data.std() or 1)) ** 3))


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
    return f"""import numpy as np
import workbench as wb

{load}
x = data.rename(columns=str)[{v.column!r}].to_numpy(float, na_value=np.nan)
x = x[np.isfinite(x)]
kept = x[x + {v.lambda2} >= {FLOOR}]
fit = wb.fit_box_cox(kept, lambda2={v.lambda2})
likelihood = fit.log_likelihood(np.linspace(-3, 3, 121))

def transform(x, lambda1):
    return wb.box_cox(x, lambda1, {v.lambda2}, backend={v.backend!r})

y = transform(x, {float(v.lambda1)})
check = wb.check_gradient(transform, np.quantile(kept, [0.1, 0.5, 0.9]), {float(v.lambda1)})
print(fit.lambda1, fit.interval, check)"""
