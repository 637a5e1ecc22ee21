"""Write LLVM's assembly language with Python's operators.

A `Vector` is the name of a register that holds several numbers side by side, in lanes. ``a + b``
computes nothing: it writes an ``fadd`` and gives the name of the result. With one lane it is a plain
number, which spreads over the lanes of a wider vector that it meets.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

BOOL, BYTE, INDEX = np.dtype(bool), np.dtype(np.uint8), np.dtype(np.int64)


def type_of(dtype: np.dtype, lanes: int) -> str:
    """A half type is held as its bits."""
    names = {"bool": "i1", "float32": "float", "float64": "double"}
    name = names.get(dtype.name, f"i{8 * dtype.itemsize}")
    return name if lanes == 1 else f"<{lanes} x {name}>"


class Code:
    """The lines of one function. ``others`` has the text of each function that the module calls."""

    def __init__(self, others: dict[str, str]) -> None:
        self.others, self.lines, self.label = others, ["entry:"], "entry"
        self._numbers, self._depth = itertools.count(), 1

    def write(self, line: str) -> None:
        self.lines.append("  " * self._depth + line)

    def value(self, dtype: np.dtype, lanes: int, instruction: str, name: str = "v") -> "Vector":
        self.write(f"{(register := f'%{name}{next(self._numbers)}')} = {instruction}")
        return Vector(self, register, dtype, lanes)

    def constant(self, x: Any, dtype: np.dtype, lanes: int = 1) -> "Vector":
        def literal(number: Any) -> str:
            if dtype.kind in "biu" or dtype.itemsize == 2:
                return str(number.view(f"i{dtype.itemsize}"))
            bits = f"0x{np.float64(number).view(np.uint64):016X}"
            return (
                np.format_float_scientific(float(number), trim="0") if np.isfinite(number) else bits
            )

        numbers, scalar = np.asarray(x, dtype), type_of(dtype, 1)
        if lanes == 1:
            return Vector(self, literal(numbers.flat[0]), dtype, 1)
        listed = ", ".join(f"{scalar} {literal(number)}" for number in numbers.flat)
        return Vector(self, f"<{listed}>" if numbers.ndim else f"splat ({listed})", dtype, lanes)

    def variable(self, dtype: np.dtype, lanes: int) -> str:
        """A place for a vector. LLVM keeps it in a register."""
        name = f"%variable{next(self._numbers)}"
        self.lines.insert(1, f"  {name} = alloca {type_of(dtype, lanes)}")
        return name

    def text(self, head: str, inlined: bool = False) -> str:
        attributes = "alwaysinline" if inlined else "nounwind"
        return "\n".join(["", f"define {head} {attributes} {{", *self.lines, "}"])

    def at(self, pointer: str, offset: "Vector | int") -> str:
        offset = self.constant(offset, INDEX) if isinstance(offset, int) else offset
        return self.value(INDEX, 1, f"getelementptr i8, ptr {pointer}, {offset}", "at").name

    def load(self, pointer: str, dtype: np.dtype, lanes: int) -> "Vector":
        return self.value(dtype, lanes, f"load {type_of(dtype, lanes)}, ptr {pointer}, align 1")

    def store(self, pointer: str, x: "Vector") -> None:
        self.write(f"store {x}, ptr {pointer}, align 1")

    def _jump(self, instruction: str, label: str, depth: int = 0) -> None:
        self.write(instruction)
        self.lines.append("  " * (self._depth + min(depth, 0)) + f"{label}:")
        self.label, self._depth = label, self._depth + depth

    @contextmanager
    def loop(self, name: str, start: Any, stop: Any, step: int) -> Iterator["Vector"]:
        """``for name in range(start, stop, step)``, which must run at least once."""
        start, stop = (
            x if isinstance(x, Vector) else self.constant(x, INDEX) for x in (start, stop)
        )
        before, k = self.label, next(self._numbers)
        self._jump(f"br label %loop{k}", f"loop{k}", 1)
        choices = f"[{start.name}, %{before}], [%next{k}, %step{k}]"
        yield (index := self.value(INDEX, 1, f"phi i64 {choices}", name))
        self._jump(f"br label %step{k}", f"step{k}")
        self.write(f"%next{k} = add nsw {index}, {step}")
        more = Vector(self, f"%next{k}", INDEX, 1) < stop
        self._jump(f"br {more}, label %loop{k}, label %done{k}", f"done{k}", -1)

    @contextmanager
    def when(self, condition: "Vector") -> Iterator[None]:
        """``if`` any lane is true."""
        k = next(self._numbers)
        found = condition.any()
        self._jump(f"br {found}, label %then{k}, label %done{k}", f"then{k}", 1)
        yield
        self._jump(f"br label %done{k}", f"done{k}", -1)


def _operator(floats: str, signed: str, unsigned: str = "", *, reflected: bool = False) -> Any:
    def operate(self: "Vector", other: Any) -> "Vector":
        if (
            type(other) is int
            and (signed, other) in (("add", 0), ("mul", 1))
            and self.dtype == INDEX
        ):
            return self  # Addresses are then easier to read.
        a, b = alike(self, other)[:: -1 if reflected else 1]
        instruction = {"f": floats, "i": signed}.get(a.dtype.kind, unsigned or signed)
        return a.code.value(
            BOOL if "cmp" in instruction else a.dtype, a.lanes, f"{instruction} {a}, {b.name}"
        )

    return operate


@dataclass(frozen=True, eq=False)
class Vector:
    code: Code
    name: str
    dtype: np.dtype
    lanes: int

    def __str__(self) -> str:
        return f"{type_of(self.dtype, self.lanes)} {self.name}"

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", reflected=True)
    __truediv__, __floordiv__, __mod__ = (
        _operator("fdiv", ""),
        _operator("", "udiv"),
        _operator("", "urem"),
    )
    __and__, __or__, __xor__ = _operator("", "and"), _operator("", "or"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr", "lshr")
    __lt__ = _operator("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _operator("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _operator("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _operator("fcmp oge", "icmp sge", "icmp uge")
    __eq__, __ne__ = _operator("fcmp oeq", "icmp eq"), _operator("fcmp une", "icmp ne")

    def __neg__(self) -> "Vector":
        return (
            self.code.value(self.dtype, self.lanes, f"fneg {self}")
            if self.dtype.kind == "f"
            else 0 - self
        )

    def __invert__(self) -> "Vector":
        return self ^ ~self.dtype.type(0)

    def __abs__(self) -> "Vector":
        return call("fabs", self)

    def converted(self, instruction: str, dtype: Any) -> "Vector":
        dtype = np.dtype(dtype)
        return self.code.value(
            dtype, self.lanes, f"{instruction} {self} to {type_of(dtype, self.lanes)}"
        )

    def bits(self) -> "Vector":
        """A float's bits as an integer, or an integer's as a float."""
        return self.converted(
            "bitcast", f"{'i' if self.dtype.kind == 'f' else 'f'}{self.dtype.itemsize}"
        )

    def spread(self, lanes: int) -> "Vector":
        if lanes == self.lanes:
            return self
        if not self.name.startswith("%"):
            return Vector(self.code, f"splat ({self})", self.dtype, lanes)
        first = f"insertelement {type_of(self.dtype, lanes)} poison, {self}, i32 0"
        return self.code.value(self.dtype, lanes, first).shuffled([0] * lanes)

    def shuffled(self, order: Sequence[int], other: "Vector | None" = None) -> "Vector":
        """These lanes, of itself followed by the other."""
        if len(order) == 1:
            return self.code.value(self.dtype, 1, f"extractelement {self}, i32 {order[0]}")
        mask = self.code.constant(order if any(order) else 0, np.dtype(np.int32), len(order))
        return self.code.value(
            self.dtype, len(order), f"shufflevector {self}, {other or self}, {mask}"
        )

    def any(self) -> "Vector":
        return self if self.lanes == 1 else call("vector.reduce.or", self, lanes=1)

    def folded(self, combine: Callable[["Vector", "Vector"], "Vector"]) -> "Vector":
        """Combine the lanes, half with half."""
        if (half := self.lanes // 2) == 0:
            return self
        return combine(self.shuffled(range(half)), self.shuffled(range(half, 2 * half))).folded(
            combine
        )


def alike(*operands: Any, lanes: int = 1) -> list[Vector]:
    """Vectors and Python's numbers as vectors of one dtype and width."""
    vectors = [x for x in operands if isinstance(x, Vector)]
    first, lanes = vectors[0], max(lanes, *(x.lanes for x in vectors))
    return [
        x.spread(lanes) if isinstance(x, Vector) else first.code.constant(x, first.dtype, lanes)
        for x in operands
    ]


