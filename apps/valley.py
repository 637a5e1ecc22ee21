"""Pages of a teacher's own. Serve them with ``workbench serve apps/valley.py``."""

import numpy as np
from bokeh.plotting import figure

import workbench as wb
from workbench.dashboards import Choice, Dashboard, Formula, Plots, Slider, page


def loss(w):
    return w[0] ** 2 / 20 + w[1] ** 2 * 0.55


@page(
    rate=Slider(0.01, 2.0, value=0.5, log=True),
    method=Choice(["sgd", "adam"]),
    presets={"Too fast": dict(rate=1.9)},
)
def valley(rate, method):
    """A narrow valley punishes a long step. Find the rate at which descent starts to climb."""
    path = wb.descend(loss, [2.0, 1.0], getattr(wb.optim, method)(rate))
    return wb.plots.loss_curves({method: path}), f"It ends at {path.loss.values[-1]:.3g}."


class Curve(Plots):
    def __init__(self):
        self.view = figure(x_axis_label="x", height=420, sizing_mode="stretch_width")
        self.curve = self.view.line([], [], width=3, legend_label="f")
        self.tangent = self.view.line([], [], width=2, color="orange", legend_label="tangent")

    def draw(self, x, y, tangent):
        self.curve.data_source.data = {"x": x, "y": y}
        self.tangent.data_source.data = {"x": x, "y": tangent}


class Tangent(Dashboard):
    """The derivative is the slope of the line that fits best nearby."""

    f = Formula("sin(x)", label="f(x)")
    at = Slider(-3, 3, value=1.0)

    @classmethod
    def compute(cls, settings):
        f, at, x = settings.f, settings.at, np.linspace(-3, 3, 200)
        value, slope = wb.value_and_grad(f)(at)
        return Curve.of(x, f(x), value + slope * (x - at)), wb.check_gradient(f, at)
