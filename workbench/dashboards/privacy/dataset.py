"""The one table that every tab works on, and how well its schema fits it.

The page's ``data`` setting is the only owner of that table. An upload or an edit that fails replaces
it too, with an `Unready`, so that no tab can go on with an earlier table behind the user's back.
"""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd

import workbench as wb
from workbench.dashboards.parts.memory import remember
from workbench.dashboards.parts.uploads import Unready
from workbench.data import Dataset
from workbench.data.matching import column_named, meaning, merged, positions, twins
from workbench.data.misfits import clipped, some, strangers, unread

Data: TypeAlias = str | Dataset | Unready
NO_CLASSES = "These studies need classes and features. To predict a number, use One call."


@remember
def _built_in(name: str) -> Dataset:
    data = wb.data.load(name)
    data.frame.attrs |= {"name": name, "code": f"wb.data.load({name!r}).frame"}
    return data


def dataset_of(data: str | Dataset) -> Dataset:
    return _built_in(data) if isinstance(data, str) else data


def classes_of(data: Data) -> list[Any]:
    return [] if isinstance(data, Unready) else list(dataset_of(data).schema.classes or ())


def name_of(frame: pd.DataFrame) -> str:
    return f"“{frame.attrs['name']!s:.80}”" if "name" in frame.attrs else "your table"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


@remember
def class_counts(data: str | Dataset) -> np.ndarray:
    """How many rows each class has."""
    frame, schema = dataset_of(data).frame, dataset_of(data).schema
    labels = positions(column_named(frame, schema.target), classes := classes_of(data))
    return np.bincount(labels[labels >= 0], minlength=len(classes))


def rarest(counts: np.ndarray) -> int:
    """The class with the fewest rows, of those that have any. The last wins a tie."""
    return int(np.flatnonzero(counts == counts[counts > 0].min())[-1])


def has_rare_class(counts: np.ndarray) -> bool:
    """Whether accuracy misleads: with two classes, where one has under a fifth of the rows."""
    present = counts[counts > 0]
    return len(present) > 1 and present.min() < 0.4 * present.mean()


def obstacle(data: Data) -> str:
    """Why nothing can be learnt from this, or ""."""
    if isinstance(data, Unready):
        return data.reason
    if not classes_of(data):
        return NO_CLASSES
    if np.count_nonzero(counts := class_counts(data)) > 1:
        return ""
    frame, schema = dataset_of(data).frame, dataset_of(data).schema
    labels = column_named(frame, schema.target)
    found = ", ".join(f"“{label}”" for label in labels.value_counts().index[:5])
    return (
        f"No row has the class “{schema.classes[int(counts.argmin())]}”, and a model needs rows of two "
        f"classes. The column “{schema.target}” holds {found or 'nothing':.200}. Correct the table, or "
        "the schema's classes."
    )


@remember
def misfits(data: str | Dataset) -> list[str]:
    """Sentences on the labels and features of a table that its schema does not describe."""
    frame, schema, counts = dataset_of(data).frame, dataset_of(data).schema, class_counts(data)
    labels, found = column_named(frame, schema.target), []
    if len(odd := strangers(labels, positions(labels, schema.classes) >= 0)):
        found.append(
            f"Nothing is learnt from {counted(len(odd), 'row')} whose label is not one of the "
            f"schema's classes, such as “{odd.iloc[0]:.40}”."
        )
    if empty := [f"“{schema.classes[k]}”" for k, n in enumerate(counts) if not n]:
        found.append(f"No row has the class {some(empty)}.")
    for name, values in {schema.target: schema.classes, **schema.categories}.items():
        if both := twins(values, meaning) or merged(column_named(frame, name)):
            found.append(f"In “{name}”, {both} count as one value. If they differ, rename one.")
    return found + unread(frame, schema) + clipped(frame, schema)


def census(data: str | Dataset) -> str:
    """The table's name, and how many rows of each class it has."""
    frame, counts = dataset_of(data).frame, class_counts(data)
    parts = [f"{n:,} of “{name}”" for name, n in zip(classes_of(data), counts, strict=True)]
    if unlabelled := len(frame) - counts.sum():
        parts.insert(0, f"{unlabelled:,} of no class")
    return f"{name_of(frame)}, with {counted(len(frame), 'row')}: {some(parts)}"
