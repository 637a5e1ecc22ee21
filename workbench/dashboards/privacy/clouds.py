"""The neighbours' tab: what is published from two tables that differ in one label."""

import time

import numpy as np
import xarray as xr

from workbench.dashboards.parts import charts
from workbench.dashboards.parts.drawing import Plots
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Values
from workbench.dashboards.privacy import shared
from workbench.plots.palette import BLUE, GREY, ORANGE, RED
from workbench.privacy.recipe import INTERCEPT
from workbench.studies.neighbours import boundary_clouds

DRAWS, LINES = 150, 30
SIDES = {"the table": BLUE, "its neighbour": ORANGE}


def uses(v: Values) -> set[str]:
    return {"epsilon", "delta"} | shared.TRAINING


def compute(v: Values) -> Result:
    began = time.perf_counter()
    clouds = boundary_clouds(epsilon=v.epsilon, delta=v.delta, draws=DRAWS, **shared.training(v))
    seconds, clean, noisy = time.perf_counter() - began, clouds.clean.values, clouds.noisy.values
    if not np.abs(noisy).max() < 1e30:
        raise ValueError("The noise is too large to draw. Lower the learning-rate bound.")
    nearer = np.linalg.norm(noisy[:, :, None] - clean, axis=-1).argmin(axis=-1)
    loss = shared.make_loss(v.loss, v.reg_lambda)
    check, check_code = shared.check_training(loss, clouds.points.values, clouds.label.values)
    return Result(
        body=[Clouds.of(clouds)],
        table=lambda: (
            clouds[["noisy", "clean"]].to_dataframe().reset_index().assign(note="simulation")
        ),
        notice=(
            f"One flipped label moves the clean weights by {np.linalg.norm(clean[0] - clean[1]):.3g}, "
            f"within Δ = {float(clouds.sensitivity):.3g}. Guessing the table from the nearer of them is "
            f"right for {np.mean(nearer == [[0], [1]]):.0%} of these {nearer.size} noisy models, "
            f"give or take {100 / nearer.size**0.5:.0f} points. "
            + shared.in_plain_words(v.epsilon, v.delta)
        ),
        check=check,
        checked=shared.CHECKED,
        ran=f"Two models trained in {1000 * seconds:.0f} ms.",
        footnote=(
            "This is a simulation on 200 generated points. A real release is one line and one dot: "
            "from many, the clean weights could be averaged out."
        ),
        code=f"""{shared.IMPORTS}

frame = wb.data.load("blobs", n=200).frame
X, y = frame[["x1", "x2"]].to_numpy() / 4, (frame.blob == "right").to_numpy(int)
X[-1] = {clouds.points.values[-1].tolist()}
clean = []
for labels in (y, np.append(y[:-1], 1 - y[-1])):
    model = wb.privacy.BoltOnClassifier(
        epsilon=np.inf, classes=[0, 1], shuffle=False,
        {shared.keywords(shared.training(v))},
    ).fit(X, labels)
    clean.append(np.append(model.coef_, model.intercept_ / {INTERCEPT}))  # Its column holds {INTERCEPT}.
noise = wb.privacy.sample_noise(
    3, sensitivity=model.sensitivity_, epsilon={v.epsilon}, delta={v.delta}, draws={2 * DRAWS}, rng=0
)
noisy = np.array(clean)[:, None] + noise.reshape(2, {DRAWS}, 3)
{check_code}
print(np.linalg.norm(clean[0] - clean[1]), model.sensitivity_, check)""",
    )


class Clouds(Plots):
    _layout = "pairs"

    def __init__(self) -> None:
        self._points = [charts.source(f"class {k}", "x y") for k in range(2)]
        self._odd = charts.source("odd", "x y")
        self._lines = [charts.source(f"boundaries {k}", "x y") for k in range(2)]
        self._dots = [charts.source(f"weights {k}", "x y") for k in range(2)]
        self._clean = charts.source("clean", "x y")
        ranges = {"x_range": charts.fixed(-1, 1), "y_range": charts.fixed(-1, 1)}
        plane = charts.chart("Noisy boundaries (simulation)", "x₁", "x₂", height=440, **ranges)
        for source, marker in zip(self._points, ("circle", "plus"), strict=True):
            plane.scatter("x", "y", marker=marker, color=GREY, alpha=0.7, size=7, source=source)
        weights = charts.chart("Noisy weights (simulation)", "w₁", "w₂", height=440)
        lines, dots = {}, {}
        for k, (name, colour) in enumerate(SIDES.items()):
            lines[name] = plane.line(
                "x", "y", color=colour, alpha=0.55, width=1.3, source=self._lines[k]
            )
            dots[name] = weights.scatter(
                "x", "y", color=colour, alpha=0.6, size=6, source=self._dots[k]
            )
        odd = plane.scatter("x", "y", marker="star", color=RED, size=16, source=self._odd)
        clean = weights.scatter(
            "x", "y", marker="x", color=RED, size=13, line_width=3, source=self._clean
        )
        charts.add_legend(plane, lines | {"the row that differs": odd})
        charts.add_legend(weights, dots | {"no noise": clean})
        self.view = plane, weights

    def draw(self, clouds: xr.Dataset) -> None:
        (x, y), clean = clouds.points.values.T, clouds.clean.values
        for k, source in enumerate(self._points):
            chosen = np.flatnonzero(clouds.label.values[:-1] == k)
            charts.fill(source, x=x[chosen], y=y[chosen])
        charts.fill(self._odd, x=x[-1], y=y[-1])
        charts.fill(self._clean, x=clean[:, 0], y=clean[:, 1])
        for k, noisy in enumerate(clouds.noisy.values):
            charts.fill(self._dots[k], x=noisy[:, 0], y=noisy[:, 1])
            # As complex numbers: from the boundary's point nearest the origin, at right angles to w.
            w = (noisy[:LINES, 0] + 1j * noisy[:LINES, 1])[:, None]
            foot = -INTERCEPT * noisy[:LINES, 2:] / w.conj()
            strokes = (foot + 1j * w / abs(w) * np.array([-2, 2, np.nan])).ravel()
            charts.fill(self._lines[k], x=strokes.real, y=strokes.imag)
