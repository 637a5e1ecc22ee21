"""The precision check: witness a run, judge it against a better one, and say what was found."""

import contextlib
import itertools
import math
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from workbench.arrays.arguments import check_number
from workbench.arrays.devices import is_array, to_host
from workbench.arrays.dtypes import FLOATS
from workbench.arrays.trees import Tree, named_leaves, tree_flatten, tree_map
from workbench.checks.engines import Engine, engine_for
from workbench.checks.precision.blame import Cause
from workbench.checks.precision.digits import ENOUGH, possible_in
from workbench.checks.precision.report import Culprit, Evidence, PrecisionReport, culprit_of
from workbench.checks.precision.verdict import Judgment, Standard, judged
from workbench.checks.precision.words import apart, explained, number
from workbench.checks.subject import argument_names
from workbench.tracing.cards import follows_device
from workbench.tracing.core import Primitive
from workbench.tracing.inference import like
from workbench.tracing.lines import author_of
from workbench.tracing.operands import Holder
from workbench.tracing.primitives.shapes import batch_entries
from workbench.tracing.transforms.derivatives import Argnums, Function, hold_others
from workbench.tracing.transforms.witness import (
    Operation,
    Testimony,
    needed_for,
    on_host,
    outcome,
    witness,
)

# The number that a plain call gives, as a last step. A few of NumPy's functions round unlike ours.
_RESULT = Primitive("result", lambda x: x, like(0), batch=batch_entries)


def check_precision(
    f: Function,
    *args: Tree,
    dtype: Any = None,
    gradient: bool = False,
    argnums: Argnums | None = None,
) -> PrecisionReport:
    """Run ``f(*args)`` as NumPy would, and again in higher precision, and name the line that loses digits.

    The verdict is "accurate", "inaccurate", "not finite" or "inconclusive". ``dtype`` casts the float
    arguments first, and they then count as exact. ``gradient=True`` checks the gradient too, by each
    float array among the arguments, or by those that ``argnums`` picks.

    >>> report = check_precision(lambda x: np.log(1 + x), 1e-6, dtype="float32")
    >>> report.verdict, report.culprit.op, report.culprit.cause, round(report.digits, 1)
    ('inaccurate', 'log', 'absorption', 1.3)
    >>> print(*report.advice.split(". "), sep=".\\n")
    Write np.log1p(x) for np.log(1 + x) on line 1.
    On these inputs that gives 7.2 digits, a gain of 5.9.
    """
    return _checked(f, args, None, dtype=dtype, gradient=gradient, argnums=argnums)


def assert_precision(f: Function, *args: Tree, digits: float | None = None, **options: Any) -> None:
    """`check_precision` for test suites: it raises unless the result is accurate, or has these digits.

    >>> assert_precision(np.log1p, 1e-6, dtype="float32", digits=7)
    """
    __tracebackhide__ = True
    needed = None if digits is None else check_number("digits", digits, above=0)
    if not (report := _checked(f, args, needed, **options)):
        raise AssertionError(
            f"{report}" + (f"\n  It must have {needed:g} digits." if needed else "")
        )


def culprit_in(f: Function, *args: Tree, only: str = "", **options: Any) -> list[str]:
    """For another report: the line at fault and its repair, if that verdict or any fault is found."""
    with contextlib.suppress(Exception):  # That report must not be lost to this one.
        report = check_precision(f, *args, **options)
        if report.culprit and only in report.verdict:
            return [report._pointer(), *([report.advice] if report._repair else [])]
    return []


def float_named(dtype: Any) -> np.dtype:
    names = {x.name: x for x in FLOATS}
    try:
        return names[np.dtype(dtype).name]
    except (TypeError, KeyError):
        raise ValueError(f"dtype must be one of {', '.join(names)}, but it is {dtype!r}.") from None


