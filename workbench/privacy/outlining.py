"""A schema from the table itself, under the guarantee.

Each column gets one noisy histogram, in which a cell counts for a power of two or for its own text. A
text is kept only if its count passes a bar that a text of one row would pass with a negligible chance,
and that chance is paid from δ. The columns of numbers then get finer histograms.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from workbench.data.matching import (
    column_named,
    key,
    meaning,
    number,
    positions,
    read_each,
    spelling,
)
from workbench.data.nonfeatures import ID_NAME
from workbench.data.schema import Schema, numbers_in
from workbench.privacy import ranges
from workbench.privacy.gaussians import Allowance
from workbench.privacy.histograms import MOVE, counted
from workbench.privacy.ranges import Spread

FEWEST_ROWS = 10  # A category needs about this many, however large ε is.
MOST_CATEGORIES, LONGEST = 1000, 200  # In all columns together, and the characters of one.


@dataclass(frozen=True)
class Outline:
    """A schema, with what else its histograms have shown. All of it has its noise."""

    schema: Schema
    spreads: dict[str, Spread]  # Of the numbers, and of the target if it is one.
    shares: dict[str, np.ndarray]  # Of the rows: those of each category, and of each class.
    sigma: float  # The noise in the target's shares.
    covered: dict[str, float]  # The share of the rows that each number's range was found from.


def outlined(
    frame: pd.DataFrame,
    target: str,
    classes: Sequence[Any] | None,
    allowance: Allowance,
    risk: float,
) -> Outline:
    """``risk`` is the chance that any value which only one row has is kept."""
    label, columns = column_named(frame, target), usable(frame, target)
    # All else rests on a target's range, so that takes more than its classes would.
    first, of_target, second, third = allowance.split(64, 36 if classes is None else 8, 20, 8)
    parts, n = first.evenly(len(columns)), len(frame)
    sigma = parts[0].sigma(MOVE)
    bar = max(1 - sigma * float(ndtri(risk / (n * len(columns)))) + sigma / 1000, FEWEST_ROWS - 0.5)

    numbers, spreads, texts, covered = {}, {}, {}, {}
    for (name, column), part in zip(columns.items(), parts, strict=True):
        x, bins, names = _read(name, column)
        counts = counted(bins, ranges.BINS + len(names), part)
        kept = {
            text: count
            for text, count in zip(names, counts[ranges.BINS :], strict=True)
            if count > bar
        }
        found = ranges.standing_out(counts := counts[: ranges.BINS], sigma)
        # Among so many empty bins one stands out now and then, which must not make numbers of names.
        least = sum(kept.values()) + 6.5 * sigma * (column.dtype.kind not in "biuf" and not kept)
        if counts[found].sum() > least and not _are_codes(name, column):
            numbers[name], spreads[name] = x, ranges.rough(counts, found)
            covered[name] = counts[found].sum() / n
        else:
            texts[name] = kept

    shares, target, target_range = {}, name_of(label.name), None
    sigma = of_target.sigma(MOVE)
    if classes is None:
        spreads[target], target_range, covered[target] = _target(numbers_in(label), of_target)
    else:
        shares[target] = counted(positions(label, classes), len(classes), of_target) / n
    for stage in (second, third):
        coarse = [name for name, spread in spreads.items() if spread.is_coarse]
        for name, part in zip(coarse, stage.evenly(len(coarse)), strict=True):
            spreads[name] = ranges.narrowed(numbers[name], spreads[name], part)

    spreads, categories = {name: _tidy(x) for name, x in spreads.items()}, _commonest(texts)
    shares |= {name: np.array([*kept.values()]) / n for name, kept in categories.items()}
    limits = {name: (spread.low, spread.high) for name, spread in spreads.items()}
    limits.pop(target, None)
    values = {name: list(kept) for name, kept in categories.items()}
    schema = Schema(
        target=target,
        classes=classes,
        target_range=target_range,
        numbers=limits,
        # A schema names a column even where nothing of any is known.
        categories=values if values or limits else {next(iter(columns)): []},
    )
    return Outline(schema, spreads, shares, sigma / n, covered)


def _target(x: np.ndarray, allowance: Allowance) -> tuple[Spread, tuple[float, float], float]:
    """Its spread, the wider range to predict in, and the share of the rows that this was found from."""
    first, second, third = allowance.split(8, 3, 1)
    sigma = first.sigma(MOVE)
    counts = counted(ranges.powers_of(x), ranges.BINS, first)
    found = ranges.standing_out(counts, sigma)
    if not np.delete(found, ranges.ZERO).any():
        return Spread(-1, 1, 0, 0.5), (-1, 1), 0
    spread = ranges.narrowed(x, rough := ranges.rough(counts, found), second)
    spread = ranges.narrowed(x, spread, third) if spread.is_coarse else spread
    width = spread.high - spread.low
    low, high = max(rough.low, spread.low - width), min(rough.high, spread.high + width)
    wide = _tidy(Spread(low, high, spread.mean, spread.deviation))
    return spread._replace(is_coarse=False), (wide.low, wide.high), counts[found].sum() / len(x)


def name_of(label: Any) -> str:
    """The text that finds a column again. That of the float 1.0 is "1"."""
    return spelling(label) if isinstance(label, float) else str(label)


def usable(frame: pd.DataFrame, target: str) -> dict[str, pd.Series]:
    """The columns beside the target whose dtype holds numbers or text."""
    return {
        name_of(name): column_named(frame, name)
        for name, dtype in frame.dtypes.items()
        if key(name) != key(target) and dtype.kind in "biufOUT"
    }


def _are_codes(name: str, column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) or bool(ID_NAME.search(name))


def _read(name: str, column: pd.Series) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """Each cell's number and its one bin, and the texts that the last bins stand for."""
    are_codes = _are_codes(name, column)
    if column.dtype.kind in "biuf" and not are_codes:
        return (x := numbers_in(column)), ranges.powers_of(x), []
    texts: dict[Any, int] = {}

    def read(cell: Any) -> tuple[float, int]:
        x, text = number(cell), _as_category(cell)
        # Small whole numbers among text are likelier codes, as in 0, 1, 2 and "3+".
        if math.isfinite(x) and not are_codes and not (x.is_integer() and 0 <= x <= 12):
            return x, -1
        return x, -1 if text is None else texts.setdefault(text, len(texts))

    x, codes = read_each(column, read).T
    return x, np.where(codes < 0, ranges.powers_of(x), ranges.BINS + codes).astype(int), list(texts)


