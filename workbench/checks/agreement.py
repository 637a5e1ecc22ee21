"""Do two results agree? No one tolerance can say, since 4e-18 is a loss here and rounding there.

So the solution is asked. It runs again on arguments that differ in their last bit, and each entry
of a result is forgiven as much as that moved it. A small loss hardly moves, and must be matched
digit for digit. What is left of terms that cancel moves by all of its size, and may be anything as
small.
"""

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from workbench.arrays.devices import to_host
from workbench.arrays.dtypes import as_array, is_float, resolution
from workbench.arrays.trees import tree_leaves, tree_map
from workbench.checks.diagnosis import Mismatch, misshapen
from workbench.checks.objective import largest

NUDGES = 8  # How many times the solution runs again.
SAFETY = 16  # A gap counts once it is this many times what a nudge did.
SINGLE, DOUBLE = resolution(np.dtype(np.float32)), resolution(np.dtype(np.float64))


class FormError(Exception):
    """A result is not the kind of thing that the solution's is."""


class Expected:
    """What the solution gives for one tuple of arguments, and how far rounding may move it."""

    def __init__(self, solution: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.args = copy.deepcopy(args)
        self.result = copy.deepcopy(solution(*copy.deepcopy(args)))
        given = [x for x in map(numbers, tree_leaves(args)) if x is not None]
        true = {name: x for name, _, x in _paired(self.result, self.result)}
        self._batch_sizes = {len(x) for x in given if x.ndim}
        self._eps = max(map(_eps, [*given, *true.values()]), default=DOUBLE)
        results, arguments = (max(map(_largest, xs), default=0) for xs in (true.values(), given))
        self._size = results or arguments
        self._noise = {name: np.zeros(x.shape) for name, x in true.items()}
        # More than this is a jump, as at a tie or at floor(2.0), and excuses nothing.
        jump = np.sqrt(self._eps) * max(results, arguments) / SAFETY
        # Integers are mostly sizes and indices. With no floats, an array of them may be the data.
        rng, integers = np.random.default_rng(0), not any(is_float(x.dtype) for x in given)
        rounds = any(x.dtype.kind not in "biu" for x in true.values())
        for _ in range(NUDGES if rounds else 0):
            # A nudge may leave the solution's domain.
            with contextlib.suppress(Exception):
                nudged = tree_map(lambda x: _nudged(x, rng, integers), copy.deepcopy(args))
                for name, moved, x in _paired(solution(*nudged), self.result):
                    gap = abs(_wide(moved) - _wide(x)).reshape(x.shape)
                    self._noise[name] = np.maximum(self._noise[name], np.where(gap < jump, gap, 0))

    def fault(self, result: Any) -> str:
        """What is wrong with this result, with a line for each array, or "" if nothing is."""
        try:
            faults = [self._fault(*pair) for pair in _paired(result, self.result)]
        except FormError as error:
            return str(error)
        return "\n".join(filter(None, faults))

    def _fault(self, name: str, found: np.ndarray, true: np.ndarray) -> str:
        subject = f"The {name}"
        # A result in float32 is held to float32. One in half precision is no excuse.
        eps = max(self._eps, min(_eps(found), SINGLE))
        underflow = float(np.finfo(np.float32 if eps >= SINGLE else np.float64).tiny)
        # As in a gradient check, a formula may lose half of the digits, unless there are only a few.
        relative = min(np.sqrt(eps), max(1e-3, 4 * eps))
        tolerance = relative * np.nan_to_num(abs(_wide(true)), posinf=0) + underflow
        # An exact 0 has no size of its own, so it takes that of the rest.
        tolerance += SAFETY * eps * (self._noise[name] / self._eps + self._size * (true == 0))

        def differs(x: np.ndarray) -> np.ndarray:
            same = (x == true) | ((x != x) & (true != true))
            counts = x.dtype.kind in "biu" and true.dtype.kind in "biu"
            return ~same if counts else ~(same | (abs(_wide(x) - _wide(true)) <= tolerance))

        if found.shape != true.shape:
            for axis in (k for k, size in enumerate(found.shape) if size > 1):
                if (total := found.sum(axis)).shape == true.shape and not differs(total).any():
                    return (
                        f"{subject} has the shape {found.shape}. It lacks a sum over axis {axis}."
                    )
            return misshapen(subject, found.shape, "the solution's", true.shape)
        if not (wrong := differs(found)).any():
            return ""
        lost = wrong & ~np.isfinite(_wide(found))
        at = np.unravel_index(np.argmax(lost if lost.any() else wrong), true.shape)
        if lost.any():
            slip = f"{subject} holds NaN or an infinity."
        elif not found.any():
            slip = f"{subject} is zero." if at else ""
        else:
            slip = self._slip(subject, _wide(found), _wide(true), tolerance, wrong)
        ours, theirs = _told_apart(found[at].item(), true[at].item())
        place = f"[{', '.join(map(str, at))}]" if at else ""
        words = f"{slip} {'It' if slip and not at else subject + place} is {ours}"
        share = f" Wrong entries: {wrong.sum():,} of {wrong.size:,}." if at and not slip else ""
        return f"{words}, where the solution has {theirs}.{share}".strip()

    def _slip(self, subject: str, *arrays: np.ndarray) -> str:
        found, true, _, wrong = arrays
        known = np.isfinite(true)
        if (
            np.result_type(found, true).kind == "c"
            or (wrong & ~known).any()
            or not true[known].any()
        ):
            return ""
        mismatch = Mismatch(subject, *(np.asarray(x)[known] for x in arrays))
        square = found.ndim > 1 and found.shape[-1] == found.shape[-2]
        turned = mismatch.turned(found.mT[known] if square else None)
        # A factor may be too large for a float.
        with contextlib.suppress(OverflowError):
            return turned or mismatch.scaled(self._batch_sizes)
        return ""


def numbers(x: Any) -> np.ndarray | None:
    """A number, or a list, table or array of them, as an array. Anything else gives None."""
    try:
        array = to_host(x)
        if array.dtype == object and hasattr(x, "to_numpy"):
            array = as_array(x, "table")
    except (TypeError, ValueError):
        return None
    return array if array.dtype.kind in "biufc" or is_float(array.dtype) else None


def described(x: Any) -> str:
    """What kind of thing this is, for a sentence."""
    kind = type(x).__name__
    if x is None or x is ...:
        return "None" if x is None else "an ellipsis (...)"
    if isinstance(x, Mapping):
        return f"a dict with the keys {list(x)}"
    if type(x) in (list, tuple):
        return f"a {kind} of {len(x)}"
    if isinstance(x, np.ndarray) and x.ndim:
        return f"an array of shape {x.shape}"
    if isinstance(x, str):
        return "text"
    if callable(x):
        return "a function"
    if (array := numbers(x)) is not None and array.ndim == 0 and array.dtype.kind not in "bc":
        return "a number"
    return f"{'an' if kind[0] in 'AEIOUaeiou' else 'a'} {kind}"


def _paired(found: Any, true: Any, name: str = "result") -> Iterator[tuple[str, Any, Any]]:
    """Each array of a result, with its name and the solution's. Whatever else it holds must be equal."""
    if dataclasses.is_dataclass(true) and type(found) is type(true):
        for field in dataclasses.fields(true):
            parts = getattr(found, field.name), getattr(true, field.name)
            yield from _paired(*parts, f"{name}.{field.name}")
        return
    if hasattr(true, "iloc") and type(found) is type(true):
        _check_labels(found, true, name)
        if true.ndim == 2 and found.shape == true.shape and numbers(true) is None:
            for k, column in enumerate(true):
                yield from _paired(found.iloc[:, k], true.iloc[:, k], f"{name}[{column!r}]")
            return
    if isinstance(true, Mapping):
        if isinstance(found, Mapping) and set(found) == set(true):
            for key in true:
                yield from _paired(found[key], true[key], f"{name}[{key!r}]")
            return
    elif not isinstance(true, tuple) and (array := numbers(true)) is not None:
        if (claimed := numbers(found)) is not None:
            yield name, claimed, array
            return
    elif isinstance(true, list | tuple):
        if (isinstance(found, list | tuple) or np.ndim(found)) and len(found) == len(true):
            for k, parts in enumerate(zip(found, true, strict=True)):
                yield from _paired(*parts, f"{name}[{k}]")
            return
    elif np.array_equal(found, true):
        return
    elif type(found) is type(true):
        raise FormError(f"The {name} is {found!r:.80}, where the solution has {true!r:.80}.")
    words = f"The {name} is {described(found)}, where the solution has {described(true)}."
    if found is None and name == "result":
        words += " End the function with return: to print a value is not to return it."
    raise FormError(words)


def _check_labels(found: Any, true: Any, name: str) -> None:
    """A table's labels say what its numbers mean, unless they only count the rows or columns."""
    for kind, *pair in zip(("rows", "columns"), found.axes, true.axes, strict=False):
        ours, theirs = map(list, pair)
        counted = list(range(len(ours)))
        if (
            len(ours) == len(theirs)
            and not pair[0].equals(pair[1])
            and counted not in (ours, theirs)
        ):
            order = " Put them in that order." if set(ours) == set(theirs) else ""
            raise FormError(
                f"The {name} has the {kind} {ours!r:.80}, where the solution has {theirs!r:.80}.{order}"
            )


def _nudged(x: Any, rng: np.random.Generator, integers: bool) -> Any:
    if (array := numbers(x)) is not None and integers and array.ndim and array.dtype.kind in "iu":
        x, array = x * 1.0, array * 1.0
    if array is None or not is_float(array.dtype):
        return x
    factor = (1 + _eps(array) * rng.integers(-2, 3, array.shape)).astype(array.dtype)
    return x * (float(factor) if type(x) is float else factor)


def _eps(x: np.ndarray) -> float:
    return resolution(x.real.dtype) if is_float(x.real.dtype) else DOUBLE


def _wide(x: np.ndarray) -> np.ndarray:
    return np.asarray(x, complex if x.dtype.kind == "c" else float)


def _largest(x: np.ndarray) -> float:
    return largest(np.asarray(abs(_wide(x))))


def _told_apart(*pair: Any) -> list[str]:
    """Two numbers, with enough digits to show that they differ."""
    if all(isinstance(x, int) for x in pair):
        return list(map(str, pair))
    digits = next((n for n in range(3, 17) if len({f"{x:.{n}g}" for x in pair}) == 2), 16)
    return [f"{x:.{digits + 1}g}" for x in pair]
