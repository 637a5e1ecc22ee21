"""A model to hand on, and its file, which holds nothing but what is public or has its noise."""

import math
import os
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from workbench.arrays.arguments import check_choice, check_number
from workbench.data import documents
from workbench.data.matching import finder_by_spelling
from workbench.data.misfits import unread
from workbench.data.schema import (
    Schema,
    columns_of,
    features_of,
    is_of_version_1,
    keys_of,
    schema_from,
)
from workbench.privacy.linear import choose, probabilities
from workbench.privacy.recipe import Recipe

# Each method, and the first version of the file that has it.
SINCE = {"bolt_on": 1, "noisy_gradient": 1, "whitened": 2, "table": 2}


@dataclass(frozen=True, eq=False)
class Model:
    """Noisy weights, with the schema and settings that made them. It is ``private`` without ``caveats``.

    One from `release_table` also has ``scores``, ``spending``, and ``remarks`` on its worth.
    """

    schema: Schema
    coef: np.ndarray  # (classes, features) for more than two classes, or else (1, features).
    intercept: np.ndarray
    settings: dict[str, Any]
    caveats: list[str]
    scores: Any = None
    spending: Any = None
    remarks: list[str] = field(default_factory=list)

    @property
    def private(self) -> bool:
        return not self.caveats

    @property
    def coefficients(self) -> pd.Series | pd.DataFrame:
        """Each feature's weight by name, and by class if there are many. A number's is for one unit."""
        if self.settings["method"] != "table":
            warnings.warn(
                "This model divides each row by its length, so a unit's effect differs by row, and these "
                "weights only compare with each other. Those of release_table are effects.",
                stacklevel=2,
            )
        schema = self.schema
        names = [
            *schema.numbers,
            *(f"{k}={x}" for k, kept in schema.categories.items() for x in kept),
        ]
        units = [high / 2 - low / 2 for low, high in schema.numbers.values()]
        weights = self.coef / [*units, *[1] * (len(names) - len(units))]
        if len(weights) > 1:
            return pd.DataFrame(weights.T, names, schema.classes)
        return pd.Series(weights[0], names, name=schema.target)

    def predict(self, frame: pd.DataFrame, threshold: float | None = None) -> np.ndarray:
        """A class or a number for each row, in order. It warns of cells that it could not read.

        The second of two classes is predicted where its probability is above the ``threshold``, which
        is the model's own by default. The target column need not be there.
        """
        if threshold is not None:
            if len(self.schema.classes or ()) != 2 or not self._has_probabilities:
                raise ValueError("A threshold needs a model with the probabilities of two classes.")
            check_number("threshold", threshold, above=0, below=1)
        return self._decided(self._scores_with_warning(frame), threshold)

    def predict_proba(self, frame: pd.DataFrame) -> np.ndarray:
        """The probability of each of the schema's classes, of shape (rows, classes)."""
        if not self._has_probabilities:
            cause = "Regression" if self.schema.target_range else "The Huber loss"
            raise ValueError(f"{cause} gives no probabilities. Use predict, or a logistic model.")
        return probabilities(self._scores_with_warning(frame))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file for `load_model`. A failure leaves the old file whole."""
        documents.write(path, model_text(self))

    @property
    def _has_probabilities(self) -> bool:
        return self.settings.get("loss") != "huber" and not self.schema.target_range

    def _decided(self, scores: np.ndarray, threshold: float | None = None) -> np.ndarray:
        if self.schema.target_range:
            return scores.clip(*self.schema.target_range)
        classes = self.schema.classes
        names = np.array(classes, None if len(set(map(type, classes))) == 1 else object)
        return names[choose(scores, logit(threshold or self.settings["threshold"]))]

    def _scores_with_warning(self, frame: pd.DataFrame) -> np.ndarray:
        scores = self._scores(frame)
        if sentences := unread(frame, self.schema):
            warnings.warn(" ".join(sentences), stacklevel=3)
        return scores

    def _scores(self, frame: pd.DataFrame) -> np.ndarray:
        # A file may give "1.1" and "1.10" different weights, and prediction has no bound to keep.
        if self.settings["method"] != "table":
            X = features_of(frame, self.schema, finder_by_spelling)
            return Recipe(data_norm=self.settings["data_norm"]).scores(X, self.coef, self.intercept)
        X = columns_of(frame, self.schema, finder_by_spelling, self.settings["fills"])
        scores = X @ self.coef.T + self.intercept
        return scores[:, 0] if len(self.coef) == 1 else scores

    def __repr__(self) -> str:
        s = self.settings
        claim = f"ε = {s['epsilon']:g}, δ = {s['delta']:g}" if self.private else "NOT private"
        head = " ".join([f"Model({self.schema.target!r} by {s['method']}, {claim})", *self.caveats])
        scores = [] if self.scores is None else self.scores.items()
        lines = (f"{name}: {x.estimate:.3g} ({x.low:.3g} to {x.high:.3g})" for name, x in scores)
        return "\n  ".join([head, *lines, *self.remarks])


def predicted_columns(
    model: Model, frame: pd.DataFrame, threshold: float | None = None
) -> dict[str, np.ndarray]:
    """What goes beside a table: the predictions, and the probabilities if there are any."""
    columns = {"prediction": model._decided(scores := model._scores(frame), threshold)}
    if model._has_probabilities:
        names = [f"probability of {name}" for name in model.schema.classes]
        columns |= zip(names, probabilities(scores).T, strict=True)
    return columns


def load_model(path: documents.Source) -> Model:
    """Read a model from a path or an open file. The file is data, and nothing in it is run.

    >>> import io
    >>> load_model(io.StringIO('{"format": "gradient-workbench model", "version": 3}'))
    Traceback (most recent call last):
    ValueError: The model file has version 3, and this workbench reads up to 2. Upgrade gradient-workbench.
    """
    return documents.read(path, "model", _model_from)


def model_text(model: Model) -> str:
    """The file's text. JSON has no infinity, so that ε or an interval's end is written as null."""
    clean = {"epsilon": None} if model.settings["epsilon"] == math.inf else {}
    body = {
        "private": model.private,
        "caveats": model.caveats,
        "settings": model.settings | clean,
        "schema": keys_of(model.schema),
        "coef": model.coef.tolist(),
        "intercept": model.intercept.tolist(),
    }
    if model.scores is not None:
        scores = model.scores.replace({math.inf: None}).to_dict()
        tables = {"scores": scores, "spending": model.spending.to_dict("index")}
        body |= tables | {"remarks": model.remarks}
    version = max(SINCE[model.settings["method"]], 1 if is_of_version_1(model.schema) else 2)
    return documents.as_text("model", body, version)


def _model_from(body: dict[str, Any]) -> Model:
    schema, settings, caveats = schema_from(body["schema"]), dict(body["settings"]), body["caveats"]
    coef, intercept = np.array(body["coef"], float), np.array(body["intercept"], float)
    scores = len(schema.classes) if len(schema.classes or ()) > 2 else 1
    if (coef.shape, intercept.shape) != ((scores, schema.width), (scores,)):
        raise ValueError(f"its schema needs {scores} × {schema.width} weights, not {coef.shape}")
    if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
        raise ValueError("a weight is not a finite number")
    check_choice("method", settings["method"], SINCE)
    check_number("delta", settings["delta"], at_least=0, below=1)
    if schema.classes:
        check_number("threshold", settings["threshold"], above=0, below=1)
    clean = settings["epsilon"] is None
    settings["epsilon"] = (
        math.inf if clean else check_number("epsilon", settings["epsilon"], above=0)
    )
    _check_sentences("caveats", caveats)
    if body["private"] is not (not caveats) or (body["private"] and (clean or schema.draft)):
        raise ValueError('"private" contradicts its caveats, schema or epsilon')
    if settings["method"] != "table":
        Recipe(data_norm=settings["data_norm"])  # It checks it.
        return Model(schema, coef, intercept, settings, caveats)
    for name in schema.numbers:
        check_number(f"The fill of {name!r}", settings["fills"][name])
    _check_sentences("remarks", body["remarks"])
    found = (
        pd.DataFrame(body["scores"], dtype=float).loc[["estimate", "low", "high"]].fillna(math.inf)
    )
    spending = pd.DataFrame(body["spending"]).T.astype(
        dict.fromkeys(["share", "mu", "delta"], float)
    )
    spending = spending.astype({"rows": str}).rename_axis("step")
    return Model(schema, coef, intercept, settings, caveats, found, spending, body["remarks"])


def _check_sentences(name: str, sentences: Any) -> None:
    if not (isinstance(sentences, list) and all(isinstance(words, str) for words in sentences)):
        raise ValueError(f"{name} is not a list of sentences")
