"""/box-cox: sweep λ over a skewed column, and watch the distribution and the likelihood answer."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
import panel as pn
import panel_material_ui as mui
import param

import workbench as wb
from workbench.dashboards.boxcox.column import (
    FEW,
    LAMBDAS,
    Column,
    Shape,
    built_in,
    study,
    table_of,
)
from workbench.dashboards.boxcox.plots import BoxCoxResult, Plots
from workbench.dashboards.parts import precision, text
from workbench.dashboards.parts.dashboard import Dashboard, Preset, Values
from workbench.dashboards.parts.layout import Shelf
from workbench.dashboards.parts.memory import forget
from workbench.dashboards.parts.settings import (
    BUTTON,
    Choice,
    Columns,
    Slider,
    Tabs,
    decades,
    split_names,
)
from workbench.dashboards.parts.uploads import TableUpload, loading
from workbench.data.drafting import is_identifier
from workbench.ops.boxcox.reference import FLOOR
from workbench.ops.registry import OPS
from workbench.studies.rounding import box_cox_errors

FIRST_COLUMN = {"cancer": "area error", "engel": "income", "health": "visits", "wine": "malic_acid"}
RESIDUALS = "With a design, λ₁ makes the residuals normal. The plots show the column itself. "


class BoxCox(Dashboard):
    """The Box-Cox transform of a ``column`` of ``data``: a built-in name, or your own DataFrame.

    ``design`` lists the columns that explain it. There, ``codes`` says whether whole numbers with few
    values are "categories" or "numbers". The other settings are lambda1, lambda2, dtype, backend and view.
    """

    _route, _title = "box-cox", "Box-Cox"
    _summary = (
        "Sweep λ until a skewed column turns symmetric. Follow the likelihood to its peak, with "
        "derivatives that stay exact through λ = 0."
    )
    _formula, _table_label = OPS["box_cox"].formula, "Transformed table as CSV"

    _presets: ClassVar = {
        "The best power": Preset(
            "At the likelihood's peak the long tail is gone, and the Q-Q plot is nearly straight.",
            lambda1=-0.45,
        ),
        "A design changes the answer": Preset(
            "It is the residuals that should be normal. Food spending alone asks for a logarithm or "
            "less. Once income explains most of it, a much milder power will do.",
            data="engel",
            column="food",
            design="income",
            lambda1=0.7,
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
    design: Any = Columns("Design: what explains it")
    codes = Choice(
        f"Whole numbers with up to {FEW} values are", {k: k for k in ("categories", "numbers")}
    )
    dtype = precision.dtype_choice()
    backend = precision.backend_choice()
    view = Tabs("View", {"plots": "Plots", "table": "Table"})

    @param.depends("data", watch=True, on_init=True)
    def _offer_columns(self) -> None:
        forget(self.data)
        frame = table_of(self.data)
        numbers = _numbers(frame)
        self.param["column"].options = {name: name for name in numbers}
        self.param["design"].options = list(frame.columns)
        self._preview_due, self.design = True, ""
        if isinstance(self.data, str):
            self.column = FIRST_COLUMN[self.data]
        else:
            self.column = next((n for n in numbers if not is_identifier(n, frame[n])), numbers[0])

    def _unused(self) -> set[str]:
        return set() if self.design else {"codes"}

    @classmethod
    def _compute(cls, values: Values) -> BoxCoxResult:
        v = values
        column = study(v.data, v.column, v.design, v.codes, v.lambda2)

        def transform(x: np.ndarray, lambda1: Any) -> Any:
            return wb.box_cox(x, lambda1, v.lambda2, backend=precision.backend_of(v))

        placed = precision.place(column.x, v)
        after, ran = precision.timed(lambda: transform(placed, v.lambda1), v)
        if not np.abs(after).max() < 1e30:
            raise ValueError(
                f"At λ₁ = {v.lambda1:g} the values are too large to draw in {v.dtype}. Move it "
                "towards 0, or choose a wider dtype."
            )
        smallest, *typical, largest = column.typical
        grid = np.geomspace(smallest + v.lambda2, largest + v.lambda2, 150) - v.lambda2
        curve, pullback = wb.vjp(transform, precision.place(grid, v), np.full_like(grid, v.lambda1))
        curve, by_data, by_lambda = map(precision.fetch, (curve, *pullback(np.ones_like(curve))))
        return BoxCoxResult(
            values=v,
            column=column,
            after=after,
            shape=(shape := Shape.of(after)),
            tangent=wb.value_and_grad(column.fit.log_likelihood)(float(v.lambda1)),
            curves={"x": grid, "value": curve, "by_data": by_data, "by_lambda": by_lambda},
            errors=box_cox_errors(float(typical[1] + v.lambda2), v.dtype),
            notice=_notice(v, column, shape),
            check=wb.check_gradient(transform, precision.place(typical, v), float(v.lambda1)),
            checked="The gradient in x and λ₁",
            ran=ran,
            footnote=RESIDUALS * bool(v.design)
            + (f"Data: {built_in(v.data).credit}" if isinstance(v.data, str) else ""),
            code=_code(v, column),
            downloads=("csv", "html") if v.view == "plots" else ("csv",),
        )

    def _build(self) -> pn.viewable.Viewable:
        self._upload = TableUpload("Upload a table", self._take, self._show_busy)
        best = mui.Button(label="Move λ₁ to the peak", on_click=self._go_to_peak, **BUTTON)
        self._add_control(self._upload.button, after="data")
        self._add_control(best, after="lambda1")
        self._charts, self._preview = Plots(), text.pane()
        table = pn.Column(self._upload.form, self._preview, sizing_mode="stretch_width")
        self._tabs = {"plots": self._charts.view, "table": table}
        self._open = Shelf(self._charts.view)
        return self._open

    def _take(self, frame: pd.DataFrame | None) -> None:
        if frame is None:
            self._choose_all({"view": "table"})
            self._preview.object, self._preview_due = "", True
        else:
            _numbers(frame)
            self._choose_all({"data": frame, "view": "table"})

    def _go_to_peak(self, _: Any) -> None:
        if isinstance(result := self._result, BoxCoxResult):
            peak = round(result.column.fit.lambda1, 6)
            self._choose("lambda1", min(max(peak, LAMBDAS[0]), LAMBDAS[-1]))

    def _show_settings(self) -> None:
        super()._show_settings()
        if self.view == "table" and self._preview_due:
            self._preview.object, self._preview_due = text.preview(table_of(self.data), 10), False
        self._open.bring_forward(self._tabs[self.view])

    def _draw(self, result: BoxCoxResult) -> None:
        self._charts.draw(result)

    def _table(self, result: BoxCoxResult) -> pd.DataFrame:
        v, frame = result.values, table_of(result.values.data)
        transformed = np.full(len(frame), np.nan)
        transformed[np.isfinite(frame[v.column].to_numpy(float, na_value=np.nan))] = result.after
        name = (
            f"{v.column} (Box-Cox {v.lambda1:g}{f' after adding {v.lambda2:g}' * bool(v.lambda2)})"
        )
        frame.insert(frame.shape[1], name, transformed, allow_duplicates=True)
        return frame


def _numbers(frame: pd.DataFrame) -> list[str]:
    if not (names := [name for name, dtype in frame.dtypes.items() if dtype.kind in "iuf"]):
        raise ValueError(
            "The table has no column of numbers. Check how it is read, or convert one."
        )
    return names


def _signed(x: float, digits: int) -> str:
    return f"{x:z.{digits}f}".replace("-", "−")


def _notice(v: Values, column: Column, after: Shape) -> str:
    fit, design = column.fit, split_names(v.design)
    low, high = fit.interval
    where = (
        "inside it" if low <= v.lambda1 <= high else "too high" if v.lambda1 > high else "too low"
    )
    given = " and ".join(
        f"“{name}”" + " (as categories)" * (name in column.factors) for name in design
    )
    clamped = (
        f" There are {column.clamped:,} values below {FLOOR:g}, so they are clamped to that and left "
        "out of the fit. Raise λ₂ to keep them."
    )
    digits = int(np.clip(np.ceil(0.5 - np.log10(high - low)), 2, 6))  # Enough to show the interval.
    best, left, right, yours = (_signed(x, digits) for x in (fit.lambda1, low, high, v.lambda1))
    skewed, now = _signed(column.shape.skewness, 2), _signed(after.skewness, 2)
    missing = fit.dropped - column.clamped
    return (
        f"The likelihood for “{v.column}”{f', given {given},' * bool(design)} peaks at λ₁ = "
        f"{best}, with a 95% interval from {left} to {right}. Your λ₁ = {yours} is {where}, and "
        f"takes the skewness from {skewed} to {now}."
        + clamped * bool(column.clamped)
        + f" Rows left out for a missing value: {missing:,}." * bool(missing)
    )


def _code(v: Values, column: Column) -> str:
    load = (
        f"data = wb.data.load({v.data!r}).frame"
        if isinstance(v.data, str)
        else loading(v.data, "data")
    )
    design = f"table[{split_names(v.design)}]" if v.design else "None"
    design += f".astype({dict.fromkeys(column.factors, 'category')})" * bool(column.factors)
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
typical = np.nanquantile(kept, [0.1, 0.5, 0.9])
check = wb.check_gradient(transform, {precision.placing("typical", v)}, {float(v.lambda1)})
print(fit.lambda1, fit.interval, check)"""
