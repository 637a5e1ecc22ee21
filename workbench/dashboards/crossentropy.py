"""/cross-entropy: one row of logits, with its probabilities, gradient, Hessian and surroundings."""

from functools import cache, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from bokeh.models import FixedTicker, LinearColorMapper

import workbench as wb
from workbench.dashboards.parts import charts, precision, text
from workbench.dashboards.parts.dashboard import Dashboard
from workbench.dashboards.parts.drawing import Plots
from workbench.dashboards.parts.fields import Numbers
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Choice, Slider, Values, decades
from workbench.dashboards.parts.state import Preset
from workbench.dashboards.parts.surface import SurfacePlot
from workbench.ops.registry import OPS
from workbench.plots.palette import BLUE, GREEN, GREY, ORANGE
from workbench.studies.rounding import cross_entropy_digits

REACH = 6  # How far the surface extends from the logits, in units of the temperature.
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


class CrossEntropy(Dashboard):
    """Softmax cross entropy of one row of ``logits`` and ``labels``: lists of 2 to 12 numbers.

    The other settings are temperature, label_smoothing, rule, dtype and backend.
    """

    _route, _title = "cross-entropy", "Cross entropy"
    _summary = (
        "Type some logits, and see the loss with its gradient and Hessian. Mask a class, or make "
        "the loss so small that the textbook formula calls it zero."
    )
    _formula = r", \qquad ".join(
        [
            r"p = \operatorname{softmax}(z / T)",
            r"y = (1 - a)\,\text{labels} + \tfrac{a}{K} \textstyle\sum \text{labels}",
            OPS["softmax_cross_entropy"].formula.replace(r"\nabla_z", r"T\,\nabla_z"),
        ]
    )
    _sketch = f"""
        <path d="M45 100V22M95 100V66M145 100V86M195 100V95" stroke="{BLUE}" stroke-width="34"
              opacity=".7"/><g fill="{ORANGE}"><circle cx="45" cy="100" r="6"/>
        <circle cx="95" cy="12" r="6"/><circle cx="145" cy="100" r="6"/>
        <circle cx="195" cy="100" r="6"/></g>"""
    presets: ClassVar = {
        "A loss that rounds to zero": Preset(
            "The textbook formula adds the losers' tiny sum to 1, and loses it. Keeping the 1 "
            "apart, with log1p, saves every digit.",
            logits="20, 0, -1",
            labels="1, 0, 0",
            dtype="float32",
        ),
        "A masked class": Preset(
            "A logit of −inf takes a class out. Its label is 0, and 0·log 0 must count as 0, not NaN.",
            logits="0, 1, -inf",
            labels="0, 1, 0",
        ),
        "Logits that overflow": Preset(
            "Only differences matter, but exp(1000) is infinite. Subtracting the largest logit "
            "first changes nothing else.",
            logits="1000, 1002, 999",
            labels="1, 0, 0",
        ),
        "The shortcut p − y goes wrong": Preset(
            "These labels sum to 2, so the true gradient is 2p − y. TensorFlow's rule assumes a "
            "sum of 1, and the check catches it.",
            labels="1, 1, 0, 0",
            rule="normalized",
        ),
        "Smoothing pushes back": Preset(
            "With smoothed labels a model can be too sure: the gradient now lowers the winning logit.",
            logits="8, 0, 0, 0",
            labels="1, 0, 0, 0",
            label_smoothing=0.2,
        ),
    }

    logits = Numbers("2, 1, 0, -1", label="Logits z (-inf masks a class)", infinite=True)
    labels = Numbers("0, 1, 0, 0", label="Labels")
    temperature = Slider(decades(-2, 2, (1, 1.5, 2, 3, 5, 7)), value=1, label="Temperature T")
    label_smoothing = Slider(0, 1, step=0.05, label="Label smoothing a")
    rule = Choice(
        {"p·Σy − y (exact)": "exact", "p − y (shortcut)": "normalized"}, label="Gradient rule"
    )
    dtype = precision.dtype_choice()
    backend = precision.backend_choice()

    @classmethod
    @np.errstate(over="ignore")
    def compute(cls, v: Values) -> Result:
        z, y = (precision.place(Numbers.read(typed), v) for typed in (v.logits, v.labels))
        logits, labels = precision.fetch(z), precision.fetch(y)
        _check_row(logits, labels, v)
        options = {"label_smoothing": v.label_smoothing, "assume_normalized": v.rule != "exact"}

        def loss(z: Any) -> Any:
            backend = precision.backend_of(v)
            return wb.softmax_cross_entropy(z / v.temperature, y, backend=backend, **options)

        def over_two(w: Any) -> Any:
            rest = [np.zeros_like(w[0]) + other for other in logits[2:]]
            row = np.stack([w[0], w[1], *rest], axis=-1) / v.temperature
            return wb.softmax_cross_entropy(row, labels, backend="reference", **options)

        value, ran = precision.timed(lambda: loss(z), v)
        scaled = precision.fetch(z / v.temperature)
        if not np.isfinite([value, *scaled[np.isfinite(logits)]]).all():
            raise ValueError(
                f"The loss or z / T overflows {v.dtype}. Raise the temperature, or choose a wider dtype."
            )
        even, a = wb.softmax(np.where(np.isinf(logits), -np.inf, 0)), v.label_smoothing
        smoothed = (1 - a) * labels + a * labels.sum() * even
        gradient = precision.fetch(wb.grad(loss)(z))
        spans = logits[:2, None] + np.array([-REACH, REACH]) * v.temperature
        p, hessian = (
            precision.fetch(x) for x in (wb.softmax(z / v.temperature), wb.hessian(loss)(z))
        )
        surface = wb.loss_surface(over_two, *spans, points=51)
        rows = {"logit z": logits, f"label y{', smoothed' if a else ''}": smoothed}
        rows |= {"probability p": p, "gradient ∂loss/∂z": gradient}
        lines = [[name, *map(_digits, row)] for name, row in rows.items()]
        columns = {"logit": logits, "label": labels, "smoothed_label": smoothed, "probability": p}
        columns |= {"gradient": gradient} | {f"hessian_{k}": x for k, x in enumerate(hessian.T)}
        return Result(
            body=[
                Row.of(logits, smoothed, p, gradient, hessian, surface, v.dtype),
                text.table(["class", *map(str, range(len(p)))], lines),
            ],
            table=partial(pd.DataFrame, columns),
            notice=_notice(float(value), scaled, smoothed, gradient, v),
            check=cache(partial(wb.check_gradient, loss, z)),
            checked="The gradient in the logits",
            ran=ran,
            footnote=(
                "Smoothing spreads over the K classes that are not masked. On the surface, arrows "
                "point against the gradient, and the other logits stay where they are."
            ),
            code=_code(v),
        )


