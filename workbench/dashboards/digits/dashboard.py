"""/precision: the line where a formula loses its digits, and what a repair gains."""

import re
from collections.abc import Mapping
from functools import cache, partial
from typing import Any, ClassVar, Self

import numpy as np

import workbench as wb
from workbench.checks.precision.given import float_named
from workbench.dashboards.digits import listing
from workbench.dashboards.digits.plots import Digits
from workbench.dashboards.parts import text
from workbench.dashboards.parts.calls import Call, name_of, source_of
from workbench.dashboards.parts.dashboard import Dashboard
from workbench.dashboards.parts.fields import Source
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Choice, Formula, Number, Toggle, Values
from workbench.dashboards.parts.state import Preset
from workbench.plots.palette import BLUE, GREY, RED
from workbench.studies.failures import FAILURES
from workbench.studies.rounding import DTYPES, digits_by_scale

AS_GIVEN = "as given"
_FIRST, _LARGEST = FAILURES["softplus"], 1e300


class Precision(Dashboard):
    """The digits of a ``formula``: a famous failure's name, or "typed" for ``f``, a text in x.

    It is checked at ``x`` in a ``dtype``, with its ``gradient`` or without, and mapped from ``low``
    to ``high``.
    """

    _route, _title = "precision", "Precision"
    _summary = (
        "Type a formula, or pick a famous failure. See the line that loses its digits or makes a "
        "NaN, in each dtype, and what a repair gains."
    )
    _formula = (
        r"\text{digits} = -\log_{10} \frac{|\hat{y} - y|}{|y|}, \qquad "
        r"\text{a step } f \text{ loses } \log_{10} \left|\frac{x f'(x)}{f(x)}\right|"
    )
    _sketch = f"""
        <path d="M10 102H230" stroke="{GREY}"/><g fill="none" stroke-width="3" stroke-linejoin="round">
        <path d="M10 16H230" stroke="{BLUE}"/>
        <path d="M10 98H40L62 78L70 84L92 56L102 60L128 28L146 24H196L200 98H230" stroke="{RED}"/></g>"""
    _with_f: ClassVar = {"formula": "typed"}
    presets: ClassVar = {
        "Near equals cancel": Preset(
            "Both means are near nine million, where float32 counts in ones. They differ by 2/3, "
            "so only rounding is left. Subtracting the mean first keeps the numbers small.",
            formula="variance",
            **{k: x for k, x in FAILURES["variance"]._asdict().items() if k not in ("title", "f")},
        ),
        "Half precision overflows early": Preset(
            "float16 ends at 65,504, which exp passes at 11.1. The answer, 12, would have fitted.",
            dtype="float16",
            x=12,
        ),
        "Only the gradient is NaN": Preset(
            "The length of a zero vector is 0, but the slope of a root at 0 is infinite, and the chain "
            "rule multiplies it by 0. Untick the gradient, and nothing is wrong.",
            formula="length",
            **{k: x for k, x in FAILURES["length"]._asdict().items() if k not in ("title", "f")},
        ),
        "float64 is not always enough": Preset(
            "1 + 1e-20 is 1 in float64 too, so comparing with it would show nothing. The check raises "
            "its own precision until the answer settles.",
            formula="typed",
            f="log(1 + x)",
            dtype="float64",
            x=1e-20,
            low=1e-24,
            high=1,
        ),
    }

    formula = Source(
        {x.title: name for name, x in FAILURES.items()} | {"type your own": "typed"},
        own=(Call,),
        label="Formula",
    )
    f = Formula("(exp(x) - 1) / x", label="f(x)")
    dtype = Choice([*DTYPES, AS_GIVEN], value=_FIRST.dtype, label="Dtype")
    x = Number(-_LARGEST, _LARGEST, value=_FIRST.x, label="x (or click on a curve)")
    low = Number(-_LARGEST, _LARGEST, value=_FIRST.low, label="Plot from")
    high = Number(-_LARGEST, _LARGEST, value=_FIRST.high, label="to")
    gradient = Toggle(False, label="Check the gradient too")

    @classmethod
    def of(cls, f: Any, *args: Any, dtype: Any = None, gradient: bool = False) -> Self:
        """The digits of your own ``f(*args)``. The options are those of `wb.check_precision`."""
        name = AS_GIVEN if dtype is None else float_named(dtype).name
        return cls(formula=Call(f, args), dtype=name, gradient=gradient)

    @classmethod
    def _implied(cls, name: str, v: Values) -> Mapping[str, Any]:
        if name != "formula" or isinstance(v.formula, Call):
            return {}
        if v.formula == "typed":
            return {"dtype": "float32", "x": 1e-6, "low": 1e-18, "high": 100, "gradient": False}
        return {k: x for k, x in FAILURES[v.formula]._asdict().items() if k not in ("title", "f")}

    def _unused(self, v: Values) -> set[str]:
        if isinstance(v.formula, Call):
            return {"f", "x", "low", "high"}
        return set() if v.formula == "typed" else {"f"}

    def _on_pick(self, point: str) -> None:
        v, x = self._values, float(point.partition(",")[0])
        if not isinstance(v.formula, Call):
            self._set({"x": float(f"{Digits.placed_at(x, v.low, v.high):.3g}")})

    @classmethod
    def compute(cls, v: Values) -> Result:
        is_own, dtype = isinstance(v.formula, Call), None if v.dtype == AS_GIVEN else v.dtype
        if is_own:
            f, args = v.formula.f, v.formula.args
        else:
            f, args = v.f if v.formula == "typed" else FAILURES[v.formula].f, (np.float64(v.x),)
        if v.formula == "typed" and not re.search(r"\bx\b", v.f.text):
            raise ValueError(f"f must hold x, but it is {v.f.text!r}.")
        report = wb.check_precision(f, *args, dtype=dtype, gradient=v.gradient)
        if (evidence := report._evidence) is None:
            raise ValueError(report.diagnosis)
        repair = report._repair
        mended = repair.function if repair and repair.scale == 1 else None
        top = listing.beside_graph(report, None if v.formula == "typed" else f)

        def curves() -> list[Any]:
            if is_own:
                leaves = [x.value for x in evidence.run.inputs]
                pairs = [(f, args), *([(mended, leaves)] if mended else [])]
                maps = [digits_by_scale(*pair, gradient=v.gradient) for pair in pairs]
            else:
                span = v.low, v.high
                maps = [wb.precision_map(g, span, gradient=v.gradient) for g in (f, mended) if g]
            return [top, Digits.of(report, maps, 1 if is_own else v.x)]

        return Result(
            body=[top, text.paragraph("The curves are being measured…", "quiet")]
            if is_own
            else curves(),
            later=curves if is_own else None,
            table=lambda: report.nodes.drop(columns="file"),
            table_label="Steps as CSV",
            notice=f"{report.verdict.capitalize()}. {report.diagnosis}",
            check=cache(partial(wb.check_gradient, f, *args)),
            checked="In float64 the gradient" if not is_own else "The gradient",
            ran=f"Compared with {report.method}.",
            footnote=(
                "A result that is not finite has no digits. A curve stops where its dtype cannot hold "
                "the input or the answer. The sizes are those of the exact run."
                + (
                    " A repaired function keeps the branches that yours took as given."
                    if is_own
                    else ""
                )
            ),
            code=_code(v, f, dtype),
        )


def _code(v: Values, f: Any, dtype: str | None) -> str:
    name, options = name_of(f), f"dtype={dtype!r}, gradient={v.gradient}"
    source = f"def f(x):\n    return {v.f.code}" if v.formula == "typed" else source_of(f)
    if isinstance(v.formula, Call):
        calls = (
            f"report = wb.check_precision({name}, *args, {options})\nprint(report, report.nodes)"
        )
    else:
        calls = f"""x = np.float64({v.x!r})
report = wb.check_precision({name}, x, {options})
digits = wb.precision_map({name}, ({v.low!r}, {v.high!r}), gradient={v.gradient})
check = wb.check_gradient({name}, x)
print(report, report.nodes, digits, check)"""
    return f"import numpy as np\nimport workbench as wb\n\n{source}\n\n{calls}"
