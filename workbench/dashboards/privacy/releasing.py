"""The release's tab: train a model to publish, and keep count of the ε spent.

The button carries the name of the order that the tab has put in words. It trains on that and on nothing
else, once. The page keeps each release as its order, its table's name and its model's file.
"""

import io
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

import workbench as wb
from workbench.dashboards.parts import text
from workbench.dashboards.parts.background import explain
from workbench.dashboards.parts.results import Result
from workbench.dashboards.parts.settings import Values, tick
from workbench.dashboards.parts.uploads import File
from workbench.dashboards.privacy import shared, worth
from workbench.dashboards.privacy.dataset import (
    census,
    classes_of,
    counted,
    dataset_of,
    misfits,
    name_of,
)
from workbench.dashboards.privacy.describing import fingerprint
from workbench.dashboards.privacy.predicting import check_size, describe, with_trial
from workbench.privacy.models import Model, model_text

DRAFT = (
    "The schema is a draft, so the model would not be private. Declare it under Table and schema."
)


def uses(v: Values) -> set[str]:
    return {"data", "method", "tuning", "epsilon", "delta", *_options(v)}


def _options(v: Values) -> dict[str, Any]:
    if v.tuning == "defaults":
        return {}
    if v.method == "bolt_on":
        chosen, has_threshold = shared.training(v), shared.has_threshold(v)
    else:
        chosen = {"reg_lambda": v.reg_lambda} if v.method == "noisy_gradient" else {}
        has_threshold = len(classes_of(v.data)) == 2
    return chosen | ({"threshold": v.threshold} if has_threshold else {})


def _request(v: Values) -> dict[str, Any]:
    return {"epsilon": v.epsilon, "delta": v.delta, "method": v.method, **_options(v)}


def order_of(v: Values) -> str:
    """A name for all that decides a release, but for its noise."""
    return fingerprint(v, vars(dataset_of(v.data).schema), _request(v))


def _is_taken(v: Values, order: str) -> bool:
    return any(made["order"] == order for made in v.releases)


def compute(v: Values) -> Result:
    data = dataset_of(v.data)
    schema = data.schema
    notice = [
        f"A release is no simulation. It trains anew on all {len(data.frame):,} rows, with fresh noise."
    ]
    if not schema.draft:
        notice.append(f"It spends its ε. {shared.in_plain_words(v.epsilon, v.delta)}")
    if _options(v):
        notice.append(
            "Settings that were chosen by looking at these rows are outside the guarantee."
        )
    columns = [*schema.numbers, *schema.categories]
    about = [
        text.paragraph(f"It predicts “{schema.target}” from {census(v.data)}.", "plain"),
        text.paragraph(
            f"The file will describe {counted(len(columns), 'column')}: {', '.join(columns)}.",
            "plain",
        ),
        text.paragraph(" ".join(misfits(v.data)), "lesson"),
        text.errors([DRAFT] if schema.draft else []),
    ]
    check, check_code = shared.check_on(v.data, _options(v).get("loss", "logistic"), v.reg_lambda)
    result = Result(
        body=[
            f'<div class="order">{"".join(about)}</div>',
            button(v, order_of(v)),
        ],
        is_handout=False,
        notice=" ".join(notice),
        check=check,
        checked=shared.CHECKED,
        footnote=f"A model file holds the noisy weights, the schema and the settings.{shared.credit(v.data)}",
        code=f"""{shared.IMPORTS}

{shared.loading(v.data)}
# Each run of the next line is one more release, and spends its ε.
model = wb.privacy.release(frame, schema, {shared.keywords(_request(v))})
predictions = model.predict(frame)  # Keep it with model.save(path), for wb.privacy.load_model(path).
{check_code}
print(model, check)""",
    )
    return with_models(result, v)


def button(v: Values, order: str) -> str:
    is_taken = _is_taken(v, order)
    state = "disabled" if is_taken and v.again != order else ""
    # It is not the button itself, where the second half of a double click would land.
    again = tick(f'data-do="again" data-about="{order}"', "Spend this ε again", v.again == order)
    main = text.button("Release a model", "release", order, f'class="main" {state}')
    return text.row(main, again if is_taken else "")


def train(v: Values) -> tuple[Model, pd.DataFrame]:
    data = dataset_of(v.data)
    check_size(len(data.frame), data.schema)
    return wb.privacy.release(data.frame, data.schema, **_request(v)), data.frame


def release(v: Values, order: str, tabs: Sequence[Any]) -> dict[str, str] | None:
    """Each of the tabs that release has `order_of` and `train`."""
    if _is_taken(v, order) and v.again != order:
        return None
    try:
        if not (meant := [tab for tab in tabs if _offers(tab, v, order)]):
            raise ValueError(shared.BEHIND)
        model, frame = meant[0].train(v)
    except Exception as error:
        raise ValueError(f"{explain(error)} Nothing was spent.") from None
    return {"order": order, "table": name_of(frame), "file": model_text(model)}


def _offers(tab: Any, v: Values, order: str) -> bool:
    try:
        return tab.order_of(v) == order
    except (AttributeError, ValueError):  # It has no table, or no schema.
        return False


def with_models(result: Result, v: Values) -> Result:
    """The result, followed by this visit's releases, their total, and predictions."""
    files = {f"model-{k}.json": made["file"].encode for k, made in enumerate(v.releases, start=1)}
    models = [wb.privacy.load_model(io.StringIO(made["file"])) for made in v.releases]
    rows = [
        text.row(
            text.download(name, name),
            text.paragraph(
                describe(model, f"from {made['table']}"), "plain" if model.private else "error"
            ),
        )
        for name, model, made in zip(files, models, v.releases, strict=True)
    ]
    epsilon, delta = (math.fsum(m.settings[name] for m in models) for name in ("epsilon", "delta"))
    words = [
        f"Releases in this visit: {len(models)}, with ε = {epsilon:g} and δ = {delta:g} in all.",
        "The page knows only of this visit. Add what you or others have released from the same rows.",
    ]
    if not all(model.private for model in models):
        words.insert(1, "Publishing one that is not private voids that total.")
    scored = [worth.markup(model) for model in models[-1:] if model.scores is not None]
    body = [*result.body, *rows, *scored, text.paragraph(" ".join(words), "lesson ledger")]
    latest = File(name := [*files][-1], files[name]()) if models else None
    return with_trial(
        replace(result, body=body, files=files), v.model or latest, v.rows, bool(v.model)
    )
