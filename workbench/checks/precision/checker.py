"""The precision check: witness a run, judge it against a better one, and say what was found."""

import contextlib
import itertools
import math
import traceback
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from workbench.arrays.arguments import check_number
from workbench.arrays.trees import Tree
from workbench.checks.engines import Engine, engine_for
from workbench.checks.precision.blame import Cause
from workbench.checks.precision.digits import ENOUGH, possible_in
from workbench.checks.precision.given import Given
from workbench.checks.precision.report import Culprit, Evidence, PrecisionReport, culprit_of
from workbench.checks.precision.summary import summary
from workbench.checks.precision.verdict import Standard, judged
from workbench.checks.precision.words import explained
from workbench.tracing.cards import follows_device
from workbench.tracing.lines import author_of
from workbench.tracing.refusals import Untraceable
from workbench.tracing.transforms.derivatives import Argnums, Function
from workbench.tracing.transforms.witness import on_host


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
    given = Given(f, args, dtype, gradient, argnums)
    try:
        run = given.witnessed()
    except Untraceable as error:
        return _unfollowed(str(error))
    if not sum(x.size for x in run.values):
        return _unfollowed("Its result is empty.")
    if given.has_overflowed and not all(np.isfinite(on_host(x)).all() for x in run.values):
        return PrecisionReport(
            "not finite", " ".join(given.notes), 0.0, possible_in(np.dtype(dtype))
        )

    arrays = [run.inputs[given.floats.index(k)] for k in given.arrays]
    narrowest = min((x.dtype for x in (*arrays, *run.values)), key=possible_in)
    standard = Standard(possible_in(narrowest), needed or ENOUGH[narrowest.name])
    if standard.needed > standard.possible:
        raise ValueError(
            f"digits is {needed:g}, but {narrowest} holds only {standard.possible:.1f}."
        )
    try:
        judgment = judged(run, standard)
    except np.linalg.LinAlgError as error:
        return _unfollowed(f"With more digits it fails: {error}.")

    moving, fault = list(map(given.floats.index, given.moving)), judgment.fault
    sentences = summary(run, moving, judgment, standard, narrowest) + given.notes
    report = PrecisionReport(
        judgment.verdict,
        " ".join(sentences + ([] if fault else given.unseen(run))),
        math.nan if judgment.verdict == "inconclusive" else standard.digits(judgment),
        standard.possible,
        culprit_of(fault) if fault else None,
        judgment.reference.method,
        explained(fault, judgment.reference) if fault else "",
        Evidence(run, moving, judgment, standard),
    )
    return _by_flags(report, given) if fault and fault.entry.step.op == "result" else report


def _unfollowed(reason: str) -> PrecisionReport:
    return PrecisionReport("inconclusive", f"The function could not be followed. {reason}")


def _by_flags(report: PrecisionReport, given: Given) -> PrecisionReport:
    """No step shows the fault, so it lies inside a function of NumPy's. The processor's flags tell which."""
    try:
        with np.errstate(
            over="raise", under="raise" if report.verdict == "inaccurate" else "ignore"
        ):
            given.plainly()
    except FloatingPointError as error:
        frames = [*traceback.extract_stack(), *traceback.extract_tb(error.__traceback__)]
        runs = [(k, [*x]) for k, x in itertools.groupby(frames, lambda x: author_of(x.filename))]
        # The function that the user called is the first of the last run of a library's frames.
        name, caller = runs[-1][1][0].name.strip("_"), dict(runs)["user"][-1]
        place = caller.filename, caller.lineno or 0, caller.line or ""
        culprit = Culprit(name, *place, "value", cast(Cause, str(error).split()[0]))
        return replace(report, culprit=culprit, _explanation=f"Inside {name} there is an {error}.")
    return PrecisionReport(
        "inconclusive",
        f"{report.diagnosis} But step by step it gave another number. So the function keeps some "
        "state, or a library's function in it rounds in a way that cannot be followed.",
    )
