"""/privacy: what bolt-on private SGD costs in accuracy, over ε, λ and the learning-rate bound."""

import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import panel as pn
import xarray as xr
from bokeh.events import Tap
from bokeh.models import ColorBar, LinearColorMapper, NumeralTickFormatter
from scipy.special import expit
from sklearn.model_selection import train_test_split

import workbench as wb
from workbench.dashboards.parts import charts
from workbench.dashboards.parts.dashboard import Dashboard, Preset, Result, Values
from workbench.dashboards.parts.settings import Choice, Slider, decades
from workbench.data import Dataset
from workbench.plots.geometry import log_edges
from workbench.plots.palette import BLUE, GREEN, GREY, ORANGE, RED

EPSILONS = decades(-2, 2, (1, 1.5, 2, 3, 5, 7))
LAMBDAS = decades(-5, 0)
RATES = (0.004, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 4.0, 7.0, 15.0)  # 0.001/β to 4/β.


@dataclass(frozen=True, kw_only=True)
class PrivacyResult(Result):
    values: Values
    study: xr.Dataset
    steps: np.ndarray


class Privacy(Dashboard):
    """Bolt-on private SGD on ``data``: a built-in name, or a `wb.data.Dataset` of your own.

    The other settings are epsilon, reg_lambda, max_learning_rate, delta, loss, epochs and batch_size.
    """

    _route, _title = "privacy", "Private SGD"
    _summary = (
        "Train on the RAND health data, add noise once, and see what each ε costs. Find the λ and "
        "learning rate that need the least noise."
    )
    _formula = (
        r"\eta_t = \min\!\left(\eta_{\max}, \frac{1}{\lambda t}\right), \qquad "
        r"d_t \le \max(|1 - \eta_t\lambda|, |1 - \eta_t\beta|)\,d_{t-1}"
        r" + [\text{row in batch } t]\,\frac{2L\eta_t}{b}, \qquad \Delta = \max_{\text{row}} d_T"
    )

    _presets: ClassVar = {
        "Few rows drown in noise": Preset(
            "Δ falls as 1/n. With 426 training rows, one of them moves the model far more than one "
            "of 15,000 does.",
            data="cancer",
            epsilon=0.5,
        ),
        "Steps past 2/β": Preset(
            "A step that is too long pushes two neighbouring runs apart, so Δ grows with every one.",
            reg_lambda=0.001,
            max_learning_rate=15.0,
        ),
    }

    data = Choice(
        "Data",
        {"health": "RAND health", "cancer": "breast cancer", "wine": "wine", "blobs": "two blobs"},
        own=Dataset,
    )
    epsilon = Slider(1.0, "Privacy budget ε", EPSILONS)
    reg_lambda = Slider(0.01, "Regularisation λ", LAMBDAS)
    max_learning_rate = Slider(0.2, "Learning-rate bound", RATES)
    delta = Slider(0.0, "δ (Gaussian above 0)", (0.0, *decades(-9, -3, (1,))))
    loss = Choice("Loss", {"logistic": "logistic", "huber": "Huber (smooth hinge)"})
    epochs = Slider(10, "Epochs", (1, 2, 3, 5, 10, 20))
    batch_size = Slider(50, "Batch size", (5, 10, 20, 50, 100, 200, 500, 1000))

    @classmethod
    def _compute(cls, values: Values) -> PrivacyResult:
        v = values
        dataset, X, _, y, _ = _split(v.data)
        # One study covers every stop of three sliders, so moving them only looks up its results.
        axes = [
            tuple(sorted({*stops, float(value)}))
            for stops, value in zip(
                (EPSILONS, LAMBDAS, RATES),
                (v.epsilon, v.reg_lambda, v.max_learning_rate),
                strict=True,
            )
        ]
        study, seconds = _study(v.data, *axes, v.delta, v.loss, v.epochs, v.batch_size)

        classes = len(dataset.schema.classes)
        kind = "Softmax" if classes > 2 else v.loss.capitalize()
        loss = getattr(wb.privacy, f"{kind}Loss")(v.reg_lambda)
        plan = {name: getattr(v, name) for name in ("batch_size", "epochs", "max_learning_rate")}
        shape = (X.shape[1], classes) if classes > 2 else (X.shape[1],)
        here = study.sel(reg_lambda=v.reg_lambda, max_learning_rate=v.max_learning_rate)
        return PrivacyResult(
            values=v,
            study=study,
            steps=wb.privacy.step_sizes(loss, n_samples=len(y), **plan),
            notice=_notice(here.sel(epsilon=v.epsilon), v),
            check=_check(v.data, loss, shape),
            checked="The training loss's gradient",
            ran=f"{study.sensitivity.size} models trained on {len(y):,} rows in {seconds:.1f} s.",
            footnote=f"{study.note} {_in_plain_words(v)} Data: {dataset.credit}",
            code=_code(v, kind, shape),
        )

    def _build(self) -> pn.viewable.Viewable:
        self._curve = charts.source("curve", "epsilon mean low high clean majority")
        self._point = charts.source("point", "epsilon mean rate reg_lambda sensitivity")
        self._cells = charts.source(
            "map", "left right bottom top rate reg_lambda score sensitivity"
        )
        self._limits = charts.source("limits", "reg_lambda safe edge")
        self._schedule = charts.source("schedule", "step size decay")
        self._bounds = charts.source("bounds", "rate sensitivity")
        self._edge = charts.source("edge", "rate sensitivity")
        plots = self._curve_plot(), self._map_plot(), self._schedule_plot(), self._bound_plot()
        return charts.grid(*plots, narrowest=400)

    def _curve_plot(self) -> Any:
        plot = charts.chart(
            "Accuracy against ε (simulation)",
            "ε (smaller is more private)",
            "test accuracy",
            log="x",
            height=320,
            x_range=charts.fixed(EPSILONS[0], EPSILONS[-1]),
        )
        plot.yaxis.formatter = NumeralTickFormatter(format="0%")
        on = {"source": self._curve}
        band = plot.varea("epsilon", "low", "high", color=BLUE, alpha=0.2, **on)
        clean = plot.line("epsilon", "clean", color=GREEN, width=2, line_dash="dashed", **on)
        majority = plot.line("epsilon", "majority", color=GREY, width=2, line_dash="dotted", **on)
        mean = plot.line("epsilon", "mean", color=BLUE, width=3, **on)
        plot.scatter(
            "epsilon", "mean", size=12, color=ORANGE, line_color="white", source=self._point
        )
        items = {"private": mean, "80% of draws": band, "no noise": clean, "majority": majority}
        charts.add_legend(plot, items)
        charts.add_hover(plot, mean, {"ε": "@epsilon{0.[00]}", "mean": "@mean{0.0%}"}, mode="vline")
        return plot

    def _map_plot(self) -> Any:
        self._map = plot = charts.chart(
            "",
            "learning-rate bound",
            "λ",
            log="xy",
            height=320,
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
        bar = ColorBar(
            color_mapper=self._colours,
            formatter=NumeralTickFormatter(format="0%"),
            width=10,
            padding=6,
            background_fill_alpha=0,
            **charts.text_style("major_label"),
        )
        plot.add_layout(bar, "right")
        tips = {
            "λ": "@reg_lambda",
            "rate": "@rate",
            "accuracy": "@score{0.0%}",
            "Δ": "@sensitivity",
        }
        charts.add_hover(plot, cells, tips)
        plot.on_event(Tap, self._pick_cell)
        return plot

    def _schedule_plot(self) -> Any:
        self._steps_plot = plot = charts.chart(
            "Step schedule", "step t", "step size", log="xy", height=205, y_range=charts.fixed()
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
            height=205,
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

    def _pick_cell(self, tap: Any) -> None:
        if tap.x > 0 and tap.y > 0:
            self.param.update(
                max_learning_rate=min(RATES, key=lambda rate: abs(np.log(rate / tap.x))),
                reg_lambda=min(LAMBDAS, key=lambda value: abs(np.log(value / tap.y))),
            )

    def _draw(self, result: PrivacyResult) -> None:
        v, study = result.values, result.study
        row = study.sel(reg_lambda=v.reg_lambda)
        here = row.sel(max_learning_rate=v.max_learning_rate)
        draws, level = here.accuracy.values, np.ones(here.sizes["epsilon"])
        low, high = np.quantile(draws, [0.1, 0.9], axis=1)
        charts.fill(
            self._curve,
            epsilon=here.epsilon,
            mean=draws.mean(axis=1),
            low=low,
            high=high,
            clean=level * float(here.clean_accuracy),
            majority=level * float(here.baseline_accuracy),
        )
        charts.fill(
            self._point,
            epsilon=v.epsilon,
            rate=v.max_learning_rate,
            reg_lambda=v.reg_lambda,
            mean=here.accuracy.sel(epsilon=v.epsilon).values.mean(),
            sensitivity=here.sensitivity,
        )
        self._draw_map(study, v.epsilon)

        shown = np.unique(np.geomspace(1, len(result.steps), 200).round().astype(int))
        charts.fill(
            self._schedule,
            step=shown,
            size=result.steps[shown - 1],
            decay=1 / (v.reg_lambda * shown),
        )
        charts.set_range(self._steps_plot.y_range, result.steps[-1] / 3, result.steps[0] * 10)

        bounds = row.sensitivity.values
        span = np.nanmin(bounds) / 2, min(np.nanmax(bounds) * 2, np.nanmin(bounds) * 1e5)
        charts.fill(self._bounds, rate=row.max_learning_rate, sensitivity=np.fmin(bounds, 1e30))
        charts.fill(self._edge, rate=[2 / float(row.beta)] * 2, sensitivity=span)
        charts.set_range(self._bounds_plot.y_range, *span)

    def _draw_map(self, study: xr.Dataset, epsilon: float) -> None:
        rates, lambdas = study.max_learning_rate.values, study.reg_lambda.values
        across, up = log_edges(rates), log_edges(lambdas)
        i, j = np.indices((len(lambdas), len(rates))).reshape(2, -1)
        scores = study.accuracy.sel(epsilon=epsilon).values.mean(axis=-1).ravel()
        charts.fill(
            self._cells,
            left=across[j],
            right=across[j + 1],
            bottom=up[i],
            top=up[i + 1],
            rate=rates[j],
            reg_lambda=lambdas[i],
            score=scores,
            sensitivity=study.sensitivity.values.ravel(),
        )
        beta = up + (study.beta.values[0] - lambdas[0])  # β is the data's share plus λ.
        charts.fill(self._limits, reg_lambda=up, safe=1 / beta, edge=2 / beta)
        charts.set_range(self._map.x_range, across[0], across[-1])
        charts.set_range(self._map.y_range, up[0], up[-1])
        # The colours keep their meaning as ε moves: from knowing nothing to the best clean model.
        best = float(study.clean_accuracy.max())
        self._colours.update(low=min(float(study.baseline_accuracy), best - 0.05), high=best)
        self._map.title.text = f"Private accuracy at ε = {epsilon:g} (grey: Δ overflows)"


@lru_cache(maxsize=8)
def _split(data: str | Dataset) -> tuple[Any, ...]:
    dataset = wb.data.load(data) if isinstance(data, str) else data
    X, y = dataset.schema.encode(dataset.frame)
    return dataset, *train_test_split(X, y, stratify=y > 0, random_state=0)


@lru_cache(maxsize=32)
def _study(data: str | Dataset, *settings: Any) -> tuple[xr.Dataset, float]:
    dataset, X, X_test, y, y_test = _split(data)
    names = ["epsilon", "reg_lambda", "max_learning_rate", "delta", "loss", "epochs", "batch_size"]
    began = time.perf_counter()
    study = wb.privacy_tradeoff(
        X,
        y,
        X_test,
        y_test,
        **dict(zip(names, settings, strict=True)),
        classes=range(len(dataset.schema.classes)),
        backend="fused",
    )
    return study, time.perf_counter() - began


@lru_cache(maxsize=64)
def _check(data: str | Dataset, loss: Any, shape: tuple[int, ...]) -> Any:
    _, X, _, y, _ = _split(data)
    return wb.check_gradient(
        lambda w: np.mean(loss(X[:50] @ w, y[:50])) + loss.kernel_regularizer()(w),
        np.random.default_rng(0).normal(size=shape),
    )


def _notice(here: xr.Dataset, v: Values) -> str:
    edge, bound = 2 / float(here.beta), float(here.sensitivity)
    clean, majority = float(here.clean_accuracy), float(here.baseline_accuracy)
    if np.isnan(score := here.accuracy.values.mean()):
        return (
            f"No private model exists here: steps of {v.max_learning_rate:g} are so far past "
            f"2/β = {edge:.3g} that Δ overflows. Lower the learning-rate bound, or raise λ."
        )
    if min(v.max_learning_rate, 1 / v.reg_lambda) > edge and clean - score > 0.01:
        advice = (
            f"Steps past 2/β = {edge:.3g} drive neighbours apart, and Δ has grown to {bound:.3g}."
        )
    elif clean - score > (clean - majority) / 4:
        advice = (
            f"The noise drowns the model. Smaller steps or a larger λ shrink Δ from {bound:.3g}."
        )
    else:
        advice = f"One row can move the weights by only Δ = {bound:.3g}, so little noise hides it."
    return (
        f"At ε = {v.epsilon:g} the private model scores {score:.1%}, against {clean:.1%} with no "
        f"noise and {majority:.1%} for the majority class. {advice}"
    )


def _in_plain_words(v: Values) -> str:
    if v.delta:
        return f"With δ = {v.delta:g}, the noise is Gaussian."
    return (
        f"At ε = {v.epsilon:g}, from even odds, a guess about one row is right at most "
        f"{np.ceil(1000 * expit(v.epsilon)) / 10:g}% of the time."
    )


def _code(v: Values, kind: str, shape: tuple[int, ...]) -> str:
    load = (
        f"data = wb.data.load({v.data!r})" if isinstance(v.data, str) else "# data is your Dataset"
    )
    plan = f"max_learning_rate={v.max_learning_rate}, epochs={v.epochs}, batch_size={v.batch_size}"
    return f"""import numpy as np
from sklearn.model_selection import train_test_split
import workbench as wb

{load}
X, y = data.schema.encode(data.frame)
X, X_test, y, y_test = train_test_split(X, y, stratify=y > 0, random_state=0)
plan = dict({plan})
study = wb.privacy_tradeoff(  # Lists of ε, λ and rates give the curve and the map.
    X, y, X_test, y_test, epsilon={v.epsilon}, delta={v.delta}, reg_lambda={v.reg_lambda},
    loss={v.loss!r}, classes=range(len(data.schema.classes)), **plan,
)
loss = wb.privacy.{kind}Loss({v.reg_lambda})
steps = wb.privacy.step_sizes(loss, n_samples=len(y), **plan)
check = wb.check_gradient(
    lambda w: np.mean(loss(X[:50] @ w, y[:50])) + loss.kernel_regularizer()(w),
    np.random.default_rng(0).normal(size={shape}),
)
print(study.accuracy.mean().item(), study.sensitivity.item(), check)"""