class Row(Plots):
    _layout = "three-two"

    def __init__(self) -> None:
        self._classes = charts.source("classes", "k probability label gradient")
        self._cells = charts.source("hessian", "i j value")
        self._here, self._ticks = charts.source("logits", "x y"), FixedTicker()
        chances = charts.chart("Probabilities and labels", "class", "p and y", height=220)
        bars = chances.vbar("k", 0.7, "probability", color=BLUE, source=self._classes)
        dots = chances.scatter(
            "k", "label", size=13, color=ORANGE, line_color="white", source=self._classes
        )
        charts.add_legend(chances, {"p": bars, "y": dots})
        slopes = charts.chart("Gradient", "class", "∂loss/∂z", height=220)
        slopes.vbar("k", 0.7, "gradient", color=GREEN, source=self._classes)

        hessian = charts.chart("Hessian (blue +, orange −)", "class", "class", height=220)
        hessian.y_range.flipped, hessian.grid.visible = True, False
        fade = range(240, 0, -16)
        palette = [f"{ORANGE}{a:02x}" for a in fade] + [f"{BLUE}{a:02x}" for a in reversed(fade)]
        self._colours = LinearColorMapper(palette, nan_color=GREY)
        colour = {"field": "value", "transform": self._colours}
        cells = hessian.rect("j", "i", 0.96, 0.96, color=colour, line_width=0, source=self._cells)
        charts.add_hover(hessian, cells, {"∂²loss": "@value"})
        for axis in (chances.xaxis, slopes.xaxis, hessian.xaxis, hessian.yaxis):
            axis.ticker = self._ticks

        self._surface = SurfacePlot("The loss over the first two logits", 250, arrows=12)
        self._surface.plot.scatter(
            "x", "y", size=13, color=ORANGE, line_color="white", source=self._here
        )
        self._lost = precision.DigitsPlot("lead of the right class over one rival", 250)
        self.view = chances, slopes, hessian, self._surface.plot, self._lost.plot

    def draw(
        self, z: Any, y: Any, p: Any, gradient: Any, hessian: Any, surface: Any, dtype: str
    ) -> None:
        k = np.arange(len(z))
        self._ticks.ticks = k.tolist()
        charts.fill(self._classes, k=k, probability=p, label=y, gradient=gradient)
        i, j = np.indices(hessian.shape).reshape(2, -1)
        charts.fill(self._cells, i=i, j=j, value=hessian.ravel())
        largest = float(np.clip(np.abs(np.nan_to_num(hessian)).max(), 1e-37, 1e37))
        self._colours.update(low=-largest, high=largest)
        self._unsent = [self._surface.draw(surface, ("z₀", "z₁"))]
        charts.fill(self._here, x=z[0], y=z[1])
        self._lost.draw(cross_entropy_digits(dtype))


