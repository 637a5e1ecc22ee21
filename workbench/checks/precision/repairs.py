"""Try other formulas on the same inputs, and keep the one that gives most digits.

A repaired function is the witnessed steps, replayed with some of them replaced. So the user's own code
does not run again, and its branches stay as they went.
"""

import ast
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from workbench.arrays.devices import Array
from workbench.arrays.dtypes import dtype_of, is_float
from workbench.checks.precision.digits import floor_of
from workbench.checks.precision.exact import Exact
from workbench.checks.precision.patterns import Bound, last_op, matched
from workbench.checks.precision.rules import RULES, Rule
from workbench.checks.precision.spelling import axis_of, index_of, spelled, written
from workbench.checks.precision.verdict import Judgment, Standard, judged, rejudged
from workbench.ops.boxcox import box_cox
from workbench.ops.cross_entropy.op import log_softmax, softmax
from workbench.ops.log_sum_exp import logsumexp
from workbench.tracing.primitives.indexing import joined_index
from workbench.tracing.source.calling import call
from workbench.tracing.transforms.witness import (
    Operation,
    Testimony,
    needed_for,
    on_host,
    outcome,
    witness,
)
from workbench.tracing.writing.handles import current

_OURS = SimpleNamespace(
    box_cox=box_cox, log_softmax=log_softmax, logsumexp=logsumexp, softmax=softmax
)
_NAMES = {
    "np": np,
    "scipy": scipy,
    "wb": _OURS,
    "math": SimpleNamespace(log=math.log, fsum=lambda x: call(math.fsum, x)),
}
WIDER = {"float16": "float32", "bfloat16": "float32", "float32": "float64"}


class Edit(NamedTuple):
    """A rule, at one place where it fits."""

    rule: Rule
    step: Operation
    bound: Bound

    @property
    def letters(self) -> Bound:
        return {name: x for name, x in self.bound.items() if len(name) == 1}

    def code(self, **names: str) -> str:
        reduced, dtype = self.bound.get("reduced", self.step), self.step.dtype
        axis, keep = axis_of(reduced)
        count = reduced.operands[0].size // max(reduced.size, 1)
        tiny = "1e-4" if dtype == np.float16 else "1e-12"
        return self.rule.code.format(
            axis=axis, keep=keep, count=count, tiny=tiny, wide=WIDER.get(dtype.name, dtype), **names
        )

    def value(self, values: dict[Operation, Array]) -> Array:
        given = {name: values[x] for name, x in self.letters.items()}
        if picked := self.bound.get("picked"):
            given["i"] = joined_index(
                picked.options["pattern"], list(map(on_host, picked.operands[1:]))
            )
        found = current(eval(self.code(**{name: name for name in given}), _NAMES | given))
        return found if np.shape(found) == self.step.shape else np.reshape(found, self.step.shape)

    def worded(self, *, in_letters: bool = False) -> str:
        """In the names that hold on its line. Where there are none, in the rule's letters."""
        known, line = self.step.names, self.step.line
        names = {name: f"({spelled(x, known)})" for name, x in self.letters.items()}
        old, where = written(self.step, known), f" on line {line.number}" if line else ""
        if in_letters or "…" in "".join(names.values()):
            names, old = {name: name for name in names}, "…"
        if picked := self.bound.get("picked"):
            names["i"] = re.sub("…(, …)*", "...", index_of(picked))
        new = ast.unparse(ast.parse(self.code(**names))).replace("--", "").replace(" ** ", "**")
        if "…" in old:
            return f"{new} for the steps of the form {self.rule.pattern} that end{where or ' it'}"
        return f"{new} for {old}{where}"


@dataclass(frozen=True)
class Repair:
    """``function`` takes the followed leaves of the arguments, and gives the floats of the result."""

    words: str
    function: Callable[..., list[Array]]
    scale: float = 1  # Of the loss, for the backward pass.
    is_identity: bool = True
    digits: float = 0.0
    is_whole: bool = False  # Whether the result is then accurate.


@np.errstate(all="ignore")
def best_repair(
    run: Testimony, moving: Sequence[int], before: Judgment, standard: Standard
) -> Repair | None:
    """The first that makes the result accurate, or else the best that gains a digit."""
    best, least = None, 0.0 if before.verdict == "not finite" else standard.digits(before) + 1
    for repair in _candidates(run, before, standard):
        try:
            after = _tried(repair, run, moving, before, standard)
        except (ValueError, TypeError, AttributeError, KeyError, ArithmeticError):
            continue  # It does not fit these shapes or this dtype.
        if after and after.verdict == "accurate":
            return replace(repair, digits=standard.digits(after), is_whole=True)
        if (
            after
            and after.verdict == "inaccurate"
            and (digits := standard.digits(after)) > max(least, 1)
        ):
            best, least = replace(repair, digits=digits), digits
    return best


def _tried(
    repair: Repair, run: Testimony, moving: Sequence[int], before: Judgment, standard: Standard
) -> Judgment | None:
    """It is held to the exact answer of the user's formula. Where that is in doubt, to its own."""
    inputs = [x.value for x in run.inputs]
    values, gradients = outcome(repair.function, inputs, moving, repair.scale)
    if repair.scale != 1:
        gradients = [x.astype(np.float64) / repair.scale for x in gradients]
    after = rejudged([*values, *gradients], run, before, standard)
    is_known = isinstance(before.reference, Exact) or not before.reference.is_estimate
    assert before.entry
    exact = before.reference.at(before.entry.step, np.array([before.entry.place]))[0]
    if (
        after.verdict == "accurate"
        or repair.scale != 1
        or (is_known and np.isfinite(exact).all() and repair.is_identity)
    ):
        return after
    if repair.is_identity and not _agree(values, run, before, standard):
        return None
    return judged(witness(repair.function, inputs, range(len(inputs)), moving), standard)


