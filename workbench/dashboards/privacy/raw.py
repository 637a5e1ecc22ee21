"""The tab for a raw table: choose the column and ε, and release a model with its own private scores."""

from html import escape
from typing import Any

import pandas as pd

import workbench as wb
from workbench.dashboards.parts import text, uploads
from workbench.dashboards.parts.fields import join_names
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Values
from workbench.dashboards.parts.uploads import Unready
from workbench.dashboards.privacy import describing, releasing, shared
from workbench.dashboards.privacy.dataset import counted, dataset_of, name_of
from workbench.dashboards.privacy.predicting import MOST_CELLS
from workbench.data.matching import column_named, key, meaning
from workbench.data.misfits import some
from workbench.data.tables.overrides import split_names
from workbench.privacy.models import Model
from workbench.privacy.outlining import MOST_CATEGORIES

FORMULA = (
    r"\mu_{\text{step}} = \frac{\Delta}{\sigma}, \qquad \mu^2 = \mu_{\text{schema}}^2 + "
    r"\max\left(\mu_{\text{whitening}}^2 + \mu_{\text{descent}}^2,\; \mu_{\text{scores}}^2\right)"
)
DELTA = 1e-6  # Where the slider is at 0, which Gaussian noise cannot give.
MOST_CLASSES, FEWEST_ROWS = 20, 10  # For the classes that are suggested, and for each of them.
BOXES = {
    "classes": "Its classes, which are public. Empty for a number",
    "without": "Columns to leave out",
}


def uses(v: Values) -> set[str]:
    return {"data", "epsilon", "delta"}


def form(v: Values) -> str:
    overrides = describing.overrides(v)
    if type(v.data) is Unready:
        return text.errors([v.data.reason]) + overrides
    held, typed = describing.as_typed(v.data), _typed(v)
    boxes = (
        f'<label class="long"><span>{label}</span><input data-do="declare" data-about="{name}" '
        f'value="{escape(typed[name])}" spellcheck="false"></label>'
        for name, label in BOXES.items()
    )
    folded = overrides and f"<details><summary>How the file is read</summary>{overrides}</details>"
    return _preview(held.frame) + folded + text.row(describing.targets(held), *boxes)


@remember
def _preview(frame: pd.DataFrame) -> str:
    return text.preview(frame, 2)


def declared(v: Values, name: str, typed: str) -> dict[str, Any]:
    """The page's ``declared`` after a box is filled. It holds for this table and this target."""
    subject = describing.subject(v)
    return v.declared | {subject: v.declared.get(subject, {}) | {name: typed[: describing.LONGEST]}}


def _typed(v: Values) -> dict[str, str]:
    """What the user has typed, or else what the table suggests."""
    held = describing.as_typed(v.data)
    suggested = {"classes": _suggested(held.frame, held.target), "without": ""}
    if not (isinstance(v.data, Unready) or v.upload or describing.is_described(v)):
        schema = dataset_of(v.data).schema  # Its other columns may give the target away.
        used = {key(name) for name in (schema.target, *schema.numbers, *schema.categories)}
        others = [name for name in held.frame if key(name) not in used]
        suggested = {"classes": join_names(schema.classes or ()), "without": join_names(others)}
    return suggested | v.declared.get(describing.subject(v), {})


@remember
def _suggested(frame: pd.DataFrame, target: str) -> str:
    counts = (column := column_named(frame, target)).value_counts()
    if len(counts) > MOST_CLASSES and column.dtype.kind in "iuf":
        return ""
    common = counts.index[counts >= FEWEST_ROWS][:MOST_CLASSES]
    distinct = {meaning(x): x for x in common[::-1].tolist()}.values()
    names = (int(x) if isinstance(x, float) and x.is_integer() else x for x in distinct)
    return join_names(sorted(names, key=lambda x: (key(x), 0) if isinstance(x, str) else ("", x)))


def _request(v: Values) -> tuple[pd.DataFrame, list[str], dict[str, Any]]:
    """The table, the columns to leave out, and the keywords of the call."""
    held, typed = describing.as_typed(v.data), _typed(v)
    classes, without = (
        [x.strip() for x in split_names(typed[name]) if x.strip()] for name in BOXES
    )
    without = [column_named(held.frame, name).name for name in without]
    options = {"target": held.target, "classes": classes or None, "epsilon": v.epsilon}
    return held.frame, without, options | {"delta": v.delta or DELTA}


def order_of(v: Values) -> str:
    return describing.fingerprint(v, *_request(v)[1:])


def train(v: Values) -> tuple[Model, pd.DataFrame]:
    frame, without, options = _request(v)
    if len(frame) * (frame.shape[1] + min(MOST_CATEGORIES, 10 * frame.shape[1])) > MOST_CELLS:
        raise ValueError(
            f"{len(frame):,} rows of so many columns are too much for a page. Use the Python below."
        )
    return wb.privacy.release_table(frame.drop(columns=without), **options), frame


def compute(v: Values) -> Result:
    if type(v.data) is Unready:
        return releasing.with_models(
            Result(notice="There is nothing to train on yet.", is_handout=False), v
        )
    frame, without, options = _request(v)
    classes = options["classes"]
    kind = f"is one of {some([f'“{x:.40}”' for x in classes])}" if classes else "is a number"
    about = (
        f"From {name_of(frame)}, with {counted(len(frame), 'row')}, it predicts “{options['target']}”, "
        f"which {kind}. To release is to declare that, the row count and the columns' names public."
    )
    dropping = f".drop(columns={without!r})" if without else ""
    result = Result(
        body=[
            f'<div class="order">{text.paragraph(about, "plain")}</div>',
            releasing.button(v, order_of(v)),
        ],
        is_handout=False,
        labels={"delta": f"δ (0 stands for {DELTA:g})"},
        notice=(
            "One release pays for the ranges, the categories, the model and its scores. "
            f"{shared.in_plain_words(v.epsilon, options['delta'])}"
        ),
        footnote=(
            "The preview and the suggested classes are read from the rows, so they are for your eyes only. "
            "Precision, recall and F1 are the second class's, or means over more than two."
        ),
        code=f"""import workbench as wb

{uploads.loading(frame, "frame")}
# Each run of the next line is one more release, and spends its ε.
model = wb.privacy.release_table(frame{dropping}, {shared.keywords(options)})
print(model, model.spending, model.coefficients)  # Keep it with model.save(path).""",
    )
    return releasing.with_models(result, v)
