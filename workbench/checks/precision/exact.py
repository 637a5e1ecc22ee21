"""A second run in mpmath's numbers, with more and more bits until the answer settles.

Two runs can agree and both be wrong: log(1 + 1e-100) is 0 with 128 bits and with 256. So a run also
notes how far apart the sizes of its numbers lie, and counts only if its bits span them twice.
"""

import contextlib
import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from workbench.arrays.dtypes import is_float
from workbench.checks.precision.entries import FLAT, MOVES, ops
from workbench.checks.precision.wider import (
    LARGEST,
    SMALLEST,
    Places,
    Reference,
    decided,
    flat,
    operands_for,
)
from workbench.tracing.core import Primitive
from workbench.tracing.primitives.reductions import axes_of
from workbench.tracing.recording import Recorder, Symbol
from workbench.tracing.transforms.witness import Operation, on_host
from workbench.tracing.writing.snapshots import Snapshots

FEWEST_BITS, WIDEST_SPAN = 128, 2304  # The second spans all of float64's range.
# In additions of 128 bits, for all runs together. It is about half a second.
MOST_WORK = 200_000
_LOCAL = threading.local()

_ARITHMETIC: dict[str, Any] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv,
    "negative": operator.neg, "absolute": abs, "maximum": lambda x, y: y if y > x or y != y else x,
    "minimum": lambda x, y: y if y < x or y != y else x, "square": lambda x: x * x,
}  # fmt: skip
# mpmath's name for each function that has no formula here, or only one that is exact to 16 digits.
_SAME = ops("cos erf erfc erfinv exp expm1 gamma log log1p log10 power rgamma sin sqrt tanh")
_NAMES = {name: name for name in _SAME} | {
    "arctan2": "atan2", "psi": "digamma", "ndtr": "ncdf", "sinc": "sincpi", "deg2rad": "radians",
    "radians": "radians", "rad2deg": "degrees", "degrees": "degrees",
}  # fmt: skip
_OTHERS: dict[str, Callable[..., Any]] = {
    "log2": lambda mp, x: mp.log(x, 2),
    "cbrt": lambda mp, x: mp.sign(x) * mp.cbrt(abs(x)),
    "fmod": lambda mp, x, y: mp.sign(x) * mp.fmod(abs(x), abs(y)),
    "gammaln": lambda mp, x: mp.loggamma(x).real,
    "erfcx": lambda mp, x: mp.erfc(x) * mp.exp(x * x),
    "log_ndtr": lambda mp, x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
}
# Far enough out, each of these is ±1 or 2 in any number of bits, and nothing else shows how far.
_SATURATING = frozenset({"tanh", "erf", "erfc", "ndtr"})
# NumPy does these itself, on arrays of objects.
_AS_THEY_ARE = MOVES | ops(
    """cleared cumprod cumsum einsum equal greater greater_equal less less_equal matmul max min
    not_equal prod result scatter sort stop_gradient sum watched where"""
)


class OutOfReach(Exception):
    """It is too much work, or mpmath lacks a step."""


