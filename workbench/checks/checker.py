"""The gradient checker: compare at the given point, and say what was and was not checked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.arrays.arguments import check_choice
from workbench.arrays.trees import Tree
from workbench.checks.engines import Engine, engine_for
from workbench.checks.given import Backward
from workbench.checks.inquiry import Inquiry
from workbench.checks.objective import Objective
from workbench.checks.precision.checker import culprit_in
from workbench.checks.report import Finding, Report, gravest
from workbench.checks.subject import Subject
from workbench.tracing.cards import follows_device
from workbench.tracing.transforms.derivatives import Argnums, Function


@follows_device
def check_gradient(
    f: Function,
    *args: Tree,
    gradient: Any = None,
    backward: Function | None = None,
    argnums: Argnums | None = None,
    order: int = 1,
    rng: int | np.random.Generator | None = 0,
) -> Report:
    """Compare the gradient of ``f`` at ``args`` with finite differences taken in float64.

    The verdict is "right", "wrong", "kink" (the slopes on the two sides differ, and the gradient
    lies between them) or "inconclusive". Every float argument is checked, unless ``argnums`` picks
    some. An array result is reduced to a number with random weights. A gradient that can be run
    is tried at a nearby point too. The report is true if the verdict is "right" or "kink".

    The gradient is the workbench's own, to ``order`` 1 or 2; or PyTorch's or JAX's, if the
    arguments are theirs or ``f`` is a module. For an ``f`` that returns one number, ``gradient`` may
    instead be your function of the same arguments, or its values, with a tuple for several
    arguments. ``f`` is then never traced, so it may be any code. For a layer, whose ``f`` returns an
    array, pass ``backward(dout, *args)`` instead. It is called right after ``f``.

    >>> report = check_gradient(lambda x: np.sum(x**2), np.arange(3.0), gradient=lambda x: x)
    >>> print(*str(report).split(". "), sep=".\\n")
    wrong: The gradient of x is too small by a factor of 2.
    At x[2] the gradient says 2, but finite differences say 4.
    """
    check_choice("order", order, (1, 2))
    engine, rng = engine_for(f, args), np.random.default_rng(rng)
    if backward is not None:
        if gradient is not None:
            raise ValueError("Pass gradient for a loss, or backward for a layer, but not both.")
        gradient = Backward(engine, f, backward)
    if order == 2 and gradient is not None:
        raise ValueError(
            "order=2 checks autodiff. To check a hand-written second derivative, pass the first "
            "as f and the second as gradient."
        )
    # Steps leave f's domain, and that is no news.
    with engine.scope(wide=True), np.errstate(all="ignore"):
        subject = Subject(engine, f, args, argnums, gradient)
        objective = Objective(subject, subject.results, gradient, rng)
        first = Inquiry(objective, subject.names, rng)
        leaves = first.findings(must_move=True)
        if order == 2 and gravest(leaves.values()).verdict == "right":
            slopes = Objective(subject, objective.analytic, None, rng)
            names = [f"{name} (second order)" for name in subject.names]
            leaves |= Inquiry(slopes, names, rng).findings(must_move=False)
    overall = gravest(leaves.values())
    sentences = [overall.diagnosis, *first.notes, *_notes(overall, objective)]
    is_nan = overall.worst is not None and not np.isfinite(overall.worst.analytic)
    if type(engine) is Engine and (
        overall.verdict == "inconclusive" or (is_nan and gradient is None)
    ):
        sentences += culprit_in(
            f, *args, gradient=gradient is None, argnums=argnums if gradient is None else None
        )
    return Report(**vars(replace(overall, diagnosis=" ".join(sentences))), leaves=leaves)


def assert_gradient(f: Function, *args: Tree, **options: Any) -> None:
    """`check_gradient` for test suites: it raises if the verdict is "wrong" or "inconclusive".

    >>> assert_gradient(np.sin, 1.0, gradient=np.cos)
    """
    __tracebackhide__ = True
    report = check_gradient(f, *args, **options)
    if not report:
        raise AssertionError(str(report))


def _notes(overall: Finding, objective: Objective) -> list[str]:
    notes, subject = [], objective.subject
    if overall.verdict == "right" and any(e.index is None for e in overall.entries):
        notes.append(f"It would have seen an error of {overall.detectable:.0e} in any one entry.")
    if overall.verdict != "right" and overall.worst and not objective.scalar:
        notes.append("These are slopes of a randomly weighted sum of the results.")
    if not objective.wide:
        notes.append("f refused float64, so the differences were taken in its own precision.")
    if overall and subject.skipped:
        notes.append(
            f"Whole numbers with no slope are not checked: {_listed(subject.skipped)}. "
            "For a weight, write 0.0 for 0."
        )
    if overall and subject.held:
        notes.append(f"Only arguments are checked, so not the object's {_listed(subject.held)}.")
    return notes


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