def _check_row(logits: np.ndarray, labels: np.ndarray, v: Values) -> None:
    if len(logits) != len(labels):
        raise ValueError(
            f"There are {len(logits)} logits and {len(labels)} labels. Give one label for each."
        )
    if np.isinf(logits[:2]).any() or np.isposinf(logits).any() or np.isinf(labels).any():
        raise ValueError(
            f"A number is infinite in {v.dtype}. Only a logit after the first two, which the "
            "surface shows, may be, and only as -inf."
        )
    if labels[np.isinf(logits)].any():
        raise ValueError(
            "A masked class has a label, so the loss is infinite. Set that label to 0."
        )


def _digits(x: float) -> str:
    return f"{x:z.7g}".replace("-", "−")


@np.errstate(all="ignore")
def _notice(loss: float, scaled: np.ndarray, y: np.ndarray, gradient: np.ndarray, v: Values) -> str:
    e = np.exp(scaled.astype(v.dtype))
    textbook = float(-np.sum(y.astype(v.dtype) * np.log(e / e.sum())))
    z = "z" if v.temperature == 1 else "z/T"
    names = np.array([f"z{k}".translate(SUBSCRIPTS) for k in range(len(gradient))])
    moved = {"raises": names[gradient < 0].tolist(), "lowers": names[gradient > 0].tolist()}
    moves = ", and ".join(f"{way} {text.listed(which)}" for way, which in moved.items() if which)
    return (
        f"The loss is {_digits(loss)}. The textbook's −Σ y·log(exp({z})/Σ exp({z})) gives "
        f"{_digits(textbook)} in {v.dtype}. A step against this gradient {moves or 'moves no logit'}."
    )


def _code(v: Values) -> str:
    z, y = (
        str(Numbers.read(typed).tolist()).replace("inf", "np.inf") for typed in (v.logits, v.labels)
    )
    return f"""{precision.imports(v)}

z = {precision.placing(z, v)}
labels = {precision.placing(y, v)}

def loss(z):
    return wb.softmax_cross_entropy(
        z / {v.temperature}, labels, label_smoothing={v.label_smoothing},
        assume_normalized={v.rule != "exact"}, backend={precision.backend_of(v)!r},
    )

p, gradient, hessian = wb.softmax(z / {v.temperature}), wb.grad(loss)(z), wb.hessian(loss)(z)
check = wb.check_gradient(loss, z)
print(loss(z), gradient, check)"""
