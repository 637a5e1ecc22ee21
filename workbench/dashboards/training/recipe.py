"""From the page's settings to a model, an optimizer and a run, and to the Python that repeats them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from workbench import optim
from workbench.dashboards.parts import uploads
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.settings import Values
from workbench.dashboards.parts.uploads import Unready
from workbench.data.schema import Schema
from workbench.studies.playground import network
from workbench.studies.training.model import Model
from workbench.studies.training.trainer import Trainer, seed_of

OF_NETWORK = ("depth", "width", "activation", "scale", "bias", "normalize", "loss", "batch_size")
OF_RUN = ("optimizer", "rate", "clip")
OPTIMIZERS = ("sgd", "momentum", "adam", "adamw", "rmsprop", "adagrad")
MOMENTUM, SHARPNESS_EVERY = 0.9, 20
MOST_ROWS, MOST_FEATURES = 2000, 128


def model_of(v: Values) -> Model:
    if isinstance(v.data, Unready):
        raise ValueError(v.data.reason)
    if isinstance(v.data, Model):
        return v.data
    target = "" if isinstance(v.data, str) else v.target
    return _network(v.data, target, *(getattr(v, name) for name in OF_NETWORK))


@remember
def _network(data: str | pd.DataFrame, target: str, *settings: Any) -> Model:
    if not isinstance(data, str):
        data = data.sample(MOST_ROWS, random_state=0) if len(data) > MOST_ROWS else data
        if (width := Schema.infer(data, target).width) > MOST_FEATURES:
            raise ValueError(
                f"With a column for each category's value, the table has {width:,}, and this page takes "
                f"{MOST_FEATURES}. Drop some columns, or use wb.problems.network in Python."
            )
    return network(data, target, **dict(zip(OF_NETWORK, settings, strict=True)))


def optimizer(name: str, clip: float | None, rate: float, momentum: float = MOMENTUM) -> Any:
    step = optim.sgd(rate, momentum) if name == "momentum" else getattr(optim, name)(rate)
    return optim.chain(optim.clip_by_global_norm(clip), step) if clip else step


def optimizer_of(v: Values) -> Callable[[float], Any]:
    return partial(optimizer, v.optimizer, v.clip)


def trained(v: Values, paused: list[tuple[Any, Trainer]]) -> Trainer:
    """It goes on from a paused run if one is on the way. That gives what a new one would."""
    every = SHARPNESS_EVERY if v.view == "sharpness" else None
    key = (model := model_of(v)), *(getattr(v, name) for name in OF_RUN), every
    found = (x for k, x in paused if k == key and x.here.step <= v.steps)
    trainer = next(found, None) or Trainer(model, optimizer_of(v)(v.rate), seed_of(0), every)
    others = [pair for pair in paused if pair[1] is not trainer]
    paused[:] = others  # One that raises is not taken up again.
    trainer.reach(v.steps)
    paused[:] = [(key, trainer), *others[:1]]
    return trainer


def code(v: Values, lines: str) -> str:
    if isinstance(v.data, Model):
        make = "# model is yours."
    else:
        options = ", ".join(f"{name}={getattr(v, name)!r}" for name in OF_NETWORK)
        is_table = not isinstance(v.data, str)
        data = f"table, {v.target!r}" if is_table else repr(v.data)
        make = f"model = wb.problems.network(\n    {data}, {options},\n)"
        if is_table and len(v.data) > MOST_ROWS:
            make = f"table = table.sample({MOST_ROWS}, random_state=0)\n{make}"
        make = f"{uploads.loading(v.data, 'table')}\n{make}" if is_table else make
    step = f"sgd(rate, {MOMENTUM})" if v.optimizer == "momentum" else f"{v.optimizer}(rate)"
    step = f"chain(wb.optim.clip_by_global_norm({v.clip}), wb.optim.{step})" if v.clip else step
    return (
        f"import workbench as wb\n\n{make}\n\ndef optimizer(rate):\n    return wb.optim.{step}\n\n"
        f"{lines}"
    )
