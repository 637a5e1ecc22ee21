"""/box-cox: sweep λ over a skewed column, and watch the distribution and the likelihood answer."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

import workbench as wb
from workbench.arrays.dtypes import widen
from workbench.dashboards.boxcox import words
from workbench.dashboards.boxcox.column import (
    FEW,
    LAMBDAS,
    SHIFTS,
    Shape,
    guarded_cells,
    kinds_of,
    study,
    table_of,
)
from workbench.dashboards.boxcox.plots import Transformed
from workbench.dashboards.parts import precision, text, uploads
from workbench.dashboards.parts.dashboard import Dashboard
from workbench.dashboards.parts.fields import (
    Column,
    Several,
    Source,
    Tabs,
    split_names,
)
from workbench.dashboards.parts.memory import forget, remember
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Choice, Slider, Values
from workbench.dashboards.parts.state import Preset
from workbench.dashboards.parts.uploads import Unready, Upload
from workbench.data.nonfeatures import is_identifier
from workbench.data.tables import beside
from workbench.ops.registry import OPS
from workbench.plots.palette import BLUE, ORANGE

FIRST_COLUMN = {"cancer": "area error", "engel": "income", "health": "visits", "wine": "malic_acid"}


def _columns(v: Values, kinds: str = "") -> list[str]:
    """With no table there are none, and any names stand, for the next table that has them."""
    if isinstance(v.data, Unready):
        return []
    return [name for name, kind in kinds_of(v.data).items() if not kinds or kind in kinds]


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
    _formula = OPS["box_cox"].formula

    _sketch = f"""
        <path d="M10 100C16 100 18 12 30 12C48 12 44 98 150 100Z" fill="{ORANGE}" opacity=".55"/>
        <path d="M90 100C135 100 135 30 160 30S185 100 230 100Z" fill="{BLUE}" opacity=".6"/>"""
    presets: ClassVar = {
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

    upload = Upload()
    data = Source(
        {
            "breast cancer": "cancer",
            "Engel's budgets": "engel",
            "RAND health": "health",
            "wine": "wine",
        },
        own=(pd.DataFrame, Unready),
        label="Data",
    )
    column = Column(partial(_columns, kinds="iuf"), value=FIRST_COLUMN["cancer"], label="Column")
    lambda1 = Slider(LAMBDAS, value=0, label="Power λ₁")
    lambda2 = Slider(SHIFTS, label="Shift λ₂")
    design = Several(_columns, value="", label="Design: what explains it")
    codes = Choice(["categories", "numbers"], label=f"Whole numbers with up to {FEW} values are")
    dtype = precision.dtype_choice()
    backend = precision.backend_choice()
    view = Tabs({"Plots": "plots", "Table": "table"})

    @classmethod
    def _implied(cls, name: str, v: Values) -> Mapping[str, Any]:
        if name == "upload":
            if isinstance(table := v.upload.table, Unready):
                return {"data": table, "view": "table"}
            try:
                kinds = kinds_of(table)
            except ValueError as error:
                return {"data": Unready(str(error)), "view": "table"}
            # A choice of columns holds for as long as the table has them.
            kept = {"column": v.column} if kinds.get(v.column, "O") in "iuf" else {}
            design = [name for name in split_names(v.design) if name in kinds]
            return {"data": table, "design": design, "view": "table"} | kept
        if name != "data" or isinstance(v.data, Unready):
            return {}
        if isinstance(v.data, str):
            return {"column": FIRST_COLUMN[v.data], "design": ""}
        forget(v.data)
        frame, numbers = table_of(v.data), _columns(v, "iuf")
        column = next((n for n in numbers if not is_identifier(n, frame[n])), numbers[0])
        return {"column": column, "design": ""}

    def _unused(self, v: Values) -> set[str]:
        if isinstance(v.data, Unready):
            return {"column", "design", "codes"}
        return set() if v.design else {"codes"}

    def _buttons(self) -> Mapping[str, str]:
        peak = text.button("Move λ₁ to the peak", "peak")
        return {"data": uploads.button("upload", "Upload a table"), "lambda1": peak}

    def _form(self, v: Values) -> str:
        if v.view != "table":
            return ""
        is_upload = isinstance(v.data, Unready) or (v.upload and v.data is v.upload.table)
        preview = "" if isinstance(v.data, Unready) else _preview(v.data)
        return uploads.form("upload", v.upload if is_upload else None) + preview

    def _on_peak(self, _: str) -> None:
        if not isinstance((v := self._values).data, Unready):
            peak = round(study(v.data, v.column, v.design, v.codes, v.lambda2).fit.lambda1, 6)
            self._set({"lambda1": min(max(peak, LAMBDAS[0]), LAMBDAS[-1])})

    @classmethod
    def compute(cls, v: Values) -> Result:
        if isinstance(v.data, Unready):
            raise ValueError(v.data.reason)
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
        shape, body = (
            Shape.of(after),
            [text.paragraph(guarded_cells(v.data, v.column), "quiet unsaved")],
        )
        if v.view == "plots":
            curves = {"x": grid, "value": curve, "by_data": by_data, "by_lambda": by_lambda}
            tangent = wb.value_and_grad(column.fit.log_likelihood)(v.lambda1)
            body = [Transformed.of(v, column, shape, tangent, curves), *body]  # type: ignore[list-item]

        def table() -> pd.DataFrame:
            transformed = np.full(len(frame := table_of(v.data)), np.nan)
            transformed[column.rows] = after[column.kept]
            return beside(frame, {words.heading(v): transformed})

        return Result(
            body=body,
            table=table,
            table_label="Transformed table as CSV",
            notice=words.notice(v, column, shape),
            check=cache(
                partial(wb.check_gradient, transform, precision.place(typical, v), v.lambda1)
            ),
            checked="The gradient in x and λ₁",
            ran=ran,
            footnote=words.footnote(v),
            code=words.code(v, column),
            is_handout=v.view == "plots",
        )


@remember
def _preview(data: Any) -> str:
    return text.preview(table_of(data), 10)