@follows_device
@np.errstate(all="ignore")
def _checked(
    f: Function,
    args: Sequence[Tree],
    needed: float | None,
    *,
    dtype: Any = None,
    gradient: bool = False,
    argnums: Argnums | None = None,
) -> PrecisionReport:
    if not callable(f):
        raise ValueError("Give the function first, and then its arguments: check_precision(f, x).")
    if not isinstance(gradient, bool | np.bool_):
        raise ValueError(
            "gradient must be True or False. To check one that you wrote, pass it as f."
        )
    if type(engine_for(f, args)) is not Engine:
        return _unfollowed(
            "It runs in PyTorch or JAX. Write the formula in NumPy, and pass arrays."
        )
    named = [
        (k, *pair)
        for k, name in enumerate(argument_names(f, len(args)))
        for pair in named_leaves(args[k], name)
    ]
    leaves, structure = tree_flatten(tuple(args))
    followed = [k for k, x in enumerate(leaves) if holds_floats(x)]
    if not followed:
        raise ValueError(
            "No argument holds floats to follow. Write 3.0 for 3, or use .astype(float)."
        )
    notes = []
    for k in followed:
        given = leaves[k].value if isinstance(leaves[k], Holder) else leaves[k]
        leaves[k] = given if dtype is None else _cast(given, float_named(dtype))
        notes += [] if dtype is None else _lost_in_cast(named[k][1], given, leaves[k])
    moving = _moving(
        f, args, [named[k][0] for k in followed], [leaves[k] for k in followed], argnums
    )
    moving = moving if gradient or argnums is not None else []
    args, chosen = structure.unflatten(leaves), [followed[k] for k in moving]

    def plainly(chosen: Sequence[int] = chosen) -> list[Any]:
        values, gradients = outcome(
            f,
            tree_map(
                lambda x: x.copy("K") if is_array(x) else x.copy() if hasattr(x, "iloc") else x,
                args,
            ),
            chosen,
        )
        return [*values, *gradients]

    try:
        run = witness(f, args, followed, chosen)
    except Exception as error:
        plainly([])  # If the fault is the function's own, it raises again.
        return _unfollowed(str(error))
    for step, k in zip(run.inputs, followed, strict=True):
        step.name = named[k][1]
    if not run.drew:
        run = _with_results(run, plainly)
    if not sum(x.size for x in run.values):
        return _unfollowed("Its result is empty.")
    arrays = [x for x, k in zip(run.inputs, followed, strict=True) if type(leaves[k]) is not float]
    narrowest = min((x.dtype for x in (*arrays, *run.values)), key=possible_in)
    standard = Standard(possible_in(narrowest), needed or ENOUGH[narrowest.name])
    if needed and needed > standard.possible:
        raise ValueError(
            f"digits is {needed:g}, but {narrowest} holds only {standard.possible:.1f}."
        )
    try:
        judgment = judged(run, standard)
    except np.linalg.LinAlgError as error:
        return _unfollowed(f"With more digits it fails: {error}.")
    report = _reported(Evidence(run, moving, judgment, standard), narrowest, notes)
    # An infinity that was given may be handed on, but not one that the cast made.
    if report and notes and not all(np.isfinite(on_host(x)).all() for x in run.values):
        return PrecisionReport("not finite", " ".join(notes), 0.0, standard.possible)
    is_unexplained = judgment.fault and judgment.fault.entry.step.op == "result"
    return _by_flags(report, plainly) if is_unexplained else report


def _unfollowed(reason: str) -> PrecisionReport:
    return PrecisionReport("inconclusive", f"The function could not be followed. {reason}")


def holds_floats(x: Any) -> bool:
    return (
        (isinstance(x, float | Holder) or hasattr(x, "shape"))
        and not hasattr(x, "tocoo")
        and Engine().has_gradient(x)
    )


def _cast(x: Any, dtype: np.dtype) -> Any:
    return dtype.type(x) if isinstance(x, float) else x.astype(dtype)


def _lost_in_cast(name: str, given: Any, narrowed: Any) -> list[str]:
    before, after = to_host(given), to_host(narrowed)
    if (np.isinf(after) & np.isfinite(before)).any():
        return [f"The cast to {after.dtype} made some of {name} infinite."]
    return (
        [f"The cast to {after.dtype} made all of {name} 0."]
        if before.any() and not after.any()
        else []
    )


def _moving(
    f: Function,
    args: Sequence[Tree],
    positions: list[int],
    leaves: list[Any],
    argnums: Argnums | None,
) -> list[int]:
    """Which followed leaves have a gradient. Beside arrays, a Python number is taken for a setting."""
    if argnums is None:
        return [k for k, x in enumerate(leaves) if type(x) is not float] or list(range(len(leaves)))
    wanted = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    hold_others(f, wanted, args)  # It refuses bad positions.
    if not (
        found := [k for k, i in enumerate(positions) if i in wanted or i - len(args) in wanted]
    ):
        raise ValueError(f"argnums is {argnums}, but no float is there. Write 3.0 for 3.")
    return found


def _with_results(run: Testimony, plainly: Callable[[], list[Any]]) -> Testimony:
    try:
        plain = plainly()
    except (OverflowError, ZeroDivisionError):  # Python's own floats raise where NumPy's go on.
        return run
    ends = []
    for step, x in zip([*run.values, *run.gradients], plain, strict=False):
        ours, theirs = on_host(step), to_host(x)
        is_same = (
            ours.shape != theirs.shape
            or (ours == theirs).all()
            or np.array_equal(ours.astype(float), theirs.astype(float), equal_nan=True)
        )
        ends.append(step if is_same else Operation(theirs, _RESULT, [step], line=step.line))
    count = len(run.values)
    return run._replace(values=ends[:count], gradients=ends[count:], steps=needed_for(ends))


