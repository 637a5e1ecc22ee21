"""/gradient-check: a verdict on a planted bug, an op or a typed gradient, with the evidence for it."""

import time
from functools import partial
from html import escape
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from bokeh.models import FixedTicker

import workbench as wb
from workbench.checks import planted
from workbench.checks.report import Report
from workbench.dashboards.parts import charts, precision, text
from workbench.dashboards.parts.calls import Call, name_of, source_of
from workbench.dashboards.parts.dashboard import Dashboard
from workbench.dashboards.parts.drawing import Plots
from workbench.dashboards.parts.fields import Source
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Formula, Slider, Values
from workbench.dashboards.parts.state import Preset
from workbench.optim.registry import ALL_OPS
from workbench.plots.palette import BLUE, GREEN, GREY, ORANGE, RED
from workbench.studies.training.model import Model

TYPED = "typed"
# Where a gap of zero is drawn.
FLOOR = 1e-17


class GradientCheck(Dashboard):
    """Check a ``subject``: "bug 1" to "bug 8", "no bug", an op's name, "typed", or a `Model`.

    A typed subject is ``f`` of x and y, with its derivatives ``dx`` and ``dy``, at ``x`` and ``y``.
    An op is checked to ``order`` 1 or 2 on a ``backend``. All of them take a ``dtype``.
    """

    _route, _title = "gradient-check", "Gradient check"
    _summary = (
        "Find the bug in a backward pass, or type a derivative of your own. See the evidence "
        "behind each verdict, and why no single step size is right."
    )
    _formula = (
        r"\frac{f(x + h) - f(x - h)}{2h} = f'(x) + \underbrace{\tfrac{1}{6} f'''(x)\,h^2}_{\text{curvature}}"
        r" + \underbrace{O(\epsilon\,f / h)}_{\text{rounding}}"
    )
    _with_f: ClassVar = {"subject": TYPED}
    _sketch = f"""
        <path d="M20 20H220" stroke="{ORANGE}" stroke-dasharray="6 5"/>
        <path d="M20 40L38 58L52 52L70 76L86 72L104 98L220 30" stroke="{GREEN}" stroke-width="3"
              stroke-linejoin="round"/><circle cx="104" cy="98" r="6" fill="{BLUE}"/>"""
    presets: ClassVar = {
        "No step is right for all": Preset(
            "The gradient is right, yet the gap depends on the step: curvature spoils large steps, "
            "and rounding spoils small ones. The checker looks at the bottom of the V.",
            subject=TYPED,
        ),
        "A kink is not a bug": Preset(
            "At x = 0 the slope is 0 on one side and y on the other. Any value between is fine.",
            subject=TYPED, f="maximum(x, 0) * y", dx="0", dy="maximum(x, 0)", x=0.0,
        ),
        "One point can hide a bug": Preset(
            "∂f/∂x lacks its factor y, which does no harm at y = 1. So the checker also tries a "
            "point close by, with no round numbers.",
            subject=TYPED, f="x^2 * y", dx="2*x", dy="x^2",
        ),
        "Small is not zero": Preset(
            "A fixed tolerance of 1e-5 would pass this zero gradient. Judged against the error of "
            "the differences themselves, it is plainly wrong.",
            subject=TYPED, f="1e-6 * sin(x * y)", dx="0", dy="0",
        ),
        "Rounding hides the answer": Preset(
            "Beside 1e20, a float cannot show a change of 1. With no evidence, there is no verdict.",
            subject=TYPED, f="1e20 + x + y", dx="1", dy="1",
        ),
        "A bug with no pattern": Preset(
            "No usual slip fits, but W2 is right while W1 and b1 are wrong. So look at the one line "
            "that both of them, and only they, depend on.",
            subject="bug 5",
        ),
    }  # fmt: skip

    subject = Source(
        {f"network, {name}": name for name in planted.BUGS}
        | {"your own formula": TYPED}
        | {name: name for name in ALL_OPS},
        own=(Model, Call),
        label="Subject",
    )
    f = Formula("exp(x) * sin(3*y)", label="f(x, y)")
    dx = Formula("exp(x) * sin(3*y)", label="∂f/∂x")
    dy = Formula("3 * exp(x) * cos(3*y)", label="∂f/∂y")
    x = Slider(-3, 3, value=0.5, step=0.1, label="At x")
    y = Slider(-3, 3, value=1, step=0.1, label="At y")
    order = Slider(1, 2, label="Order")
    backend = precision.backend_choice()
    dtype = precision.dtype_choice()

    @classmethod
    def of(cls, f: Any, *args: Any, **options: Any) -> Self:
        """The evidence for ``wb.check_gradient(f, *args, **options)``, such as ``gradient=``."""
        return cls(subject=Call(f, args, options))

    def _unused(self, v: Values) -> set[str]:
        typed, of_ops = {"f", "dx", "dy", "x", "y"}, {"order", "backend"}
        if not isinstance(v.subject, str):
            return typed | of_ops | {"dtype"}
        return of_ops if v.subject == TYPED else typed if v.subject in ALL_OPS else typed | of_ops

    @classmethod
    def compute(cls, v: Values) -> Result:
        began = time.perf_counter()
        run = _typed if v.subject == TYPED else _op if v.subject in ALL_OPS else _network
        report, source, call = (run if isinstance(v.subject, str) else _own)(v)
        call = f"wb.check_gradient({call})" if call else "model.check_gradient()"
        seconds = time.perf_counter() - began
        head = precision.imports(v if v.subject in ALL_OPS else Values(**vars(v) | {"backend": ""}))
        return Result(
            body=[
                Evidence.of(report),
                text.columns(
                    f"<h3>The code under check</h3><pre>{escape(source)}</pre>",
                    f'<h3>Array by array</h3><div class="wide">{report._table()}</div>',
                ),
            ],
            table=partial(evidence_table, report),
            notice=report.diagnosis,
            check=report,
            ran=f"Comparing {len(report.entries)} derivatives took {1000 * seconds:.0f} ms.",
            footnote="A gap above its grey mark is more than rounding and curvature can explain.",
            code=f"{head}\n\n{source}\n\ncheck = {call}\nprint(check)",
        )


