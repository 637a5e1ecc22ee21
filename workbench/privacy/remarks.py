"""What a released model says of its own worth. It reads noisy numbers, names and dtypes, and no cell."""

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd

from workbench.privacy.outlining import Outline, name_of
from workbench.privacy.scoring import Scored

MORE = "It may need more rows, a larger ε or other columns."


def remarks_on(frame: pd.DataFrame, outline: Outline, scored: Scored) -> list[str]:
    """Sentences, with the gravest first."""
    schema, dtypes = outline.schema, {name_of(name): x for name, x in frame.dtypes.items()}
    used = {schema.target, *schema.numbers, *(k for k, kept in schema.categories.items() if kept)}
    lists = {
        "It hardly ever predicts {}.": [schema.classes[k] for k in scored.unnamed],
        "Most cells are missing, unread or out of range in {}.": [
            name for name in schema.numbers if outline.covered[name] < 0.5
        ],
        "It reads the text in {} as numbers, and 1,234 as missing. Give codes the dtype category.": [
            name for name in schema.numbers if dtypes[name].kind not in "biuf"
        ],
        "It leaves out {}, where it found no range of numbers and no common text.": [
            name for name in dtypes if name not in used
        ],
    }
    guessing = [] if scored.beats_guessing else [f"Its scores cannot tell it from guessing. {MORE}"]
    listed = [words.format(_quoted(names)) for words, names in lists.items() if names]
    return [*_of_target(outline, scored), *guessing, *listed]


def _of_target(outline: Outline, scored: Scored) -> list[str]:
    schema = outline.schema
    if schema.classes:
        lacking = 1 - outline.shares[schema.target].sum()
        if lacking > max(0.02, 4 * outline.sigma * len(schema.classes) ** 0.5):
            return [f"About {min(lacking, 1):.0%} of the rows have none of its classes."]
        return []
    if not (covered := outline.covered[schema.target]):
        return [f"No range was found for {schema.target!r}, so its predictions mean nothing."]
    low, high = schema.target_range or (0, 0)
    remarks = [f"It predicts from {low:,.10g} to {high:,.10g}."]
    if 1 - covered > max(0.02, 6 * outline.sigma):
        remarks.append(f"About {1 - covered:.0%} of the targets are missing or outside that.")
    if scored.scores.mae.high == math.inf:
        remarks.append("Its errors may reach too far to measure, so its mae may be much too low.")
    return remarks


def _quoted(names: Iterable[Any]) -> str:
    return f"{', '.join(map(repr, names)):.400}"
