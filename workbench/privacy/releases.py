"""A release from a declared schema: one deliberate fit, with fresh noise.

Simulations reuse their draws of noise, and two outputs that share one draw reveal the clean weights.
So a model to publish is never taken from a study. It is trained here, anew.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from workbench.arrays.arguments import check_choice
from workbench.data.matching import finder
from workbench.data.schema import Schema
from workbench.privacy.estimators import BoltOnClassifier, NoisyGradientClassifier
from workbench.privacy.models import Model
from workbench.privacy.whitened import WhitenedClassifier, WhitenedRegressor

METHODS: dict[str, Any] = {
    "bolt_on": BoltOnClassifier,
    "noisy_gradient": NoisyGradientClassifier,
    "whitened": WhitenedClassifier,
}
DRAFT = "The schema is a draft, read from the data. Review it, and then declare it public."


def release(
    frame: pd.DataFrame,
    schema: Schema,
    *,
    epsilon: float = 1.0,
    delta: float = 0.0,
    method: str = "bolt_on",
    **estimator_options: Any,
) -> Model:
    """Train a model to publish, by "bolt_on" or, with δ > 0, "noisy_gradient" or "whitened".

    Each call spends ε. The options are that estimator's, with ``class_weight`` keyed by the schema's
    classes. With a seed, a draft schema, class weights from the data or ε = inf, the model says that
    it is not private. A schema with a ``target_range`` needs "whitened".

    >>> from workbench.data import load
    >>> health = load("health")
    >>> release(health.frame, health.schema, epsilon=0.5)
    Model('more_than_one_visit' by bolt_on, ε = 0.5, δ = 0)
    """
    check_choice("method", method, METHODS)
    if not isinstance(schema, Schema):
        raise ValueError(
            "schema must be a wb.data.Schema. Draft one with Schema.infer(frame, target)."
        )
    if schema.target_range and method != "whitened":
        raise ValueError('The schema\'s target is a number. Pass method="whitened", and a delta.')
    estimator = (
        WhitenedRegressor(epsilon=epsilon, delta=delta, target_range=schema.target_range)
        if schema.target_range
        else METHODS[method](epsilon=epsilon, delta=delta, classes=range(len(schema.classes)))
    )
    for option in estimator_options:
        check_choice(
            "An option", option, sorted(set(estimator.get_params()) - {"classes", "target_range"})
        )
    estimator.set_params(**estimator_options)
    if isinstance(estimator_options.get("class_weight"), Mapping):
        estimator.class_weight = _by_position(estimator.class_weight, schema)
    if not schema.width:
        raise ValueError("The schema has no feature. List a category, or give a number's range.")
    estimator.fit(*schema.encode(frame))

    settings = {"method": method} | estimator.get_params()
    if isinstance(weights := settings.get("class_weight"), Mapping):
        settings["class_weight"] = [float(weights.get(k, 1)) for k in estimator.classes]
    public = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in settings.items()
        if name not in ("budget", "classes", "random_state", "target_range")
    }
    caveats = [*estimator.caveats_, DRAFT] if schema.draft else estimator.caveats_
    coef = np.atleast_2d(estimator.coef_).take(_trained_as(schema), axis=1)
    return Model(schema, coef, np.atleast_1d(estimator.intercept_), public, caveats)


def _trained_as(schema: Schema) -> list[int]:
    """For each feature, the one whose weight it gets: "1.10" was trained as an earlier "1.1"."""
    features = list(range(len(schema.numbers)))
    for values in schema.categories.values():
        start, find = len(features), finder(values)
        features += [start + (k if find(x) < 0 else find(x)) for k, x in enumerate(values)]
    return features


def _by_position(weights: Mapping[Any, float], schema: Schema) -> dict[int, float]:
    position = finder(schema.classes)
    if unknown := [name for name in weights if position(name) < 0]:
        raise ValueError(f"class_weight names {unknown}, but the classes are {schema.classes}.")
    return {position(name): weight for name, weight in weights.items()}
