"""/box-cox: sweep λ over a skewed column, and watch the distribution and the likelihood answer."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
import panel as pn
import panel_material_ui as mui
import param

import workbench as wb
from workbench.arrays.dtypes import widen
from workbench.dashboards.boxcox import words
from workbench.dashboards.boxcox.column import (
    FEW,
    LAMBDAS,
    SHIFTS,
    Shape,
    guarded_cells,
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
)
from workbench.dashboards.parts.uploads import TableUpload
from workbench.data.nonfeatures import is_identifier
from workbench.data.tables import beside
from workbench.ops.registry import OPS
from workbench.studies.rounding import box_cox_errors

FIRST_COLUMN = {"cancer": "area error", "engel": "income", "health": "visits", "wine": "malic_acid"}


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
    lambda2 = Slider(0.0, "Shift λ₂", SHIFTS)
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
        # Rounding would give all such values one result.
        shifted = precision.fetch(widen(placed) + v.lambda2)[column.kept]
        if not (shifted.min() > 0 and shifted.max() < np.inf):
            raise ValueError(
                f"In {v.dtype}, some of “{v.column}” + λ₂ rounds to infinity, or to 0 or less. "
                "Choose a wider dtype."
            )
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
            errors=box_cox_errors(float(typical[1]), v.dtype, v.lambda2),
            guarded=guarded_cells(v.data, v.column),
            notice=words.notice(v, column, shape),
            check=wb.check_gradient(transform, precision.place(typical, v), float(v.lambda1)),
            checked="The gradient in x and λ₁",
            ran=ran,
            footnote=words.footnote(v),
            code=words.code(v, column),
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
        self._open, self._guarded = Shelf(self._charts.view), text.pane(css_classes=["unsaved"])
        return pn.Column(self._open, self._guarded, sizing_mode="stretch_width")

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
        self._guarded.object = text.paragraph(result.guarded, "quiet")

    def _table(self, result: BoxCoxResult) -> pd.DataFrame:
        frame, column = table_of(result.values.data), result.column
        transformed = np.full(len(frame), np.nan)
        transformed[column.rows] = result.after[column.kept]
        return beside(frame, {words.heading(result.values): transformed})


def _numbers(frame: pd.DataFrame) -> list[str]:
    if not (names := [name for name, dtype in frame.dtypes.items() if dtype.kind in "iuf"]):
        raise ValueError(
            "The table has no column of numbers. Check how it is read, or convert one."
        )
    return names
