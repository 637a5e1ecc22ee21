"""The plots of the trade-off: a score against ε, a map over λ and the rate, the steps, and Δ."""

from typing import Any

import numpy as np
import xarray as xr
from bokeh.models import ColorBar, CustomJSTickFormatter, LinearColorMapper, NumeralTickFormatter

from workbench.dashboards.parts import charts
from workbench.dashboards.parts.drawing import Plots
from workbench.dashboards.parts.settings import Values
from workbench.dashboards.privacy.shared import EPSILONS, score_name
from workbench.plots.geometry import log_edges
from workbench.plots.palette import BLUE, GREEN, GREY, ORANGE, PINK, RED


class Curves(Plots):
    _layout = "pairs"

    def __init__(self) -> None:
        self._rival = charts.source("rival", "epsilon mean whitened")
        self._curve = charts.source("curve", "epsilon mean low high clean majority")
        self._point = charts.source("point", "epsilon mean rate reg_lambda sensitivity")
        self._cells = charts.source(
            "map", "left right bottom top rate reg_lambda score shown sensitivity"
        )
        self._limits = charts.source("limits", "reg_lambda safe edge")
        self._schedule = charts.source("schedule", "step size decay")
        self._bounds = charts.source("bounds", "rate sensitivity")
        self._edge = charts.source("edge", "rate sensitivity")
        self.view = self._curve_plot(), self._map_plot(), self._schedule_plot(), self._bound_plot()

    def _curve_plot(self) -> Any:
        self._scores = plot = charts.chart(
            "",
            "ε (smaller is more private)",
            "",
            log="x",
            height=290,
            x_range=charts.fixed(EPSILONS[0], EPSILONS[-1]),
        )
        plot.yaxis.formatter = NumeralTickFormatter(format="0%")
        on = {"source": self._curve}
        band = plot.varea("epsilon", "low", "high", color=BLUE, alpha=0.2, **on)
        clean = plot.line("epsilon", "clean", color=GREEN, width=2, line_dash="dashed", **on)
        majority = plot.line("epsilon", "majority", color=GREY, width=2, line_dash="dotted", **on)
        rival = plot.line("epsilon", "mean", color=PINK, width=2, source=self._rival)
        whitened = plot.line("epsilon", "whitened", color=RED, width=2, source=self._rival)
        mean = plot.line("epsilon", "mean", color=BLUE, width=3, **on)
        plot.scatter(
            "epsilon", "mean", size=12, color=ORANGE, line_color="white", source=self._point
        )
        charts.add_legend(
            plot, {"noisy gradients": rival, "whitened": whitened, "majority": majority}
        )
        charts.add_legend(plot, {"bolt-on": mean, "80% of its draws": band, "no noise": clean})
        charts.add_hover(plot, mean, {"ε": "@epsilon{0.[00]}", "mean": "@mean{0.0%}"}, mode="vline")
        return plot

    def _map_plot(self) -> Any:
        self._map = plot = charts.chart(
            "",
            "learning-rate bound",
            "λ",
            log="xy",
            height=290,
            x_range=charts.fixed(),
            y_range=charts.fixed(),
        )
        plot.grid.visible = False
        self._colours = LinearColorMapper(palette="Viridis256", nan_color=f"{GREY}66")
        cells = plot.quad(
            "left",
            "right",
            "top",
            "bottom",
            color={"field": "score", "transform": self._colours},
            line_width=1,
            source=self._cells,
        )
        on = {"color": RED, "width": 2.5, "source": self._limits}
        safe = plot.line("safe", "reg_lambda", line_dash="dashed", **on)
        edge = plot.line("edge", "reg_lambda", **on)
        here = plot.scatter(
            "rate", "reg_lambda", size=12, color=ORANGE, line_color="black", source=self._point
        )
        charts.add_legend(plot, {"1/β": safe, "2/β": edge, "your setting (click to move)": here})
        self._ticks = CustomJSTickFormatter(code="")
        bar = ColorBar(
            color_mapper=self._colours,
            formatter=self._ticks,
            width=10,
            padding=6,
            background_fill_alpha=0,
            **charts.text_style("major_label"),
        )
        plot.add_layout(bar, "right")
        tips = {
            "λ": "@reg_lambda",
            "rate": "@rate",
            "score": "@shown{0.0%}",
            "Δ": "@sensitivity",
        }
        charts.add_hover(plot, cells, tips)
        charts.add_tap(plot, "cell")
        return plot

    def _schedule_plot(self) -> Any:
        self._steps_plot = plot = charts.chart(
            "Step schedule", "step t", "step size", log="xy", height=185, y_range=charts.fixed()
        )
        decay = plot.line("step", "decay", color=GREY, line_dash="dashed", source=self._schedule)
        size = plot.line("step", "size", color=BLUE, width=3, source=self._schedule)
        charts.add_legend(plot, {"min(bound, 1/λt)": size, "1/λt": decay})
        return plot

    def _bound_plot(self) -> Any:
        self._bounds_plot = plot = charts.chart(
            "Sensitivity Δ, which sets the noise",
            "learning-rate bound",
            "Δ",
            log="xy",
            height=185,
            x_range=self._map.x_range,
            y_range=charts.fixed(),
        )
        bound = plot.line("rate", "sensitivity", color=BLUE, width=3, source=self._bounds)
        edge = plot.line("rate", "sensitivity", color=RED, width=2, source=self._edge)
        plot.scatter(
            "rate", "sensitivity", size=12, color=ORANGE, line_color="white", source=self._point
        )
        charts.add_legend(plot, {"Δ at your λ": bound, "2/β": edge})
        return plot

    def draw(self, v: Values, study: xr.Dataset, rival: xr.DataArray, steps: np.ndarray) -> None:
        self._scores.title.text = f"Test {score_name(v)} against ε (simulation)"
        self._scores.yaxis.axis_label = score_name(v)
        noisy, whitened = rival.values.mean(axis=-1)
        charts.fill(self._rival, epsilon=rival.epsilon, mean=noisy, whitened=whitened)
        row = study.sel(reg_lambda=v.reg_lambda)
        here = row.sel(max_learning_rate=v.max_learning_rate)
        draws, level = here[v.metric].values, np.ones(here.sizes["epsilon"])
        low, high = np.quantile(draws, [0.1, 0.9], axis=1)
        charts.fill(
            self._curve,
            epsilon=here.epsilon,
            mean=draws.mean(axis=1),
            low=low,
            high=high,
            clean=level * float(here[f"clean_{v.metric}"]),
            majority=level * float(here[f"baseline_{v.metric}"]),
        )
        charts.fill(
            self._point,
            epsilon=v.epsilon,
            rate=v.max_learning_rate,
            reg_lambda=v.reg_lambda,
            mean=draws[here.epsilon.values == v.epsilon].mean(),
            sensitivity=here.sensitivity,
        )
        self._draw_map(study, v)

        shown = np.unique(np.geomspace(1, len(steps), 200).round().astype(int))
        charts.fill(
            self._schedule,
            step=shown,
            size=steps[shown - 1],
            decay=1 / (v.reg_lambda * shown),
        )
        charts.set_range(self._steps_plot.y_range, steps[-1] / 3, steps[0] * 10)

        bounds = row.sensitivity.values
        span = np.nanmin(bounds) / 2, min(np.nanmax(bounds) * 2, np.nanmin(bounds) * 1e5)
        charts.fill(self._bounds, rate=row.max_learning_rate, sensitivity=np.fmin(bounds, 1e30))
        charts.fill(self._edge, rate=[2 / float(row.beta)] * 2, sensitivity=span)
        charts.set_range(self._bounds_plot.y_range, *span)

    def _draw_map(self, study: xr.Dataset, v: Values) -> None:
        rates, lambdas = study.max_learning_rate.values, study.reg_lambda.values
        across, up = log_edges(rates), log_edges(lambdas)
        i, j = np.indices((len(lambdas), len(rates))).reshape(2, -1)
        clean, bounds = study[f"clean_{v.metric}"].values.ravel(), study.sensitivity.values.ravel()
        private = study[v.metric].sel(epsilon=v.epsilon).values.mean(axis=-1).ravel()
        scores = clean if v.shade == "clean" else private
        charts.fill(
            self._cells,
            left=across[j],
            right=across[j + 1],
            bottom=up[i],
            top=up[i + 1],
            rate=rates[j],
            reg_lambda=lambdas[i],
            score=np.log10(bounds) if v.shade == "sensitivity" else scores,
            shown=scores,
            sensitivity=bounds,
        )
        beta = up + (study.beta.values[0] - lambdas[0])  # β is the data's part plus λ.
        charts.fill(self._limits, reg_lambda=up, safe=1 / beta, edge=2 / beta)
        charts.set_range(self._map.x_range, across[0], across[-1])
        charts.set_range(self._map.y_range, up[0], up[-1])
        if v.shade == "sensitivity":
            least = float(np.floor(np.log10(np.nanmin(bounds))))
            self._colours.update(low=least, high=least + 5)
            self._ticks.code = "return String(Number((10 ** tick).toPrecision(1)))"
        else:  # The colours keep their meaning as ε moves: from knowing nothing to the best clean model.
            best, majority = float(clean.max()), float(study[f"baseline_{v.metric}"])
            self._colours.update(low=min(majority, best - 0.05), high=best)
            self._ticks.code = "return Number((100 * tick).toFixed(1)) + '%'"
        self._map.title.text = {
            "private": f"Private {score_name(v)} at ε = {v.epsilon:g} (simulation)",
            "clean": f"Test {score_name(v)} with no noise (not private)",
            "sensitivity": "Sensitivity Δ (grey: it overflows)",
        }[v.shade]