def _by_flags(report: PrecisionReport, plainly: Callable[[], Any]) -> PrecisionReport:
    """No step shows the fault, so it lies inside a function of NumPy's. The processor's flags tell which."""
    try:
        with np.errstate(
            over="raise", under="raise" if report.verdict == "inaccurate" else "ignore"
        ):
            plainly()
    except FloatingPointError as error:
        frames = traceback.extract_tb(error.__traceback__)
        # The function that the user called is the first of the last run of a library's frames.
        *_, (_, inner) = (
            (k, [*x]) for k, x in itertools.groupby(frames, lambda x: author_of(x.filename))
        )
        *_, caller = (
            x for x in (*traceback.extract_stack(), *frames) if author_of(x.filename) == "user"
        )
        name, cause = inner[0].name.strip("_"), cast(Cause, str(error).split()[0])
        culprit = Culprit(
            name, caller.filename, caller.lineno or 0, caller.line or "", "value", cause
        )
        return replace(report, culprit=culprit, _explanation=f"Inside {name} there is an {error}.")
    return PrecisionReport(
        "inconclusive",
        f"{report.diagnosis} But step by step it gave another number. So the function keeps some "
        "state, or a library's function in it rounds in a way that cannot be followed.",
    )


def _reported(evidence: Evidence, dtype: np.dtype, notes: list[str]) -> PrecisionReport:
    judgment, standard = evidence.judgment, evidence.standard
    digits, fault = standard.digits(judgment), judgment.fault
    kept = f"{digits:.1f} of {dtype}'s {standard.possible:.1f} digits are right."
    if judgment.verdict == "accurate":
        sentences = [
            f"In the worst entry{' of the value and the gradient' if evidence.moving else ''}, {kept}"
        ]
        if judgment.excused:
            sentences.append(
                f"Entries near zero by chance ({judgment.excused:,}) are held to the size of their array."
            )
        sentences += _vanished(judgment, evidence.run) + _masked(evidence.run)
    else:
        assert judgment.entry
        exact = _exact(judgment)
        got, true = apart(judgment.entry.value, exact)
        sentences = [
            f"{_place(judgment, evidence)} is {got}"
            + (f", and should be {true}." if math.isfinite(exact) else ".")
        ]
        if judgment.verdict == "inconclusive" or (
            judgment.reference.is_estimate and judgment.exact is None
        ):
            sentences = [
                f"{_place(judgment, evidence)} is {got}"
                + (
                    ", but rounding could move it by about"
                    f" {abs(exact - judgment.entry.value):.0e}."
                    if math.isfinite(judgment.entry.value)
                    else "."
                )
            ]
        sentences += {
            "inaccurate": [kept],
            "inconclusive": ["float64 cannot settle that. Check it on fewer entries."],
        }.get(judgment.verdict, [])
    return PrecisionReport(
        judgment.verdict,
        " ".join([*sentences, *notes]),
        math.nan if judgment.verdict == "inconclusive" else digits,
        standard.possible,
        culprit_of(fault) if fault else None,
        judgment.reference.method,
        explained(fault, judgment.reference) if fault else "",
        evidence,
    )


def _exact(judgment: Judgment) -> float:
    assert judgment.entry
    step, place = judgment.entry
    return float(
        judgment.reference.at(step, np.array([place]))[0][0]
        if judgment.exact is None
        else judgment.exact
    )


def _vanished(judgment: Judgment, run: Testimony) -> list[str]:
    for step in run.values:
        if (
            step.size
            and not on_host(step).any()
            and (size := np.abs(judgment.reference.at(step, slice(None))[0]).max())
        ):
            return [f"The result is 0 for {number(size)}, which is too small for {step.dtype}."]
    return []


def _masked(run: Testimony) -> list[str]:
    for step in run.steps:
        if step.op == "cleared" and step.line and np.isnan(on_host(step.operands[0])).any():
            return [
                f"The {step.asked} on line {step.line.number} has no finite slope at entries that go "
                "unused. wb.grad leaves them out, where PyTorch and JAX would give NaN."
            ]
    return []


def _place(judgment: Judgment, evidence: Evidence) -> str:
    assert judgment.entry
    (step, place), run = judgment.entry, evidence.run
    index = f"[{', '.join(map(str, np.unravel_index(place, step.shape)))}]" if step.shape else ""
    if step not in run.values:
        return (
            f"The gradient by {run.inputs[evidence.moving[run.gradients.index(step)]].name}{index}"
        )
    return (
        f"The result{index}" if len(run.values) == 1 else f"Result {run.values.index(step)}{index}"
    )