@dataclass
class Exact(Reference):
    values: Mapping[Operation, np.ndarray]
    bits: int
    noise = 0.0

    def __post_init__(self) -> None:
        self.method = f"{self.bits:,}-bit arithmetic"

    def at(
        self, step: Operation, places: Places, given: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        exact = flat(self.values[step], places)
        first = (flat(on_host(step), places) if given is None else given).astype(float)
        if exact.dtype != object:
            return exact.astype(float), first - exact
        errors = [0 if x == y else x - y for x, y in zip(first.tolist(), exact, strict=True)]
        return _as_floats(exact), np.nan_to_num(
            _as_floats(errors), nan=np.inf, posinf=np.inf, neginf=-np.inf
        )


def _as_floats(numbers: Any) -> np.ndarray:
    """A number beyond float64's range stays at its edge, so that it is neither 0 nor infinite."""
    found = np.array([float(x) for x in numbers])
    for k in np.flatnonzero((found == 0) | np.isinf(found)):
        if (x := numbers[k]) != found[k]:
            found[k] = (LARGEST if found[k] else SMALLEST) * (1 if x > 0 else -1)
    return found


def exactly(
    steps: Sequence[Operation], results: Sequence[Operation], most: int = MOST_WORK
) -> Exact | None:
    """The settled run, or None if that is out of reach."""
    if 2 * sum(step.size + 4 for step in steps) > most:
        return None
    arithmetic, bits, before = Arithmetic(most), FEWEST_BITS, None
    with contextlib.suppress(OutOfReach):
        while True:
            values = arithmetic.run(steps, bits)
            if before and all(_settled(before[x], values[x]) for x in results):
                return Exact(values, bits)
            if bits < (span := min(arithmetic.span, WIDEST_SPAN)):
                bits, before = span, None
            else:
                bits, before = bits + (bits if before else FEWEST_BITS), values
    return None


def _settled(before: np.ndarray, after: np.ndarray) -> bool:
    """A true zero never settles, as it holds each run's own rounding. It counts once no float sees it."""
    for k, (x, y) in enumerate(zip(before.flat, after.flat, strict=True)):
        if not (x == y or (x != x and y != y) or abs(x - y) <= abs(y) * 2.0**-64):
            if float(x) or float(y):
                return False
            if after.flags.writeable:
                after.flat[k] = y * 0
    return True


class Arithmetic:
    """The primitives, on arrays of mpmath's numbers. Each thread has its own precision."""

    def __init__(self, most: int) -> None:
        if not hasattr(_LOCAL, "mp"):
            import mpmath

            _LOCAL.mp = mpmath.MPContext()
        self.mp, self.left = _LOCAL.mp, float(most)
        self.span = 0  # The bits that the sizes of the numbers so far call for.

    def run(self, steps: Sequence[Operation], bits: int) -> dict[Operation, np.ndarray]:
        self.mp.prec = bits
        values: dict[Operation, np.ndarray] = {}
        for step in steps:
            if step.primitive is None or step.op in FLAT:
                values[step] = self._read(on_host(step))
                continue
            again = partial(
                self.apply, step.primitive, operands_for(step, values), step.options, step
            )
            values[step] = again() if is_float(step.dtype) else decided(step, again)
        return values

    def apply(
        self, primitive: Primitive, operands: Sequence[Any], options: dict, like: Any
    ) -> np.ndarray:
        """``like`` has the result's shape and dtype."""
        name, operands = primitive.name, list(map(np.asarray, operands))
        self._spend(name, operands, options, like)
        # Whole numbers are exact, but what is made from them may not be.
        if is_float(like.dtype) and (name in ("astype", "mean", "matmul") or self._function(name)):
            operands = list(map(self._numbers, operands))
        if not any(x.dtype == object for x in operands):
            found = primitive.value(*operands, **options)
        elif is_float(like.dtype) and (function := self._function(name)):
            entry = partial(self._entry, function, primitive)
            found = np.frompyfunc(entry, len(operands), 1)(*operands)
        elif name in _AS_THEY_ARE:
            found = primitive.value(*operands, **options)
        elif name == "astype" and is_float(like.dtype):
            found = operands[0]
        elif name in ("sum_like", "share", "fsum"):
            found = self._total(name, operands, options, like.shape)
        elif primitive.formula:
            found = self._by_formula(primitive, operands, options)
        elif name in FLAT or not is_float(like.dtype):
            plain = [
                _as_floats(x.ravel()).reshape(x.shape) if x.dtype == object else x for x in operands
            ]
            found = primitive.value(*plain, **options)
        else:
            raise OutOfReach
        return self._numbers(np.asarray(found)) if is_float(like.dtype) else np.asarray(found)

    def _spend(self, name: str, operands: Sequence[np.ndarray], options: dict, like: Any) -> None:
        count = float(np.prod(like.shape))
        if name == "matmul":
            count *= 2 * operands[0].shape[-1]
        elif name == "einsum":
            sizes = {
                c: n
                for term, x in zip(options["inputs"], operands, strict=True)
                for c, n in zip(term, x.shape, strict=True)
            }
            count = len(operands) * float(np.prod([*sizes.values()], dtype=float))
        elif name in _NAMES or name in _OTHERS:
            count *= 5 + (self.mp.prec / (250 if name in ("exp", "log", "sqrt") else 150)) ** 2
        elif name not in MOVES:
            count = max(count, operands[0].size)
        self.left -= 4 + count * max(1, self.mp.prec / WIDEST_SPAN)
        if self.left < 0:
            raise OutOfReach

    def _function(self, name: str) -> Any:
        if name in _NAMES:
            return getattr(self.mp, _NAMES[name])
        return partial(_OTHERS[name], self.mp) if name in _OTHERS else _ARITHMETIC.get(name)

    def _entry(self, function: Any, primitive: Primitive, *numbers: Any) -> Any:
        """At a pole, outside the domain, or far beyond any float, float64 gives the answer."""
        mp, name = self.mp, primitive.name
        is_free = name in _ARITHMETIC or name in ("log", "sqrt")
        try:
            found: Any = function(*numbers) if is_free or mp.mag(numbers[-1]) < 1100 else None
        except (ArithmeticError, ValueError):
            found = None
        if type(found) is not mp.mpf:
            return mp.mpf(float(primitive.value(*_as_floats(numbers))))
        if name in _SATURATING and abs(found) in (1, 2):
            self.span = max(self.span, WIDEST_SPAN // 2)
        return self._note(found)

    def _note(self, x: Any) -> Any:
        _, digits, exponent, count = x._mpf_
        if digits:
            self.span = max(self.span, 64 + 2 * abs(exponent + count))
        return x

    def _read(self, x: np.ndarray) -> np.ndarray:
        return self._numbers(x) if is_float(x.dtype) else x

    def _numbers(self, x: np.ndarray) -> np.ndarray:
        kind = self.mp.mpf
        if x.dtype == object and all(type(entry) is kind for entry in x.flat):
            return x
        entries = (x.astype(float) if is_float(x.dtype) else x).ravel().tolist()
        return np.array([self._note(kind(entry)) for entry in entries], object).reshape(x.shape)

    def _total(self, name: str, operands: Sequence[np.ndarray], options: dict, shape: Any) -> Any:
        x = operands[0]
        if name == "share":
            axes = axes_of(operands[1], options["axis"])
            count = int(np.prod([operands[1].shape[k] for k in axes]))
            return x / (
                count - options.get("ddof", 0) if count > options.get("ddof", 0) else np.nan
            )
        padded = (1,) * (x.ndim - len(shape)) + shape
        axes = (
            tuple(k for k, n in enumerate(padded) if n == 1)
            if name == "sum_like"
            else (x.ndim - 1,)
        )
        return np.reshape(x.sum(axes), shape)

    def _by_formula(
        self, primitive: Primitive, operands: Sequence[np.ndarray], options: dict
    ) -> Any:
        kinds = tuple((x.shape, float if x.dtype == object else x.dtype) for x in operands)
        symbols, nodes, result = _spelled_out(primitive.formula, kinds, *options.items())
        values = dict(zip(map(id, symbols), operands, strict=True))
        for node in nodes:
            inputs = [
                values[id(x)] if id(x) in values else self._read(np.asarray(x)) for x in node.inputs
            ]
            values[id(node.output)] = self.apply(node.primitive, inputs, node.options, node.output)
        return values.get(id(result), result)


@lru_cache(maxsize=256)
def _spelled_out(formula: Any, kinds: tuple[Any, ...], *options: Any) -> tuple[Any, ...]:
    with Recorder() as recorder:
        recorder.snapshots = Snapshots()
        symbols = [Symbol(recorder, *kind) for kind in kinds]
        return symbols, recorder.nodes, formula(*symbols, **dict(options))
