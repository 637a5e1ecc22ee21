"""The gradient checker: reduce f to one number, and have each array's gradient probed against it."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from workbench.arrays.arguments import check_choice
from workbench.arrays.devices import Array
from workbench.arrays.dtypes import resolution
from workbench.arrays.trees import Tree
from workbench.checks.diagnosis import diagnosed, wrong_shape
from workbench.checks.engines import engine_for
from workbench.checks.probing import Leaf, probe
from workbench.checks.report import Finding, Report, gravest
from workbench.checks.subject import Subject, blaming
from workbench.tracing.derivatives import Argnums, Function

# It takes the checked arrays and ``wide=``, and gives a list of arrays.
Flat = Callable[..., Sequence[Array]]

# A slope that is truly 0, like a bias's before batch norm, is seen only as rounding. It is confirmed
# if that rounding is small beside this share of the steepest slope in any argument.
NEGLIGIBLE = 1e-4


def check_gradient(
    f: Function,
    *args: Tree,
    gradient: Any = None,
    argnums: Argnums | None = None,
    order: int = 1,
    rng: int | np.random.Generator | None = 0,
) -> Report:
    """Compare the gradient of ``f`` at ``args`` with finite differences taken in float64.

    The verdict is "right", "wrong", "kink" (the slopes on the two sides differ, and the gradient
    lies between them) or "inconclusive". Every float argument is checked, unless ``argnums`` picks
    some. An array result is reduced to a number with random weights.

    The gradient is the workbench's own, to ``order`` 1 or 2; or PyTorch's or JAX's, if the
    arguments are theirs or ``f`` is a module. For an ``f`` that returns one number, ``gradient`` may
    instead be your function of the same arguments, or its values, with a tuple for several
    arguments. ``f`` is then never traced, so it may be any code.

    >>> report = check_gradient(lambda x: np.sum(x**2), np.arange(3.0), gradient=lambda x: x)
    >>> print(*str(report).split(". "), sep=".\\n")
    wrong: The gradient of x is too small by a factor of 2.
    At x[2] the gradient says 2, but finite differences say 4.
    """
    check_choice("order", order, (1, 2))
    if order == 2 and gradient is not None:
        raise ValueError(
            "order=2 checks autodiff. To check a hand-written second derivative, pass the first "
            "as f and the second as gradient."
        )
    # Steps leave f's domain, and that is no news.
    with engine_for(f, args).scope(), np.errstate(all="ignore"):
        subject, rng = Subject(f, args, argnums), np.random.default_rng(rng)
        first = _Comparison(subject, subject.results, gradient, rng)
        leaves = first.findings(subject.names)
        if order == 2 and gravest(leaves.values()).verdict == "right":
            second = _Comparison(subject, first.analytic, None, rng)
            leaves |= second.findings([f"{name} (second order)" for name in subject.names])
    overall = gravest(leaves.values())
    overall = replace(overall, diagnosis=" ".join([overall.diagnosis, *first.notes(overall)]))
    return Report(**vars(overall), leaves=leaves)


def assert_gradient(f: Function, *args: Tree, **options: Any) -> None:
    """`check_gradient` for test suites: it raises if the verdict is "wrong" or "inconclusive".

    >>> assert_gradient(np.sin, 1.0, gradient=np.cos)
    """
    __tracebackhide__ = True
    report = check_gradient(f, *args, **options)
    if report.verdict in ("wrong", "inconclusive"):
        raise AssertionError(str(report))


class _Comparison:
    """Checks one gradient of Σ weights·results: the user's if there is one, and else autodiff's."""

    def __init__(
        self, subject: Subject, results: Flat, gradient: Any, rng: np.random.Generator
    ) -> None:
        self.subject, self.results, self.gradient, self.rng = subject, results, gradient, rng
        with blaming("f"):
            self.own = list(results(subject.native(subject.point), wide=False))
        shapes = [subject.engine.to_numpy(y).shape for y in self.own]
        self.scalar = len(shapes) == 1 and np.prod(shapes[0]) == 1
        if not shapes or (gradient is not None and not self.scalar):
            raise ValueError(
                f"f must return one number, but it returned shapes {shapes}. Return their np.sum."
            )
        # Signed and of like size. Even one number gets a weight, or a pullback could ignore it unseen.
        self.weights = [
            np.asarray(rng.uniform(0.55, 0.95, shape) * rng.choice([-1, 1], shape)).astype(dtype)
            for shape, dtype in zip(
                shapes, (subject.engine.to_numpy(y).dtype for y in self.own), strict=True
            )
        ]
        self.cotangent = float(self.weights[0].item()) if self.scalar and gradient is None else 1.0
        self.flat_weights = np.ones(1) if self.scalar else _joined(self.weights)

        self.wide, self.base = True, [x.astype(np.float64) for x in subject.point]
        try:
            self.centre = self._evaluate(self.base)
        except Exception:  # It refuses float64.
            self.wide, self.base = False, subject.point
            self.centre = self._evaluate(self.base)

    def _evaluate(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        results = self.results(self.subject.native(arrays), wide=self.wide)
        return list(map(self.subject.engine.to_numpy, results))

    def analytic(self, arrays: Sequence[Array], *, wide: bool) -> Sequence[Array]:
        if self.gradient is not None:
            return self.subject.hand_written(self.gradient, arrays, wide=wide)
        engine, dtypes = (
            self.subject.engine,
            (y.dtype for y in (self.centre if wide else self.weights)),
        )
        weights = list(
            map(engine.from_numpy, map(np.ndarray.astype, self.weights, dtypes), self.own)
        )
        return engine.pullback(lambda x: self.results(x, wide=wide), arrays, weights)

    def _claimed(self, arrays: Sequence[np.ndarray], *, wide: bool) -> list[np.ndarray]:
        found = self.analytic(self.subject.native(arrays), wide=wide)
        return list(map(self.subject.engine.to_numpy, found))

    def findings(self, names: Sequence[str]) -> dict[str, Finding]:
        centre, obstacle = _joined(self.centre), None
        if not np.isfinite(centre).all():
            obstacle = (
                "The function is NaN or infinite at this point, so it has no slope to compare."
            )
        elif any(not np.array_equal(centre, _joined(self._evaluate(self.base))) for _ in range(3)):
            obstacle = (
                "The function gave two results for one input. Fix its seed, or turn off dropout."
            )
        elif centre.size == 0:
            obstacle = "The result is empty, so there is nothing to compare."
        if obstacle:
            return dict.fromkeys(names, Finding("inconclusive", obstacle))

        with blaming("The gradient"):
            native = precise = self._claimed(self.subject.point, wide=False)
        narrow = any(x.dtype != np.float64 for x in (*self.subject.point, *native))
        if narrow and self.wide and (self.gradient is None or callable(self.gradient)):
            with contextlib.suppress(Exception):  # Then there is no more precise one to go by.
                precise = self._claimed(self.base, wide=True)
        steepest, self.terms = _largest(_joined(precise)), self._size_of_terms() if narrow else 0
        return {
            name: self._check(k, name, native[k], precise[k], steepest)
            for k, name in enumerate(names)
        }

    def _check(
        self, k: int, name: str, native: np.ndarray, precise: np.ndarray, steepest: float
    ) -> Finding:
        x, centre = self.base[k], _joined(self.centre)
        if native.shape != x.shape:
            return wrong_shape(name, native.shape, x.shape)
        if x.size == 0:
            return Finding("inconclusive", f"{name} is empty, so there is nothing to compare.")
        rounding = max(resolution(y.dtype) for y in self.centre)

        def change(moved: np.ndarray) -> tuple[float, float]:
            arrays = [
                *self.base[:k],
                moved.reshape(x.shape).astype(x.dtype, copy=False),
                *self.base[k + 1 :],
            ]
            try:
                there = _joined(self._evaluate(arrays))
                # Results that did not move add no rounding, unless rounding is why none of them did.
                touched = changed if (changed := there != centre).any() else ~changed
            except Exception:  # The step left f's domain.
                return np.nan, np.nan
            size = np.abs(self.flat_weights * there)[touched].sum()
            return float(self.flat_weights @ (there - centre)), float(rounding * size)

        allowance = _allowance(self.subject.point[k], native, precise, steepest, self.terms) / abs(
            self.cotangent
        )
        claimed = _joined([native]) / self.cotangent
        leaf = Leaf(
            name,
            x.shape,
            _joined([x]),
            claimed,
            allowance,
            resolution(x.dtype),
            NEGLIGIBLE * steepest,
            change,
        )
        finding = diagnosed(leaf, probe(leaf, self.rng), self.subject.batch_sizes, self.cotangent)
        return self._second_thoughts(finding, leaf, native if precise is native else None)

    def _size_of_terms(self) -> float:
        """At a minimum the gradient is what is left of terms that cancel. This is about their size."""
        centre = _joined(self.centre)
        try:
            nearby = _joined(self._evaluate([(x * 1.0625).astype(x.dtype) for x in self.base]))
        except Exception:
            nearby = centre
        rise = np.nan_to_num(np.abs(nearby - centre), posinf=0)
        return float(np.sum(np.abs(centre) + 256 * rise)) / (_largest(_joined(self.base)) or 1)

    def _second_thoughts(self, finding: Finding, leaf: Leaf, only: np.ndarray | None) -> Finding:
        """Withdraw a verdict that a narrow dtype may have caused. ``only`` has no float64 twin."""
        own, centre = (
            _joined(list(map(self.subject.engine.to_numpy, self.own))),
            _joined(self.centre),
        )
        words = ""
        if finding.verdict == "wrong" and _largest(own - centre) > 0.1 * _largest(centre) > 1e-6:
            words = (
                "The function gives quite another value in float64, as when it draws random numbers "
                "in its argument's dtype. Pass float64 arguments."
            )
        elif finding.verdict == "right" and only is not None and only.dtype != np.float64:
            blur = 2 * resolution(only.dtype) * _largest(leaf.analytic)
            for e in finding.entries:
                if e.index is not None and e.error > max(
                    blur, 0.1 * abs(e.numeric), e.tolerance - leaf.allowance.max()
                ):
                    words = (
                        f"At {e} the gradient says {e.analytic:.6g} for {e.numeric:.6g}, which beside its "
                        f"larger entries could be {only.dtype}'s rounding. Pass it as a function."
                    )
        return replace(finding, verdict="inconclusive", diagnosis=words) if words else finding

    def notes(self, overall: Finding) -> list[str]:
        notes = []
        if overall.verdict == "right" and any(e.index is None for e in overall.entries):
            notes.append(
                f"It would have seen an error of {overall.detectable:.0e} in any one entry."
            )
        if overall.verdict != "right" and overall.worst and not self.scalar:
            notes.append("These are slopes of a randomly weighted sum of the results.")
        if not self.wide:
            notes.append("f refused float64, so the differences were taken in its own precision.")
        return notes


def _allowance(
    x: np.ndarray, native: np.ndarray, precise: np.ndarray, steepest: float, terms: float
) -> np.ndarray:
    """How far rounding may have moved each entry of the analytic gradient.

    Running the same code in float64 shows what a narrower dtype cost. That much is forgiven, up to
    half of the digits: a formula that loses more is at fault.
    """
    claimed, best = _joined([native]), _joined([precise])
    eps = max(resolution(x.dtype), resolution(native.dtype))
    best_eps = eps if precise is native else resolution(precise.dtype)
    underflow = float(ml_dtypes.finfo(native.dtype).smallest_subnormal)
    measured = np.fmin(
        2 * np.abs(claimed - best), np.sqrt(eps) * steepest + 64 * eps * terms + 8 * underflow
    )
    return measured + min(64 * best_eps, np.sqrt(best_eps)) * _largest(best) + best_eps * steepest


def _largest(x: np.ndarray) -> float:
    return float(np.max(np.abs(x[np.isfinite(x)]), initial=0))


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([x.astype(np.float64).ravel() for x in arrays])
