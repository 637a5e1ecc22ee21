"""From a user's arrays and options to what the bound assumes: short rows and known labels."""

import math
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from workbench.arrays.arguments import check_choice, check_count, check_number
from workbench.arrays.backends import BACKENDS, Backend
from workbench.arrays.devices import to_host
from workbench.arrays.dtypes import as_array
from workbench.arrays.missing import masked_as_nan
from workbench.arrays.pairing import labels_of, warn_if_misaligned
from workbench.arrays.threads import ELEMENTS_PER_PIECE, run_in_threads
from workbench.data.matching import number, read_each
from workbench.privacy.cells import as_labels
from workbench.privacy.losses import HuberLoss, LogisticLoss, SoftmaxLoss, StrongConvexLoss

# The intercept is the weight of a constant column of this share of data_norm. It counts towards the
# rows' norm and so towards the noise, which is why it is small.
INTERCEPT = 0.25


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Every training option but ε, δ, λ and the learning rate."""

    loss: str = "logistic"
    epochs: int = 10
    batch_size: int = 50
    shuffle: bool = True
    classes: Sequence[Any] | None = None
    data_norm: float = 1.0
    fit_intercept: bool = True
    class_weight: Mapping[Any, float] | str | None = None
    threshold: float = 0.5
    backend: Backend = "auto"

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, ("logistic", "huber"))
        check_choice("backend", self.backend, BACKENDS)
        check_choice("shuffle", self.shuffle, (True, False))
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        check_count("epochs", self.epochs)
        check_count("batch_size", self.batch_size)
        check_number("data_norm", self.data_norm, at_least=1e-99, at_most=1e99)
        check_number("threshold", self.threshold, above=0, below=1)
        if not isinstance(self.class_weight, Mapping):
            check_choice(
                "class_weight, unless it is a dict,", self.class_weight, (None, "balanced")
            )

    def make_loss(self, reg_lambda: float, classes: int) -> StrongConvexLoss:
        """The loss, told of the rows' norm with the intercept's column in it."""
        if classes > 2 and self.loss == "huber":
            raise ValueError(
                f"Only binary classification is supported. The Huber loss is for 2 classes, not "
                f"{classes}: use the logistic loss."
            )
        if self.threshold != 0.5 and (classes > 2 or self.loss == "huber"):
            raise ValueError("threshold needs the logistic loss and 2 classes. Leave it at 0.5.")
        kind = SoftmaxLoss if classes > 2 else HuberLoss if self.loss == "huber" else LogisticLoss
        norm = self.data_norm * math.hypot(1, INTERCEPT * self.fit_intercept)
        return kind(reg_lambda, data_norm=norm)

    def rows(self, X: np.ndarray, order: np.ndarray) -> np.ndarray:
        """The rows in this order, in float64, clipped to ``data_norm``, with the intercept's column."""
        width = X.shape[1]
        rows = np.empty((len(order), width + bool(self.fit_intercept)))
        rows[:, width:] = INTERCEPT * self.data_norm
        height = max(1, ELEMENTS_PER_PIECE // width)

        @np.errstate(all="ignore")  # Each thread has its own, and a warning would tell of a row.
        def fill(start: int) -> None:
            slab = slice(start, start + height)
            rows[slab, :width] = _clipped(X[order[slab]].astype(float, copy=False), self.data_norm)

        run_in_threads(fill, range(0, len(order), height))
        return rows

    def coefficients(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights of `rows` as scikit-learn has them: (scores, features), and (scores,)."""
        w = w.reshape(len(w), -1).T
        if not self.fit_intercept:
            return w.copy(), np.zeros(len(w))
        return w[:, :-1].copy(), w[:, -1] * INTERCEPT * self.data_norm

    def scores(self, X: np.ndarray, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """The scores of the clipped rows: (n,) for two classes, or else (n, classes)."""
        scores = self.rows(X, np.arange(len(X)))[:, : X.shape[1]] @ coef.T + intercept
        return scores[:, 0] if len(coef) == 1 else scores

    def class_list(self, y: np.ndarray) -> list[Any]:
        """The declared classes, or else those found in ``y``."""
        if self.classes is None:
            classes = sorted(pd.Series(y).dropna().unique().tolist(), key=class_order)
            if -1 in classes and 0 in classes:
                raise ValueError(
                    "y holds both −1 and 0, and −1 may be a class or a schema's mark for a missing "
                    f"label. Pass classes={[c for c in classes if c != -1]} or classes={classes}."
                )
        elif isinstance(self.classes, str) or not np.iterable(self.classes):
            raise ValueError(f"classes must list the labels, such as [0, 1], not {self.classes!r}.")
        else:
            classes = [c.item() if isinstance(c, np.generic) else c for c in self.classes]
        if len(set(classes)) < max(2, len(classes)):
            raise ValueError(
                f"There must be at least 2 distinct classes, each listed once, not {classes}. With "
                "one class there is nothing to learn: declare classes=[…] if y lacks the others."
            )
        return classes

    def class_indices(self, y: np.ndarray, classes: Sequence[Any]) -> np.ndarray:
        """Each label's position among the classes, or −1. A number matches the text that spells it."""
        # Classes that were read from y are not private anyway, so they keep their spellings apart.
        exact = {label: k for k, label in enumerate(classes)} if self.classes is None else {}
        places: dict[Any, int] = {}
        for k, label in enumerate(classes):
            if (first := places.setdefault(_identity(label), k)) != k and not exact:
                warnings.warn(
                    f"The classes {classes[first]!r} and {label!r} match, so either counts as the "
                    "first. If they differ, rename one.",
                    stacklevel=3,
                )

        def position(label: Any) -> int:
            try:
                return exact.get(label, places.get(_identity(label), -1))
            except Exception:  # It cannot be hashed or compared, so it is no class.
                return -1

        if y.dtype.kind in "OSTU":
            return read_each(pd.Series(y, dtype=object), position).astype(int)
        with np.errstate(all="ignore"):  # It casts long doubles.
            codes, distinct = pd.factorize(y)
        return np.array([*map(position, distinct), -1])[codes]

    def class_weights(self, classes: Sequence[Any], labels: np.ndarray) -> np.ndarray | None:
        """A weight for each class index."""
        if isinstance(self.class_weight, Mapping):
            if unknown := [c for c in self.class_weight if c not in classes]:
                raise ValueError(f"class_weight names {unknown}, but the classes are {classes}.")
            return np.array([self.class_weight.get(c, 1.0) for c in classes])
        if self.class_weight is None:
            return None
        counts = np.bincount(labels[labels >= 0], minlength=len(classes))
        return counts.mean() / np.maximum(counts, 1)


def table(X: Any, y: Any, suffix: str = "") -> tuple[np.ndarray, np.ndarray]:
    """Features and labels as arrays whose shapes fit."""
    warn_if_misaligned(f"X{suffix} and y{suffix}", labels_of(X)[:1], labels_of(y))
    X, y = to_host(as_array(masked_as_nan(X), f"X{suffix}")), as_labels(y)
    if X.ndim != 2 or X.size == 0:
        raise ValueError(
            f"X{suffix} has shape {X.shape}, but it must be (rows, features), not empty."
        )
    if y.shape != X.shape[:1]:
        raise ValueError(
            f"y{suffix} has shape {y.shape}, but X{suffix} has {len(X)} rows. Give one label for each."
        )
    return X, y


def _identity(label: Any) -> Any:
    """A label's number, whatever the dtype of ``y``. Other text is exact, but for its Unicode form."""
    is_text = isinstance(label, str)
    if math.isnan(value := number(label)) or (is_text and "_" in label):
        return unicodedata.normalize("NFC", label) if is_text else label
    return value


def class_order(label: Any) -> tuple[str, Any]:
    """A key that sorts labels, even of mixed types."""
    return ("" if isinstance(label, Real) else str(type(label))), label


def _clipped(x: np.ndarray, limit: float) -> np.ndarray:
    """Shorten each row of ``x``, in place, to the limit. A cell that is not finite becomes 0."""
    norms = np.sqrt(np.einsum("ij,ij->i", x, x))
    if (odd := ~np.isfinite(norms)).any():
        clean = np.nan_to_num(x[odd], posinf=0, neginf=0)
        # Bring huge rows down first, though not below the limit, so that their squares fit.
        clean /= np.maximum(1, np.abs(clean).max(axis=1, keepdims=True) / 1e100)
        x[odd], norms[odd] = clean, np.linalg.norm(clean, axis=1)
    x *= np.minimum(1, limit / norms)[:, None]
    return x