class Evidence(Plots):
    def __init__(self) -> None:
        self._points = {
            name: charts.source(name, "k analytic numeric gap tolerance")
            for name in ("good", "bad")
        }
        self._diagonal, self._curve = (
            charts.source("diagonal", "x"),
            charts.source("curve", "step gap"),
        )
        against = charts.chart(
            "Analytic against numeric", "finite differences", "the gradient", height=270
        )
        against.line("x", "x", color=GREY, line_dash="dashed", source=self._diagonal)
        self._where = where = charts.chart(
            "Where the error lies", "entries, by array", "gap", log="y", height=270
        )
        marks = {}
        for name, label, colour, marker in (
            ("good", "agrees", BLUE, "circle"),
            ("bad", "does not", RED, "x"),
        ):
            on = {
                "source": self._points[name],
                "marker": marker,
                "size": 8,
                "color": colour,
                "line_width": 2,
            }
            marks[label] = against.scatter("numeric", "analytic", **on)
            where.scatter(
                "k", "tolerance", marker="dash", color=GREY, size=8, source=self._points[name]
            )
            where.scatter("k", "gap", **on)
        charts.add_legend(against, marks)
        self._legend = against.legend[0]
        where.xgrid.visible = False
        where.xaxis.ticker = self._ticks = FixedTicker()
        self._steps = steps = charts.chart(
            "", "step h", "gap", log="xy", height=270, y_range=where.y_range
        )
        steps.line("step", "gap", color=GREEN, width=2, source=self._curve)
        steps.scatter("step", "gap", color=GREEN, size=6, source=self._curve)
        self.view = against, steps, where

    def draw(self, report: Report) -> None:
        entries = report.entries
        table = np.array([(e.analytic, e.numeric, e.error, e.tolerance) for e in entries]).reshape(
            -1, 4
        )
        owners = [e.argument for e in entries]
        names = list(dict.fromkeys(owners))
        k = np.arange(len(entries)) + 3 * np.array([names.index(owner) for owner in owners])
        bad = np.array([e.verdict != "right" for e in entries], bool)
        for name, chosen in (("good", ~bad), ("bad", bad)):
            analytic, numeric, gap, tolerance = table[chosen].T
            columns = {"gap": np.fmax(gap, FLOOR), "tolerance": np.fmax(tolerance, FLOOR)}
            charts.fill(
                self._points[name], k=k[chosen], analytic=analytic, numeric=numeric, **columns
            )
        middles = {float(k[np.array(owners) == name].mean()): name for name in names}
        self._where.xaxis.major_label_orientation = (
            0.9 if len("".join(names)) > 30 or len(names) > 6 else 0
        )
        self._ticks.ticks = list(middles)
        self._where.xaxis.major_label_overrides = {
            at: name.replace(" (second order)", "″") for at, name in middles.items()
        }
        slopes = np.append(table[:, :2][np.isfinite(table[:, :2])], 0)
        self._legend.visible = bool(bad.any())
        charts.fill(self._diagonal, x=[slopes.min(), slopes.max()])
        worst = report.worst or next(iter(entries), None)
        curve = worst.curve if worst else np.empty((0, 2))
        charts.fill(self._curve, step=curve[:, 0], gap=np.maximum(curve[:, 1], FLOOR))
        place = worst and (f"in {worst.argument}" if worst.index is None else f"at {worst}")
        self._steps.title.text = f"Gap by step size, {place}" if worst else "Nothing was compared"


