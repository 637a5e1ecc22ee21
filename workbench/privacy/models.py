"""A release: one deliberate fit with fresh noise, in a file that holds nothing but what is public.

Simulations reuse their draws of noise, and two outputs that share one draw reveal the clean weights.
So a model to publish is never taken from a study. It is trained here, anew.
"""

import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from workbench.arrays.arguments import check_choice, check_number
from workbench.data import documents
from workbench.data.matching import finder, finder_by_spelling
from workbench.data.schema import Schema, features_of, schema_from
from workbench.privacy.estimators import BoltOnClassifier, NoisyGradientClassifier
from workbench.privacy.linear import choose, probabilities
from workbench.privacy.recipe import Recipe

METHODS: dict[str, Any] = {"bolt_on": BoltOnClassifier, "noisy_gradient": NoisyGradientClassifier}
DRAFT = "The schema is a draft, read from the data. Review it, and then declare it public."


@dataclass(frozen=True, eq=False)
class Model:
    """Noisy weights, with the schema and settings that made them. It is ``private`` without ``caveats``."""

    schema: Schema
    coef: np.ndarray  # (1, features) for two classes, or else (classes, features).
    intercept: np.ndarray
    settings: dict[str, Any]
    caveats: list[str]

    @property
    def private(self) -> bool:
        return not self.caveats

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        """One of the schema's classes for each row. The target column need not be there."""
        classes = self.schema.classes
        names = np.array(classes, None if len(set(map(type, classes))) == 1 else object)
        return names[choose(self._scores(frame), logit(self.settings["threshold"]))]

    def predict_proba(self, frame: pd.DataFrame) -> np.ndarray:
        """The probability of each of the schema's classes, of shape (rows, classes)."""
        if self.settings.get("loss") == "huber":
            raise ValueError(
                "The Huber loss gives no probabilities. Use predict, or a logistic model."
            )
        return probabilities(self._scores(frame))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file for `load_model`. A failure leaves the old file whole."""
        documents.write(path, model_text(self))

    def _scores(self, frame: pd.DataFrame) -> np.ndarray:
        recipe = Recipe(data_norm=self.settings["data_norm"])
        # A file may give "1.1" and "1.10" different weights, and prediction has no bound to keep.
        X = features_of(frame, self.schema, finder_by_spelling)
        return recipe.scores(X, self.coef, self.intercept)

    def __repr__(self) -> str:
        s = self.settings
        claim = f"ε = {s['epsilon']:g}, δ = {s['delta']:g}" if self.private else "NOT private"
        return " ".join([f"Model({self.schema.target!r} by {s['method']}, {claim})", *self.caveats])


def release(
    frame: pd.DataFrame,
    schema: Schema,
    *,
    epsilon: float = 1.0,
    delta: float = 0.0,
    method: str = "bolt_on",
    **estimator_options: Any,
) -> Model:
    """Train a model to publish, by "bolt_on" or, with δ > 0, "noisy_gradient". Each call spends ε.

    The options are that estimator's, with ``class_weight`` keyed by the schema's classes. With a
    seed, a draft schema, class weights from the data or ε = inf, the model says that it is not private.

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
    estimator = METHODS[method](epsilon=epsilon, delta=delta, classes=range(len(schema.classes)))
    for option in estimator_options:
        check_choice("An option", option, sorted(set(estimator.get_params()) - {"classes"}))
    estimator.set_params(**estimator_options)
    if isinstance(estimator.class_weight, Mapping):
        estimator.class_weight = _by_position(estimator.class_weight, schema)
    estimator.fit(*schema.encode(frame))

    settings = {"method": method} | estimator.get_params()
    if isinstance(weights := settings["class_weight"], Mapping):
        settings["class_weight"] = [float(weights.get(k, 1)) for k in estimator.classes]
    public = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in settings.items()
        if name not in ("budget", "classes", "random_state")
    }
    caveats = [*estimator.caveats_, DRAFT] if schema.draft else estimator.caveats_
    coef = estimator.coef_.take(_trained_as(schema), axis=1)
    return Model(schema, coef, estimator.intercept_, public, caveats)


def load_model(path: documents.Source) -> Model:
    """Read a model from a path or an open file. The file is data, and nothing in it is run.

    >>> import io
    >>> load_model(io.StringIO('{"format": "gradient-workbench model", "version": 2}'))
    Traceback (most recent call last):
    ValueError: The model file has version 2, and this workbench reads up to 1. Upgrade gradient-workbench.
    """
    return documents.read(path, "model", _model_from)


def model_text(model: Model) -> str:
    """The file's text. JSON has no infinity, so that ε is written as null."""
    clean = {"epsilon": None} if model.settings["epsilon"] == math.inf else {}
    body = {
        "private": model.private,
        "caveats": model.caveats,
        "settings": model.settings | clean,
        "schema": asdict(model.schema),
        "coef": model.coef.tolist(),
        "intercept": model.intercept.tolist(),
    }
    return documents.as_text("model", body)


def _model_from(body: dict[str, Any]) -> Model:
    schema, settings, caveats = schema_from(body["schema"]), dict(body["settings"]), body["caveats"]
    coef, intercept = np.array(body["coef"], float), np.array(body["intercept"], float)
    scores = 1 if len(schema.classes) == 2 else len(schema.classes)
    if (coef.shape, intercept.shape) != ((scores, schema.width), (scores,)):
        raise ValueError(f"its schema needs {scores} × {schema.width} weights, not {coef.shape}")
    if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
        raise ValueError("a weight is not a finite number")
    check_choice("method", settings["method"], METHODS)
    check_number("delta", settings["delta"], at_least=0, below=1)
    Recipe(data_norm=settings["data_norm"], threshold=settings["threshold"])  # It checks them.
    clean = settings["epsilon"] is None
    settings["epsilon"] = (
        math.inf if clean else check_number("epsilon", settings["epsilon"], above=0)
    )
    if not (isinstance(caveats, list) and all(isinstance(words, str) for words in caveats)):
        raise ValueError("caveats is not a list of sentences")
    if body["private"] is not (not caveats) or (body["private"] and (clean or schema.draft)):
        raise ValueError('"private" contradicts its caveats, schema or epsilon')
    return Model(schema, coef, intercept, settings, caveats)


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