def _agree(values: Sequence[Array], run: Testimony, before: Judgment, standard: Standard) -> bool:
    """Whether the values are the user's, as far as those could be trusted."""
    for new, old in zip(values, run.values, strict=True):
        exact, error = before.reference.at(old, slice(None))
        gaps = np.abs(on_host(Operation(new)).astype(float).ravel() - exact)
        if (
            gaps
            > 64 * np.abs(error).max(initial=0)
            + standard.tolerance
            * np.abs(exact).max(where=np.isfinite(exact), initial=floor_of(old.dtype))
        )[np.isfinite(exact)].any():
            return False
    return True


def _candidates(run: Testimony, before: Judgment, standard: Standard) -> Iterator[Repair]:
    assert before.fault
    fault, steps = before.fault, needed_for(run.values)
    culprits = [
        x.step for x in (fault.entry, fault.later, fault.earlier and fault.earlier.entry) if x
    ]
    # A step of the backward pass stands for all steps of its line.
    lines = {x.line[:2] if x.line else None for x in culprits}
    ops = {x.op for x in culprits} if culprits[0] in steps else None

    def is_suspect(x: Operation) -> bool:
        return (x.line[:2] if x.line else None) in lines and (ops is None or x.op in ops)

    everywhere: dict[Operation, Edit] = {}
    singles, by_op = [], defaultdict(list)
    for x in steps:
        by_op[x.op].append(x)
    for rule in RULES:
        fits = [
            (Edit(rule, x, found[0]), found[1])
            for x in by_op[last_op(rule.pattern)]
            if (found := matched(rule.pattern, x))
        ]
        if edits := [edit for edit, inside in fits if any(map(is_suspect, inside))]:
            singles.append(edits)
        if rule.is_identity and rule.is_algebra:
            everywhere = {edit.step: edit for edit, _ in fits} | everywhere
    is_singular = fault.cause == "invalid" and not fault.earlier
    plain = [edits for edits in singles if edits[0].rule.is_algebra]
    yield from (_edited(run, edits) for edits in plain if edits[0].rule.is_identity or is_singular)
    if len(everywhere) > 1:
        yield _edited(run, list(everywhere.values()))
    narrow = min((x.dtype for x in steps if is_float(x.dtype)), key=lambda dtype: dtype.itemsize)
    if before.entry and before.entry.step in run.gradients and fault.cause == "underflow":
        for power in (10, 15) if narrow == np.float16 else (64,):
            words = (
                f"Multiply the loss by 2**{power}, and divide its gradient by that in a wider dtype"
            )
            yield Repair(words, _replay(run, {}), scale=2.0**power)
    yield from (_edited(run, edits) for edits in singles if not edits[0].rule.is_algebra)
    if wide := WIDER.get(narrow.name):
        for dtype in dict.fromkeys([wide, "float64"]):
            yield Repair(f"Compute it in {dtype}", _replay(run, {}, np.dtype(dtype)))


def _edited(run: Testimony, edits: list[Edit]) -> Repair:
    by_step = {edit.step: edit for edit in edits}
    used = [by_step[x] for x in _kept(run, by_step) if x in by_step]
    places: dict[tuple[Any, Rule], list[Edit]] = {}
    for edit in used:
        places.setdefault((edit.step.line, edit.rule), []).append(edit)
    sentences = [
        # In a loop, each turn has its own names.
        alike[0].worded(in_letters=alike[0].worded() != alike[-1].worded())
        + (f", {rule.words}" if rule.words and len(places) == 1 else "")
        for (_, rule), alike in places.items()
    ]
    is_identity = all(edit.rule.is_identity for edit in used)
    return Repair(
        f"Write {', and '.join(sentences)}", _replay(run, by_step), is_identity=is_identity
    )


def _kept(run: Testimony, edits: dict[Operation, Edit]) -> list[Operation]:
    return needed_for(run.values, lambda x: edits[x].letters.values() if x in edits else x.operands)


def _replay(
    run: Testimony, edits: dict[Operation, Edit], wide: np.dtype | None = None
) -> Callable[..., list[Array]]:
    """The steps as a function, with no float narrower than ``wide``. It also takes other dtypes."""
    steps = _kept(run, edits)

    def repaired(*inputs: Array) -> list[Array]:
        def cast(x: Any, dtype: np.dtype) -> Any:
            dtype = dtype_of(inputs[0]) if dtype == run.inputs[0].dtype else dtype
            dtype = wide if wide is not None and dtype.itemsize < wide.itemsize else dtype
            return x if dtype_of(x) == dtype or type(x) is float else x.astype(dtype)

        values = {
            step: cast(current(x), dtype_of(x)) for step, x in zip(run.inputs, inputs, strict=True)
        }
        for step in steps:
            if step in edits:
                values[step] = edits[step].value(values)
            elif step.op == "astype" and is_float(step.dtype):
                values[step] = cast(values[step.operands[0]], step.dtype)
            elif step.primitive:
                values[step] = step.primitive(*(values[x] for x in step.operands), **step.options)
            elif step not in values:
                values[step] = cast(step.value, step.dtype) if is_float(step.dtype) else step.value
        return [values[x] for x in run.values]

    return repaired