def evidence_table(report: Report) -> pd.DataFrame:
    facts = ["analytic", "numeric", "error", "tolerance", "verdict"]
    rows = [[str(entry), *(getattr(entry, name) for name in facts)] for entry in report.entries]
    return pd.DataFrame(rows, columns=["entry", *facts])


def _own(v: Values) -> tuple[Report, str, str]:
    if isinstance(model := v.subject, Model):
        f, by_hand = model._loss.f, model._loss.by_hand
        source = "\n\n".join(source_of(x) for x in (f, by_hand) if x)
        return model.check_gradient(), source, ""
    f, args, options = v.subject.f, v.subject.args, v.subject.options
    source = "\n\n".join(source_of(x) for x in (f, *options.values()) if callable(x))
    more = "".join(f", {k}={name_of(x) if callable(x) else k}" for k, x in options.items())
    return wb.check_gradient(f, *args, **options), source, f"{name_of(f)}, *args{more}"


def _network(v: Values) -> tuple[Report, str, str]:
    source, names = planted.network(v.subject)
    point = [x.astype(v.dtype) for x in names["point"]]
    report = wb.check_gradient(names["loss"], *point, gradient=names["gradient"])
    return report, source, f"loss, *(x.astype({v.dtype!r}) for x in point), gradient=gradient"


def _typed(v: Values) -> tuple[Report, str, str]:
    f, dx, dy = v.f, v.dx, v.dy
    source = (
        f"def f(x, y):\n    return {f.code}\n\ndef gradient(x, y):\n    return {dx.code}, {dy.code}"
    )
    point = np.array([v.x, v.y], v.dtype)
    report = wb.check_gradient(f, *point, gradient=lambda x, y: (dx(x, y), dy(x, y)))
    return report, source, f"f, *np.array([{v.x}, {v.y}], {v.dtype!r}), gradient=gradient"


def _op(v: Values) -> tuple[Report, str, str]:
    op, backend = ALL_OPS[v.subject], precision.backend_of(v)
    definition = (
        op.source
        or f"from functools import partial\n\nop = partial(wb.{v.subject}, backend={backend!r})"
    )
    if op.source and backend != "reference":
        definition += f"\n\nop = wb.function(op, backend={backend!r})"
    args = [
        x if x.dtype.kind == "i" else np.where(abs(x) < 1e-3, x, x.round(2))
        for x in op.example(np.random.default_rng(0))
    ]
    placed = [x if x.dtype.kind == "i" else precision.place(x, v) for x in args]
    lines = [
        str(x.tolist()) if x.dtype.kind == "i" else precision.placing(str(x.tolist()), v)
        for x in args
    ]
    source = "\n".join(
        [
            definition,
            "",
            "args = [",
            *(f"    {line}," for line in lines),
            "]",
        ]
    )
    report = wb.check_gradient(op.on(backend), *placed, order=v.order)
    return report, source, f"op, *args, order={v.order}"
