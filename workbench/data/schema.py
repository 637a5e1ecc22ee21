"""A schema encodes each row from that row alone.

Standardising a column, or collecting its categories, reads every row, so replacing one person would
change everybody's features and break a privacy bound. A schema states ranges and categories up
front, as public knowledge.
"""

import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from workbench.arrays.arguments import check_choice, check_number
from workbench.data import documents
from workbench.data.drafting import draft_fields
from workbench.data.matching import (
    column_named,
    finder,
    meaning,
    positions,
    quantity,
    read_each,
    spelling,
    twins,
)


@dataclass(frozen=True, kw_only=True)
class Schema:
    """The target and its classes, each number's typical range, and each category's values.

    Names and categories match regardless of case, spaces and a final full stop. Values that spell
    one number match too: 1, "1.0" and "01".

    >>> schema = Schema(target="y", classes=["no", "yes"], numbers={"age": (20, 70)},
    ...                 categories={"job": ["cook", "pilot"]})
    >>> X, y = schema.encode(pd.DataFrame({"Age": [99], "job": ["Pilot"], "y": ["yes."]}))
    >>> X.round(3), y
    (array([[0.707, 0.   , 0.707]]), array([1]))
    """

    target: str
    classes: Any = None  # A list. Where the target is a number, it has a range instead.
    target_range: tuple[float, float] | None = None
    numbers: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    categories: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    draft: bool = False  # Whether it was read from the data, and not yet declared public.

    def __post_init__(self) -> None:
        if not (isinstance(self.numbers, Mapping) and isinstance(self.categories, Mapping)):
            raise ValueError("numbers and categories must be dicts, with an entry for each column.")
        check_choice("draft", self.draft, (False, True))
        if not self.numbers and not self.categories:
            raise ValueError("A schema needs a feature. Give it numbers, categories or both.")
        _check_distinct("The columns", [self.target, *self.numbers, *self.categories], at_least=2)
        if self.target_range is None:
            _check_values("classes", self.classes, at_least=2)
        elif self.classes is not None:
            raise ValueError(
                "Give classes, or target_range for a target that is a number, but not both."
            )
        for name, values in self.categories.items():
            _check_values(f"The categories of {name!r}", values, at_least=0)
        of_target = {} if self.target_range is None else {self.target: self.target_range}
        for name, limits in {**self.numbers, **of_target}.items():
            if np.shape(limits) != (2,):
                raise ValueError(f"The range of {name!r} is {limits!r}. Give (low, high).")
            low = check_number(f"The low end of {name!r}", limits[0])
            check_number(f"The high end of {name!r}", limits[1], above=low)
        # A copy in plain types cannot change behind the schema's back, and comes back from a file equal.
        vars(self).update(
            target=_plain(self.target),
            classes=None if of_target else [*map(_plain, self.classes)],
            target_range=(*map(_plain, of_target[self.target]),) if of_target else None,
            numbers={str(name): tuple(map(_plain, ends)) for name, ends in self.numbers.items()},
            categories={str(name): [*map(_plain, vs)] for name, vs in self.categories.items()},
        )

    def encode(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Features of shape (rows, features), each row of norm 1 or all zero, and class indices.

        A number is clipped to its range, which is mapped to [−1, 1]. A category is one-hot. Missing
        and unknown values give zeros, and a missing or undeclared label gives −1. With a
        ``target_range`` the labels are the target's numbers, with NaN for one that is missing.
        """
        X, column = self.features(frame), column_named(frame, self.target)
        return X, numbers_in(column) if self.target_range else positions(column, self.classes)

    def features(self, frame: pd.DataFrame) -> np.ndarray:
        """The features of `encode` alone, for rows that have no target column."""
        return features_of(frame, self, finder)

    @property
    def width(self) -> int:
        """The number of features: first the numbers, and then each category's values."""
        return len(self.numbers) + sum(map(len, self.categories.values()))

    @classmethod
    def infer(cls, frame: pd.DataFrame, target: str) -> "Schema":
        """A ``draft`` from the table itself, so not private. Review it, and then `declare` it.

        Ranges are the rounded 5th to 95th percentiles, and a category keeps its 50 commonest
        values. Constants, dates, free text and identifiers are left out.
        """
        return cls(**draft_fields(frame, target), draft=True)

    def declare(self) -> "Schema":
        """This schema, with your word that all of it is public knowledge and tells of no one row."""
        return replace(self, draft=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file that can be edited by hand. A failure leaves the old file whole."""
        documents.write(path, schema_text(self))

    @classmethod
    def load(cls, path: documents.Source) -> "Schema":
        """Read what `save` wrote, from a path or an open file."""
        return documents.read(path, "schema", schema_from)


def features_of(frame: pd.DataFrame, schema: Schema, finder_of: Callable[..., Any]) -> np.ndarray:
    """Rows of norm 1, in which ``finder_of(values)`` places each category's cells."""
    X = columns_of(frame, schema, finder_of)
    norms = np.sqrt(np.einsum("ij,ij->i", X, X))[:, None]
    X /= np.where(norms == 0, 1, norms)
    return X


def columns_of(
    frame: pd.DataFrame,
    schema: Schema,
    finder_of: Callable[..., Any],
    fills: Mapping[str, float] | None = None,
) -> np.ndarray:
    """The same before the rows are scaled, from −1 to 1. ``fills`` stand in for missing numbers."""
    columns = [column_named(frame, name) for name in (*schema.numbers, *schema.categories)]
    X, place = np.zeros((len(frame), schema.width)), len(schema.numbers)
    for j, (name, (low, high)) in enumerate(schema.numbers.items()):
        x = numbers_in(columns[j])
        clipped = np.clip(np.where(np.isnan(x), fills[name], x) if fills else x, low, high)
        X[:, j] = np.nan_to_num((clipped - (low / 2 + high / 2)) / (high / 2 - low / 2))
    for column, known in zip(columns[place:], schema.categories.values(), strict=True):
        found = read_each(column, finder_of(known)).astype(int)
        X[found >= 0, place + found[found >= 0]] = 1
        place += len(known)
    return X


def schema_from(body: dict[str, Any]) -> Schema:
    """The schema in a file. A lost ``draft`` must not pass for a declaration, so all keys are needed."""
    names = [each.name for each in fields(Schema)]
    for name in body:
        check_choice("A schema's key", name, names)
    body = {"target_range": None} | body
    return Schema(**{name: body[name] for name in names})


def keys_of(schema: Schema) -> dict[str, Any]:
    """Its fields, as a file has them."""
    return {name: x for name, x in asdict(schema).items() if x or name != "target_range"}


def is_of_version_1(schema: Schema) -> bool:
    return schema.target_range is None and all(schema.categories.values())


def schema_text(schema: Schema) -> str:
    """A file has the lowest version that can hold it, so that older releases read all that they can."""
    return documents.as_text("schema", keys_of(schema), 1 if is_of_version_1(schema) else 2)


def _plain(value: Any) -> Any:
    """A name as JSON can hold it. Other types match by their text, so they are kept as text."""
    value = value.item() if isinstance(value, np.number | np.bool | np.str_) else value
    is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_number else str(value)


def numbers_in(column: pd.Series) -> np.ndarray:
    """Each cell as a float, or NaN. No cell can raise, or change how another is read."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    return read_each(column, quantity)


def _check_distinct(what: str, values: Sequence[Any], *, at_least: int) -> None:
    if isinstance(values, str) or not isinstance(values, Sized) or len(values) < at_least:
        raise ValueError(f"{what} must be a list of at least {at_least}, but got {values!r}.")
    if both := twins(values, spelling):
        raise ValueError(f"{what} include both {both}, which match. Keep one.")


def _check_values(what: str, values: Sequence[Any], *, at_least: int) -> None:
    """One spelling twice is a slip. Two spellings of one value may be in a file that must open."""
    _check_distinct(what, values, at_least=at_least)
    if both := twins(values, meaning):
        warnings.warn(
            f"{what} include both {both}, which match, so in training either counts as the first. "
            "If they differ, rename one, in the table too.",
            stacklevel=4,
        )
