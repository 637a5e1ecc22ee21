"""What a schema's encoding would lose without a word. These quote cells, so no private fit calls them."""

import numpy as np
import pandas as pd

from workbench.data.matching import column_named, positions
from workbench.data.schema import Schema, numbers_in


def strangers(column: pd.Series, known: np.ndarray) -> pd.Series:
    """The cells that hold something, and yet are not ``known``."""
    cells = column[~known & column.notna().to_numpy()].astype(str)
    return cells[cells.str.strip() != ""]


def unread(frame: pd.DataFrame, schema: Schema) -> list[str]:
    """Sentences that count the cells which are taken as missing, though they hold something."""
    numbers, categories = {}, {}
    for name in schema.numbers:
        numbers[name] = strangers(
            column := column_named(frame, name), ~np.isnan(numbers_in(column))
        )
    for name, values in schema.categories.items():
        categories[name] = strangers(
            column := column_named(frame, name), positions(column, values) >= 0
        )
    sentences = []
    for words, found in (("are not numbers", numbers), ("the schema does not know", categories)):
        places = [
            f"{len(cells):,} in “{name}”, such as “{cells.iloc[0]:.40}”"
            for name, cells in sorted(found.items(), key=lambda pair: -len(pair[1]))
            if len(cells)
        ]
        sentences += [f"Cells that {words} count as missing: {some(places)}."] if places else []
    return sentences


def clipped(frame: pd.DataFrame, schema: Schema) -> list[str]:
    names = []
    for name, (low, high) in schema.numbers.items():
        x = numbers_in(column_named(frame, name))
        names += [f"“{name}”"] if ((x < low) | (x > high)).sum() > len(x) / 2 else []
    return (
        [f"Most numbers are outside their range, and are clipped, in: {some(names)}."]
        if names
        else []
    )


def some(items: list[str], most: int = 6) -> str:
    rest = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return "; ".join([*items[:most], *rest])
