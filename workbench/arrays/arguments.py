"""Checks on single settings, so that every function refuses a bad one in the same words."""

import math
import numbers
from collections.abc import Collection
from typing import Any


def check_number(
    name: str,
    value: Any,
    *,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
) -> float:
    """Return ``value`` as a float if it is finite and within the limits.

    >>> check_number("delta", 1, at_least=0, below=1)
    Traceback (most recent call last):
    ValueError: delta must be a finite number, at least 0 and below 1, but it is 1.
    """
    if (
        isinstance(value, numbers.Real)
        and math.isfinite(number := float(value))
        and (above is None or number > above)
        and (at_least is None or number >= at_least)
        and (below is None or number < below)
        and (at_most is None or number <= at_most)
    ):
        return number
    limits = {"above": above, "at least": at_least, "below": below, "at most": at_most}
    wanted = " and ".join(f"{word} {at:g}" for word, at in limits.items() if at is not None)
    wanted = f", {wanted}" if wanted else ""
    raise ValueError(f"{name} must be a finite number{wanted}, but it is {_shown(value)}.")


def check_count(name: str, value: Any, *, at_least: int = 1) -> int:
    """Return ``value`` as an int if it is a whole number that is large enough."""
    if isinstance(value, numbers.Integral) and int(value) >= at_least:
        return int(value)
    raise ValueError(
        f"{name} must be a whole number, at least {at_least}, but it is {_shown(value)}."
    )


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Raise unless ``value`` is one of ``choices``."""
    if value not in list(choices):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, but it is {_shown(value)}.")


def _shown(value: Any) -> str:
    text = str(value) if isinstance(value, numbers.Real) else repr(value)
    return text if len(text) <= 60 else text[:60] + "…"