def _as_category(cell: Any) -> Any:
    """The name that a cell would have in the file. It is the cell's own, so no other row can change it."""
    if meaning(cell) in (None, ""):
        return None
    if isinstance(cell, int | float | np.integer | np.floating) and not isinstance(cell, bool):
        return (int(x) if x.is_integer() else x) if math.isfinite(x := number(cell)) else None
    text = " ".join(str(cell).split())
    return text if len(text) <= LONGEST and text.isprintable() else None


def _commonest(texts: dict[str, dict[Any, float]]) -> dict[str, dict[Any, float]]:
    """The categories in order, each in the commonest of its kept spellings."""
    every = [(count, name, text) for name, kept in texts.items() for text, count in kept.items()]
    found: dict[str, dict[Any, float]] = {name: {} for name in texts}
    known: dict[tuple[Any, ...], Any] = {}
    for count, name, text in sorted(every, key=lambda x: (-x[0], x[1], repr(x[2])))[
        :MOST_CATEGORIES
    ]:
        forms = (name, "meaning", meaning(text)), (name, "spelling", spelling(text))
        text = next((known[form] for form in forms if form in known), text)
        known |= dict.fromkeys(forms, text)
        found[name][text] = found[name].get(text, 0) + count
    return {
        name: dict(sorted(kept.items(), key=lambda x: key(x[0])))
        for name, kept in found.items()
        if kept
    }


def _tidy(spread: Spread) -> Spread:
    """With no more digits than its width calls for."""
    digits = 3 - math.floor(math.log10(spread.high - spread.low))
    low, high, mean = (round(float(x), digits) + 0.0 for x in spread[:3])
    return spread._replace(low=low, high=high, mean=mean)