def where(condition: Vector, x: Any, y: Any) -> Vector:
    x, y = alike(x, y, lanes=condition.lanes)
    return x.code.value(x.dtype, x.lanes, f"select {condition.spread(x.lanes)}, {x}, {y}")


def suffix(x: Vector) -> str:
    """As in ``v16f32``, which tells the versions of a function apart."""
    scalar = type_of(x.dtype, 1).replace("float", "f32").replace("double", "f64")
    return scalar if x.lanes == 1 else f"v{x.lanes}{scalar}"


def call(function: str, *operands: Any, lanes: int | None = None) -> Vector:
    """Call one of LLVM's own functions."""
    x, *_ = vectors = alike(*operands)
    head = f"{type_of(x.dtype, lanes or x.lanes)} @llvm.{function}.{suffix(x)}"
    x.code.others[head] = f"declare {head}({', '.join([type_of(x.dtype, x.lanes)] * len(vectors))})"
    return x.code.value(x.dtype, lanes or x.lanes, f"call {head}({', '.join(map(str, vectors))})")


def defined(body: Callable[..., Vector]) -> Callable[..., Vector]:
    """Print a function once, under its own name, so that a kernel's text only calls it."""

    def called(*operands: Vector) -> Vector:
        x, *_ = vectors = alike(*operands)
        head = f"{type_of(x.dtype, x.lanes)} @{body.__name__}.{suffix(x)}"
        if head not in (others := x.code.others):
            code = Code(others)
            parameters = [
                Vector(code, f"%{name}", x.dtype, x.lanes) for name in "xy"[: len(vectors)]
            ]
            code.write(f"ret {body(*parameters)}")
            others[head] = code.text(f"internal {head}({', '.join(map(str, parameters))})", True)
        return x.code.value(x.dtype, x.lanes, f"call {head}({', '.join(map(str, vectors))})")

    return called
